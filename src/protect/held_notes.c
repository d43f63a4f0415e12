#include "protect/held_notes.h"

#include <fcntl.h>

#include "base/alloc.h"
#include "base/path.h"
#include "base/text.h"
#include "protect/held.h"
#include "protect/match.h"

static void list_seen(const struct workspace *workspace, struct strv *paths)
{
    AUTO_STRV struct strv all = {0};
    held_list(workspace, &all);
    STRV_FOREACH (path, &all)
        if (held_is_for_calls(workspace, path))
            strv_add(paths, path);
}

void held_notes_after_git(const struct workspace *workspace, const struct strv *staged, struct strv *notes)
{
    AUTO_STRV struct strv paths = {0}, ahead = {0}, stale = {0};
    list_seen(workspace, &paths);
    STRV_FOREACH (path, &paths) {
        AUTO_HELD_VERSION struct held_version host = {0}, base = {0}, edit = {0};
        if (held_version_read(AT_FDCWD, path, &host) < 0 || held_get(workspace, path, &base, &edit) < 0 ||
            held_version_equal(&host, &edit))
            continue;
        if (!held_version_equal(&host, &base))
            strv_add(&stale, path);
        else if (strv_has(staged, path))
            strv_add(&ahead, path);
    }
    quarantine_note_paths(
        notes, "git has recorded the held edits of these files", &ahead,
        "The host's files lack them until `stile held apply`, and a `git commit -a` there would take "
        "them back.");
    quarantine_note_paths(
        notes, "git did not see the held edits of these files, since the host's have changed", &stale,
        "Make the edits again, or have the operator apply or drop them with `stile held`.");
}

void held_notes_in_folders(const struct workspace *workspace, const struct strv *named, struct strv *notes)
{
    AUTO_STRV struct strv paths = {0}, inside = {0};
    list_seen(workspace, &paths);
    STRV_FOREACH (path, &paths)
        if (protect_lies_in_named_folder(workspace, path, named))
            strv_add(&inside, path);
    quarantine_note_paths(notes, "A folder cannot be removed or renamed while an edit in it is held", &inside,
                          "The operator can apply or drop it with `stile held`.");
}

void held_notes_on_removals(const struct workspace *workspace, struct strv *notes)
{
    AUTO_STRV struct strv paths = {0}, removed = {0};
    list_seen(workspace, &paths);
    STRV_FOREACH (path, &paths) {
        AUTO_HELD_VERSION struct held_version host = {0}, edit = {0};
        if (held_version_read(AT_FDCWD, path, &host) == 0 &&
            held_get_current(workspace, path, &host, &edit) && !edit.mode)
            strv_add(&removed, path);
    }
    quarantine_note_paths(
        notes,
        "The removal of these files is held, and git can neither add nor overwrite what stands in their "
        "place",
        &removed,
        "Run git as a command of its own, leave them out with ':!PATH', or have the operator apply or drop "
        "it with `stile held`.");
}

void held_notes_after_undo(const struct workspace *workspace, struct strv *notes)
{
    AUTO_STRV struct strv paths = {0};
    list_seen(workspace, &paths);
    quarantine_note_paths(notes, "Undo leaves held edits, which a later call may commit", &paths,
                          "`stile held drop` discards them.");
}

void held_notes_on_listing(const struct workspace *workspace, const char *folder, struct strv *notes)
{
    AUTO_STRV struct strv paths = {0}, added = {0}, removed = {0};
    list_seen(workspace, &paths);
    STRV_FOREACH (path, &paths) {
        AUTO_HELD_VERSION struct held_version host = {0}, edit = {0};
        if (path_is_child(path, folder) && held_version_read(AT_FDCWD, path, &host) == 0 &&
            held_get_current(workspace, path, &host, &edit) && !host.mode != !edit.mode)
            strv_add(edit.mode ? &added : &removed, path);
    }
    quarantine_note_paths(notes, "These new files are held, and not listed", &added, NULL);
    quarantine_note_paths(notes, "These are listed, though their removal is held", &removed, NULL);
}
