/* Objects that a call wrote. git trusts a file's name and a pack's index, so stile lets none of those reach
 * the host's git before git has computed the names itself. */
#pragma once

#include "base/nofollow.h"
#include "git/plumbing.h"

struct git_transfer {
    struct git_store from;       /* the call's objects */
    const struct listing *files; /* of the git folder that holds them */
    const char *to;              /* the real object folder */
    const struct owner *owner;
    const char *shallow; /* the commits whose parents may be missing, one on each line */
    bool partial;        /* the real repository is a partial clone, in which any object may be missing */
};

/* Adds the call's objects to the real folder and syncs them to disk: all of them, or after a failure none. */
MUST_CHECK int git_objects_transfer(const struct git_transfer *transfer, struct error *error);

/* For a repository that a call made: fails unless each object in `files` has the name that it is filed under.
 */
MUST_CHECK int git_objects_verify(struct git_store store, const struct listing *files, struct error *error);
