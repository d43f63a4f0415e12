#include "protect/survey.h"

#include <fcntl.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/nofollow.h"
#include "base/path.h"
#include "base/text.h"
#include "protect/match.h"

static bool has_changed(const struct survey *survey, int dir, const char *name)
{
    struct identity identity;
    return survey->changed_since && identity_read(dir, name, &identity) == 0 &&
           identity.changed >= survey->changed_since;
}

static bool is_worth_entering(struct survey *survey, int dir, const struct dirent *entry)
{
    if (entry->d_type != DT_DIR || text_equal(entry->d_name, ".git") ||
        protect_is_dependency_folder(entry->d_name))
        return false;
    if (has_changed(survey, dir, entry->d_name))
        return true;
    bool affordable = survey->folders && survey->entries;
    survey->folders -= affordable;
    return affordable;
}

void survey_run(struct survey *survey, const char *top)
{
    AUTO_STRV struct strv waiting = {0};
    strv_add(&waiting, top);
    STRV_FOREACH (path, &waiting) {
        if (path != waiting.items[0] && !survey->entries && !has_changed(survey, AT_FDCWD, path))
            continue;
        AUTO_DIR DIR *folder = folder_open(AT_FDCWD, path);
        strv_add(&survey->listed, path);
        for (const struct dirent *entry; folder && (entry = folder_next(folder));) {
            survey->entries -= survey->entries > 0;
            survey->visit(survey->context, path, entry);
            if (is_worth_entering(survey, dirfd(folder), entry))
                strv_add_owned(&waiting, path_join(path, entry->d_name));
        }
    }
}
