/* What a call is told of its protection. */
#include "protect/protection_state.h"

#include <unistd.h>

#include "base/alloc.h"
#include "base/path.h"
#include "base/text.h"
#include "protect/match.h"
#include "workspace/quarantine.h"

bool protection_showed_new(const struct protection *protection, const char *path)
{
    AUTO_FREE char *folder = path_parent(path);
    if (protection->mediation)
        return protection->is_corrected && mediation_showed(protection->mediation, path);
    /* In a folder that the host lacks, it is found only by its name. */
    return strv_has(&protection->corrections.added, path) && access(folder, F_OK) == 0;
}

bool protection_housed_new(const struct protection *protection, const char *path)
{
    return strv_has(&protection->held.housed, path);
}

void protection_explain(const struct protection *protection, const struct view *view, bool git_failed,
                        struct strv *notes)
{
    if (git_failed)
        strv_add_all(notes, &protection->plan.hints);
    strv_add_all(notes, &protection->plan.obstacles);
    git_folders_explain(&protection->plan, view, notes);
}

void protection_explain_folders(const struct protection *protection, const struct strv *named,
                                struct strv *notes)
{
    const struct protect_plan *plan = &protection->plan;
    AUTO_STRV struct strv inside = {0};
    for (const struct protect_entry *entry = plan->entries; entry < plan->entries + plan->entry_count;
         entry++)
        if (is_cover(entry) && protect_lies_in_named_folder(plan->workspace, entry->path, named) &&
            !path_within(entry->path, &inside))
            strv_add(&inside, entry->path);
    quarantine_note_paths(notes,
                          "A folder cannot be renamed or removed while it holds a protected or hidden path",
                          &inside, "Do that outside stile, or leave that part where it is.");
}

void protection_explain_read_only(const struct protection *protection, struct strv *notes)
{
    if (protection->plan.write && !protection->mediation &&
        mediation_is_met(&protection->plan, true, &(struct strv){0}))
        strv_add(notes, "The workspace's protected files were read-only in this call. If the command had to "
                        "change one, --mediate would hold that change for the operator.");
}

void protection_explain_hidden(const struct protection *protection, const struct strv *named,
                               struct strv *notes)
{
    const struct protect_plan *plan = &protection->plan;
    AUTO_STRV struct strv inside = {0};
    for (const struct protect_entry *entry = plan->entries; entry < plan->entries + plan->entry_count;
         entry++)
        if (entry->kind == ENTRY_HIDDEN && protect_lies_in_named_folder(plan->workspace, entry->path, named))
            strv_add(&inside, entry->path);
    quarantine_note_paths(notes,
                          "git neither removes nor moves what --hide covers, in the index or in the tree",
                          &inside, "Do that outside stile.");
}
