/* Finds the files of a git folder that may have changed since the last look, at a cost that does not grow
 * with the number of refs. git replaces a ref by renaming, so a folder of refs whose time is as it was is not
 * listed.
 */
#pragma once

#include "base/buf.h"
#include "base/strv.h"
#include "base/table.h"

/* What a look saw of each folder. A zeroed one makes the next look list everything. */
struct git_stamps {
    struct table folders;
};

void git_stamps_encode(const struct git_stamps *stamps, struct buf *into);
/* Reads up to an empty line, and returns what follows it. NULL if the text is damaged. */
const char *git_stamps_decode(const char *text, struct git_stamps *stamps);
void git_stamps_free(struct git_stamps *stamps);

struct git_scan {
    int folder, base; /* a file that only `base` has may have been removed */
    bool is_private;  /* a call could write it, so any folder may be there, with any mode */
    const struct git_stamps *before;
    uint64_t base_additions; /* changes whenever a name is added anywhere in `base` */

    struct git_stamps after;
    struct strv paths, locks, new_folders; /* relative to the folder */
};

/* Leaves out objects, hooks and submodules. Returns a negative errno. */
MUST_CHECK int git_scan(struct git_scan *scan);
void git_scan_free(struct git_scan *scan);

/* The length of "worktrees/NAME" at the start of a path that lies in it, or 0. */
size_t git_worktree_prefix(const char *path);
/* Whether a private git folder has a copy of the folder of this name, rather than a mount or one of its own.
 */
bool git_folder_is_copied(const char *name);
