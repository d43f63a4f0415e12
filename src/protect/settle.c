#include "protect/settle.h"

#include <errno.h>
#include <fcntl.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/path.h"
#include "base/text.h"
#include "git/adopt.h"
#include "git/private.h"
#include "git/sync.h"
#include "protect/plan.h"
#include "workspace/quarantine.h"

static void clear(struct aside *aside, const struct duties *duties, const char *path, bool may_stay,
                  const char *why)
{
    struct identity identity;
    AUTO_FREE char *found = NULL;
    AUTO_CLOSE int parent = aside_find(path, &found, &identity);
    if (parent < 0) {
        if (parent != -ENOENT)
            aside_fail(aside, parent, path);
        return;
    }
    if (text_equal(path_name(found), ".git")) {
        /* Another call may have made it by right. This one could write it, so it is checked again. */
        if ((may_stay || aside_is_marked(aside->workspace, &identity, VERDICT_KEPT)) &&
            git_adopt(aside, duties, found, &identity))
            return;
        why = may_stay ? "is not a repository of its own"
                       : "only a call with git:write may make a repository (--grant git:write)";
    }
    aside_evict(aside, parent, found, &identity, why);
}

int guard_settle(const struct workspace *workspace, const struct duties *duties, struct journal *journal,
                 struct strv *notes, struct error *error)
{
    struct aside aside = {.workspace = workspace, .notes = notes};
    STRV_FOREACH (path, &duties->of[DUTY_ABSENT])
        clear(&aside, duties, path, false, "is protected");
    for (size_t unit = 0; unit < duties->of[DUTY_LAND].count && unit < duties->of[DUTY_MAIN_TREE].count;
         unit++) {
        AUTO_FREE char *place = git_private_place(journal, unit);
        git_land(&aside, duties, unit, place);
    }
    STRV_FOREACH (path, &duties->of[DUTY_NEW_GIT])
        clear(&aside, duties, path, true, "is protected");
    STRV_FOREACH (root, &duties->of[DUTY_NOT_BARE]) {
        AUTO_FREE char *head = path_join(root, "HEAD");
        if (guard_looks_bare(root))
            clear(&aside, duties, head, false, "would make git take its folder for a repository");
    }
    journal_close(journal, !aside.unsafe);
    free(aside.folder);
    if (aside.error.code)
        *error = aside.error;
    return -aside.error.code;
}

int guard_adopt_repository(const struct workspace *workspace, const char *tree, bool may_stay,
                           struct strv *notes, struct error *error)
{
    AUTO_DUTIES struct duties duties = {0};
    strv_add_owned(&duties.of[may_stay ? DUTY_NEW_GIT : DUTY_ABSENT], path_join(tree, ".git"));
    return guard_settle(workspace, &duties, &(struct journal){.fd = -1}, notes, error);
}

void guard_sweep(const struct workspace *workspace, struct strv *notes)
{
    AUTO_FREE char *path = journal_folder(workspace);
    AUTO_DIR DIR *folder = folder_open(AT_FDCWD, path);
    for (struct dirent *entry; folder && (entry = folder_next(folder));) {
        struct journal journal;
        struct error error;
        AUTO_DUTIES struct duties duties = {0};
        AUTO_STRV struct strv found = {0};
        if (!journal_inherit(&journal, path, entry->d_name, &duties))
            continue;
        if (guard_settle(workspace, &duties, &journal, &found, &error) < 0)
            strv_add_owned(&found, error_message(&error));
        STRV_FOREACH (note, &found)
            strv_format(notes, "From an earlier call that was cut short: %s", note);
    }
}
