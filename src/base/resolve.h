/* Following links on the host, and remembering where they were. */
#pragma once

#include "base/strv.h"

/* The path without links, to be freed, or NULL with errno set. Adds the place of each link on the way to
 * `links`, which may be NULL. With `may_be_missing`, what does not exist is taken as written. */
char *resolve_path(const char *path, bool may_be_missing, struct strv *links);
/* The first of `links` that lies within `folders`, or NULL. */
const char *resolve_link_within(const struct strv *links, const struct strv *folders);
/* A link's target, to be freed, or NULL with errno set. */
char *resolve_read_link(const char *path);
