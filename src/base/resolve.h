/* Following symbolic links by hand, to learn where they are and where they lead. */
#pragma once

#include "base/strv.h"

#define LINKS_MAX 40

struct walk_step {
    const char *folder, *name; /* `name` may be "." or ".." */
    const char *path;          /* the two together, clean */
    bool last;
};

struct path_walk {
    /* Looks at one part of the path. For a link that is to be followed it sets `target`, to be freed. A
     * negative errno ends the walk. */
    int (*look)(void *context, const struct walk_step *step, char **target);
    void *context;
    const struct strv *without_links; /* folders whose own paths need no look; may be NULL */
};

/* Walks an absolute path part by part. Always sets `reached`, to be freed, to where it ended. -ELOOP after
 * LINKS_MAX links. */
MUST_CHECK int path_walk(const struct path_walk *walk, const char *path, char **reached);

/* The path on the host without links, to be freed, or NULL with errno set. Adds the place of each link on the
 * way to `links`, which may be NULL. With `may_be_missing`, what does not exist is taken as written. */
char *resolve_path(const char *path, bool may_be_missing, struct strv *links);
/* The first of `links` that lies within `folders`, or NULL. */
const char *resolve_link_within(const struct strv *links, const struct strv *folders);
/* A link's target, to be freed, or NULL with errno set. */
char *resolve_read_link(int dir, const char *path);
