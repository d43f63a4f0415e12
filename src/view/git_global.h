/* ~/.gitconfig. `git config --global` reads and writes that one file, and follows no include. So each command
 * gets a file of its own, with the operator's settings and those that earlier commands set. Only what it
 * changes there is kept in the private HOME, which stiles with other policies share. */
#pragma once

#include "model/view.h"
#include "workspace/workspace.h"

#define GIT_GLOBAL_FOLDER "/run/stile-settings"

/* All texts are in git's syntax. */
struct git_global {
    char *copy;     /* of the operator's settings */
    char *given;    /* the file as the command got it. NULL if it writes to the private HOME itself */
    uint64_t stamp; /* of the commands' own settings */
    int64_t made;
    int folder; /* GIT_GLOBAL_FOLDER, for the caller to open. Negative until then */
};

/* With an empty `copy`, ~/.gitconfig has only the commands' own settings. It is NULL for a view without a
 * command. */
void git_global_show(const struct workspace *workspace, const char *copy, struct view *view,
                     struct git_global *global);
bool git_global_is_current(const struct workspace *workspace, const struct git_global *global);
/* Keeps what the command changed. -EBADMSG if git could not read its file. */
MUST_CHECK int git_global_save(const struct workspace *workspace, const struct git_global *global);
void git_global_free(struct git_global *global);

/* The text of a command's file. To be freed. */
char *git_global_compose(const char *copy, const char *own);
