/* A session's private git folders: one for each repository, shared by all calls that may change it, and
 * synced before, during and after each of them. Every function but the first two may be called from any
 * thread. */
#pragma once

#include "model/view.h"
#include "workspace/cleanup.h"
#include "workspace/quarantine.h"

struct git_session;
/* One sandbox's use of one private folder. */
struct git_lease;

/* Makes `paths` the held new files, unless `stamp` shows that they are. */
typedef void git_new_files_finder(const struct workspace *workspace, uint64_t *stamp, struct strv *paths);

struct git_session *git_session_new(const struct workspace *workspace, git_new_files_finder *find_new_files);
/* Every lease has been closed. Accepts NULL. */
void git_session_free(struct git_session *session);
/* Lands what running calls have done so far, for one that is about to see the real folders. */
void git_session_flush(struct git_session *session);

/* The same, at the end of a step in a call that goes on. Moves the notes so far. */
void git_session_settle(struct git_session *session, bool ran_git, struct strv *notes);

/* For the git folder at position `unit` of CLEANUP_SYNC: adds its mounts to the view, and its place to
 * CLEANUP_PRIVATE. `cleanup` must outlive the lease. */
MUST_CHECK int git_lease_open(struct git_session *session, struct cleanup *cleanup, size_t unit,
                              struct view *view, struct git_lease **lease, struct error *error);
bool git_lease_is_current(struct git_lease *lease);
/* Once a warm session's call has been answered: looks through the real folders that its changes went to, so
 * that the next call need not. */
void git_lease_catch_up(struct git_lease *lease);
/* Right before the command is released, once the journal has `cleanup`. -ESTALE if it needs a new lease. */
MUST_CHECK int git_lease_begin(struct git_lease *lease, struct error *error);
/* While the call runs: which held new files it sees, and which its git may just have put in an index. git is
 * kept from one that the index has, and that any call in the folder misses: it would commit its removal. A
 * call that is `corrected` has seen them from its start. */
void git_lease_tell_new_files(struct git_lease *lease, const struct strv *seen, const struct strv *staged,
                              bool corrected);
/* Whether git is kept from this file. */
bool git_lease_has_marked(struct git_lease *lease, const char *path);
/* After that, for a call that is likely to push: see git_lfs_lend. */
void git_lease_lend_lfs(struct git_lease *lease);
/* Once the call's processes are dead. `killed` is whether stile ended any of them. Returns whether changes
 * have landed since the call began. Does nothing for a lease that has not begun. */
bool git_lease_end(struct git_lease *lease, struct quarantine *quarantine, bool killed);
/* Instead, if the command is not released after all. */
void git_lease_cancel(struct git_lease *lease);
/* One that has begun and not ended leaves its folder for git_recover. Accepts NULL. */
void git_lease_close(struct git_lease *lease);

/* Lands what is in the private folders of a call whose stile was killed. */
void git_recover(struct quarantine *quarantine, const struct cleanup *cleanup, const struct journal *journal);
/* Adds the protected files whose entries in an index have crossed since this was last asked. */
void git_lease_take_staged(struct git_lease *lease, struct strv *paths);
