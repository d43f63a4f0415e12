/* Puts new content under a name in one step. A reader sees the old file or the new one, and a failure leaves
 * the folder as it was. */
#pragma once

#include <stddef.h>
#include <sys/stat.h>

#include "base/macros.h"

struct replacement {
    int folder;
    const char *name;
    int old;                       /* the file that is there, open for reading; -1 if there is none */
    const struct stat *old_status; /* from before it was read */
    const char *bytes;
    size_t length;

    struct stat status; /* of the new file */
    const char *lost;   /* after a failure: what of the old file could not be kept, or NULL */
};

/* The new file has the old one's owner, group, mode, flags, ACL and extended attributes, or the call fails.
 * Returns a negative errno: -ESTALE if the name no longer leads to what `old` says. */
MUST_CHECK int replace_file(struct replacement *replacement);
