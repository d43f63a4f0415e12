#include "view/left_out.h"

#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "view/ecosystems.h"
#include "view/operator_file.h"
#include "view/preferences.h"
#include "view/registries.h"

static bool is_used(const struct ecosystem *ecosystem, const struct strv *programs)
{
    for (size_t i = 0; programs && ecosystem->programs && i < programs->count; i++)
        if (text_matches_any(programs->items[i], ecosystem->programs))
            return true;
    return !programs;
}

/* Each such file is named after its program, or lies in a folder that is. */
static bool is_read(const char *name, const struct strv *programs)
{
    const char *own = text_after(name, ".config/") ?: name + 1;
    for (size_t i = 0; programs && i < programs->count; i++) {
        const char *rest = text_after(own, programs->items[i]);
        if (rest && (!rest[0] || strchr("./", rest[0]) || text_equal(rest, "rc")))
            return true;
    }
    return !programs;
}

static void check_settings(const struct workspace *workspace, const struct settings_file *file,
                           struct strv *notes)
{
    for (size_t i = 0; i < SOURCES_MAX && file->sources[i]; i++) {
        AUTO_FREE char *path = ecosystem_locate(workspace, file->sources[i]);
        AUTO_FREE char *granted = path ? operator_file_find_in_read(workspace, path) : NULL;
        if (path && !granted)
            operator_file_note(path, operator_file_objection(workspace, path, REGISTRY_SETTINGS_MAX), notes);
    }
}

void left_out_list(const struct workspace *workspace, const struct strv *programs, struct strv *notes)
{
    for (const struct ecosystem *one = ecosystems; one->tool; one++)
        for (size_t i = 0; i < COUNT(one->settings) && is_used(one, programs); i++)
            check_settings(workspace, &one->settings[i], notes);
    for (const char *const *name = preference_files; *name; name++)
        if (is_read(*name, programs))
            preferences_explain(workspace, *name, notes);
}
