/* The private git folder that is mounted over the real one, for calls that may change a repository. */
#pragma once

#include "git/lfs_hook.h"
#include "model/view.h"
#include "workspace/cleanup.h"

/* A private folder's place in the state folder holds it, and a base: what it and the real one last agreed on.
 */
#define GIT_PLACE_PRIVATE "mine"
#define GIT_PLACE_BASE "base"
/* This and a real object folder's path lead to those objects in every call, also where a private folder
 * covers them. A local clone remembers that path. */
#define GIT_REAL_PREFIX "/run/stile-real"

#define GIT_ALTERNATES "objects/info/alternates"
#define GIT_ALTERNATES_LIMIT (64 * KIB)

/* A folder that stile is still filling in a real git folder. */
#define GIT_DRAFT_PREFIX "tmp_stile_"

/* Why a git folder has to stay read-only, or NULL. */
const char *git_private_obstacle(const struct workspace *workspace, const char *common);

/* All that the mounts of a private folder depend on. */
struct git_layout {
    struct strv shown; /* the real folders that appear in it, read-only */
    bool has_hooks, has_lfs;
    struct git_lfs_hook lfs_hook;
    struct buf alternates;
    struct buf key; /* differs if any of that does */
    char *common;
    bool shows_lfs_hook; /* to this call */
};

/* For the git folder at position `unit` of CLEANUP_SYNC. Returns a negative errno. */
MUST_CHECK int git_layout_read(const struct cleanup *cleanup, size_t unit, struct git_layout *layout);
void git_layout_free(struct git_layout *layout);
#define AUTO_GIT_LAYOUT AUTO(git_layout_free)
/* Makes an empty private folder and base, with the mount points. A sync fills them. */
MUST_CHECK int git_private_make(const struct workspace *workspace, const struct git_layout *layout,
                                const char *place);
void git_private_mount(const struct git_layout *layout, const char *common, const char *place,
                       struct view *view);
/* Shows a git folder's objects beneath GIT_REAL_PREFIX. */
void git_show_real_objects(const char *common, struct view *view);
/* Lets a call that may not change a partial clone fetch the objects that it lacks, for its own use. */
void git_add_scratch_objects(const char *common, struct view *view);
/* Adds the absolute paths of the object folders that a git folder borrows from. */
void git_list_alternates(const char *common, struct strv *folders);

/* The work tree of the linked worktree at `prefix` ("worktrees/NAME") in an open git folder, to be freed, if
 * the call may change it. Otherwise NULL. */
char *git_private_linked_tree(const struct cleanup *cleanup, const char *common, int folder,
                              const char *prefix);
/* Adds the submodules' git folders beneath `site`, "" or "worktrees/NAME", in an open git folder. */
void git_private_list_modules(int folder, const char *site, struct strv *modules);
