#include "protect/new_files.h"

#include "protect/held.h"

void new_files_correct(struct new_files *files)
{
    if (!files->corrections)
        return;
    corrections_free(files->corrections);
    drafts_correct(files->drafts, files->corrections);
}

bool new_files_are_seen(const struct new_files *files, const char *path)
{
    return (files->corrections && strv_has(&files->corrections->added, path)) ||
           drafts_show(files->drafts, path);
}

bool new_files_is_marked(const struct new_files *files, const char *path)
{
    for (size_t i = 0; i < files->leases->count; i++)
        if (git_lease_has_marked(files->leases->items[i], path))
            return true;
    return false;
}

void new_files_tell_git(struct new_files *files, bool wrote_index)
{
    AUTO_STRV struct strv all = {0}, seen = {0};
    new_files_correct(files);
    if (files->leases->count)
        held_list_new(files->workspace, &all);
    if (!all.count && !files->had_any)
        return;
    files->had_any = all.count;
    files->misses_own = false;
    STRV_FOREACH (path, &all) {
        if (new_files_are_seen(files, path))
            strv_add(&seen, path);
        else
            files->misses_own |= drafts_have(files->drafts, path) && !new_files_is_marked(files, path);
    }
    /* One that git has just committed can be marked only later, and is not passed over yet. */
    STRV_FOREACH (path, &seen)
        if (wrote_index && new_files_is_marked(files, path))
            strv_add_once(&files->passed_over, path);
    for (size_t i = 0; i < files->leases->count; i++)
        git_lease_tell_new_files(files->leases->items[i], &all, &seen,
                                 wrote_index && (seen.count || files->misses_own));
}

void new_files_explain(const struct new_files *files, struct strv *notes)
{
    quarantine_note_paths(
        notes,
        "git passes over these held new files, since a call that does not see them is running, or has "
        "switched away from them",
        &files->passed_over,
        "To commit them, wait for that call or switch back, or have the operator apply them.");
}

void new_files_free(struct new_files *files)
{
    strv_free(&files->passed_over);
}
