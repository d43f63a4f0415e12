/* The operator's own settings files. One that a command could have changed must not decide what is shown. */
#pragma once

#include "base/buf.h"
#include "workspace/workspace.h"

/* Appends one, unless it is hidden or a command could have changed it. `sources`, which may be NULL, then
 * gets its real path. */
bool operator_file_read(const struct workspace *workspace, const char *path, size_t limit, struct buf *text,
                        struct strv *sources);
/* Why that refuses a file, to end a sentence. NULL if it does not, or if the file is missing or hidden. */
const char *operator_file_objection(const struct workspace *workspace, const char *path, size_t limit);
/* Where a path leads, to be freed, if that is in a root and commands can read it themselves. Or NULL. */
char *operator_file_find_in_root(const struct workspace *workspace, const char *path);
/* The same, if --read shows it. */
char *operator_file_find_in_read(const struct workspace *workspace, const char *path);
/* Either of the two. A tool can be sent there, with nothing copied or shown. */
char *operator_file_find_shown(const struct workspace *workspace, const char *path);
/* Adds the note for a file that commands do without. */
void operator_file_note(const char *path, const char *objection, struct strv *notes);
/* Whether a path without links lies in a folder that stile has had for a workspace. */
bool operator_file_is_in_a_workspace(const struct workspace *workspace, const char *real);
/* Whether a link lies in such a folder, and `real`, to which it leads, does not. A call may have made it. */
bool operator_link_leaves_a_workspace(const struct workspace *workspace, const char *link, const char *real);
