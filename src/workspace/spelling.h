/* The workspace's path as the caller spells it, through symlinks such as ~/projects to another disk. Build
 * files and virtual environments record that path, and git matches `includeIf` against it. */
#pragma once

#include "workspace/workspace.h"

/* Derives it from `written`, an absolute path in, above or beside the workspace, and adds the links on the
 * way to `links`. To be freed. NULL if it has no link, or one that commands may change or not see. */
char *spelling_find(const struct workspace *workspace, const char *written, struct strv *links);
/* `written` if it leads to HOME by links that commands see, to be freed. Otherwise NULL. */
char *spelling_of_home(const struct workspace *workspace, const char *written);
/* A path in the workspace, beneath `spelling` instead, which may be NULL. To be freed. */
char *spelling_apply(const struct workspace *workspace, const char *spelling, const char *path);
