/* The programs on the caller's PATH, the parts of their installs that they need, and what the variables of
 * a build name. */
#pragma once

#include "view/search.h"

/* `environment` is the one that commands get, and `in_settings` has the paths that their settings name. */
void toolchains_add(struct view_search *search, const struct strv *environment,
                    const struct strv *in_settings);
/* The programs that the links in a folder lead to, and nothing of their installs. */
void toolchains_add_linked(struct view_search *search, const char *folder);
