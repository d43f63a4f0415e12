/* In a repository that a call made, git has no private folder, and so is not kept from a held new file that
 * the call does not see. It takes the file for removed, and must not record that. For the mediator's thread.
 */
#pragma once

#include "protect/new_files.h"

struct own_git {
    bool is_at_work;    /* it has locked an index since the last look */
    struct strv unseen; /* the held new files that the call did not see then */
    struct strv edited; /* by another program than git */
};

/* Whether the path is in such a repository. `private` has the git folders that do have one. For any thread.
 */
bool own_git_has(const struct workspace *workspace, const struct strv *private, const char *path);
void own_git_look(struct own_git *git, const struct new_files *files);
/* Before a file is made at `path`, beneath the ".git" at `entry`. If that would put an index or a commit in
 * place that has lost such a file, returns the file's path. */
const char *own_git_would_lose(struct own_git *git, const struct new_files *files, const char *entry,
                               const char *path);
/* Whether git, which is about to make this file, may replace the copy that it does not see. */
bool own_git_may_replace(const struct own_git *git, const struct new_files *files, const char *path);
/* After a write to a draft. */
void own_git_wrote(struct own_git *git, const struct new_files *files, const char *path);
void own_git_free(struct own_git *git);
