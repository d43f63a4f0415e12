#include "protect/new_files.h"

#include <unistd.h>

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
    AUTO_STRV struct strv all = {0}, seen = {0}, staged = {0};
    new_files_correct(files);
    if (files->leases->count)
        held_list_new(files->workspace, &all);
    if (!all.count && !files->had_any)
        return;
    files->had_any = all.count;
    STRV_FOREACH (path, &all) {
        bool is_seen = new_files_are_seen(files, path);
        if (is_seen)
            strv_add(&seen, path);
        if (wrote_index && (is_seen || strv_has(&files->brought, path)))
            strv_add(&staged, path);
        /* One that git has just committed can be marked only later, and is not passed over yet. */
        if (wrote_index && is_seen && new_files_is_marked(files, path))
            strv_add_once(&files->passed_over, path);
    }
    for (size_t i = 0; i < files->leases->count; i++)
        git_lease_tell_new_files(files->leases->items[i], &seen, &staged, files->corrections);
}

void new_files_wrote(struct new_files *files, const char *path, bool was_shown)
{
    if (files->index_is_locked && files->brought.count < HELD_COUNT_LIMIT)
        strv_add_once(&files->brought, path);
    bool frees_git = drafts_lack(files->drafts, path) && new_files_is_marked(files, path);
    if (frees_git)
        drafts_settle(files->drafts, true);
    if (frees_git || (!was_shown && drafts_show(files->drafts, path)))
        new_files_tell_git(files, false);
    else
        new_files_correct(files);
}

bool new_files_await_marks(const struct new_files *files)
{
    STRV_FOREACH (path, &files->brought)
        if (!new_files_are_seen(files, path) && !drafts_lack(files->drafts, path) && access(path, F_OK) < 0 &&
            !new_files_is_marked(files, path))
            return true;
    return false;
}

void new_files_explain(const struct new_files *files, struct strv *notes)
{
    quarantine_note_paths(
        notes, "git passes over any change to these held new files while a call runs that does not see them",
        &files->passed_over, "Commit such a change once that has ended.");
}

void new_files_free(struct new_files *files)
{
    strv_free(&files->passed_over);
    strv_free(&files->brought);
}
