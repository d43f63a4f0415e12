/* A repository that a call has made may have no private git folder. git is then not kept from the held new
 * files in it, and takes those that the call does not see for removed. For the mediator's thread. */
#pragma once

#include "protect/new_files.h"

struct own_git {
    char *locked;        /* the ".git" whose index git has just locked, or NULL */
    struct strv tracked; /* the unseen files that an index had at such a time, but for those that left with
                            their branch */
    struct strv present; /* those that it had when the last thread to write locked it */
    struct strv written; /* the drafts that git was the last to write */
};

/* Whether the path is in such a repository. `private` has the git folders that do have one. For any thread.
 */
bool own_git_has(const struct workspace *workspace, const struct strv *private, const char *path);
/* Whether a write of a file with this name can matter to the next. */
bool own_git_heeds(const char *path);
/* Before a file is written at `path`, beneath the ".git" at `entry`. If that begins a commit or stash that
 * would record the removal of such a file, returns the file's path. git has changed nothing by then. */
const char *own_git_would_lose(struct own_git *git, const struct new_files *files, const char *entry,
                               const char *path);
/* After git has locked an index, and the drafts are settled. */
void own_git_look(struct own_git *git, const struct new_files *files);
/* Whether git, which is about to make this file, may replace the copy: it is as git wrote it in this call. */
bool own_git_may_replace(const struct own_git *git, const struct new_files *files, const char *path);
/* After a write to a draft. */
void own_git_wrote(struct own_git *git, const char *path, bool by_git);
/* Before a write by another thread than the last. */
void own_git_change_writer(struct own_git *git);
void own_git_free(struct own_git *git);
