/* Whether a short call will meet a protected file, and so is worth the mediator's price. */
#include "protect/mediation.h"

#include <string.h>

#include "base/path.h"
#include "base/text.h"
#include "protect/match.h"
#include "protect/names.h"

static bool is_git_metadata(const struct protect_plan *plan, const struct protect_entry *entry)
{
    for (size_t i = 0; i < plan->repository_count; i++)
        if (path_beneath(entry->path, plan->repositories[i].common))
            return true;
    return text_equal(entry->why, WHY_GIT);
}

/* Such as ".vscode". */
static bool is_settings_folder(const char *path, const struct protect_entry *entry)
{
    return path_name(path)[0] == '.' && path_is_child(entry->path, path);
}

bool mediation_is_met(const struct protect_plan *plan, bool anywhere, const struct strv *written)
{
    STRV_FOREACH (path, written)
        if (protect_matches(plan->workspace, path) &&
            (!strstr(path, "/.git/") || strstr(path, "/.git/hooks/")))
            return true;
    for (const struct protect_entry *entry = plan->entries; entry < plan->entries + plan->entry_count;
         entry++) {
        if ((entry->kind != ENTRY_PROTECTED && entry->kind != ENTRY_ABSENT) || is_git_metadata(plan, entry))
            continue;
        if (anywhere && entry->kind == ENTRY_PROTECTED)
            return true;
        STRV_FOREACH (path, written)
            if (path_beneath(path, entry->path) || is_settings_folder(path, entry))
                return true;
    }
    return false;
}
