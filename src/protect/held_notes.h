/* Tells a call how the edits that are held bear on what it did. Paths are absolute and clean. */
#pragma once

#include "workspace/workspace.h"

/* After it changed a repository. `staged` has the protected files whose entries in the index it changed. */
void held_notes_after_git(const struct workspace *workspace, const struct strv *staged, struct strv *notes);
/* After it failed, for the folders among the paths that it names. */
void held_notes_in_folders(const struct workspace *workspace, const struct strv *named, struct strv *notes);
/* After its git failed. */
void held_notes_on_removals(const struct workspace *workspace, struct strv *notes);
void held_notes_after_undo(const struct workspace *workspace, struct strv *notes);
/* For the listing of a folder as the host has it. */
void held_notes_on_listing(const struct workspace *workspace, const char *folder, struct strv *notes);
