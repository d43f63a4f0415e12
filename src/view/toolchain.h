/* The programs on the caller's PATH, the parts of their installs that they need, and what the variables of
 * a build name. */
#pragma once

#include "view/named_paths.h"
#include "view/search.h"

/* `environment` is the one that commands get, and `in_settings` has the paths that their settings name. */
void toolchains_add(struct view_search *search, const struct strv *environment,
                    const struct named_paths *in_settings);
/* A file or folder that something of the operator's names for reading, and `cause` says what. */
void toolchains_add_input(struct view_search *search, const char *path, const char *cause);
/* The programs that the links in a folder lead to, and nothing of their installs. */
void toolchains_add_linked(struct view_search *search, const char *folder);
