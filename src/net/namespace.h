/* Network namespaces by descriptor, and sockets inside them. */
#pragma once

#include <stddef.h>

#include "base/error.h"

struct namespace
{
    int net;
    int user; /* the owner of `net` */
};
#define NO_NAMESPACE ((struct namespace){-1, -1})

/* Takes its own hold on a network namespace, which must not be the supervisor's. */
MUST_CHECK int namespace_pin(int fd, struct namespace *pinned, struct error *error);
/* Makes an empty network namespace with the same owner as `sibling`. If that is NULL, the owner is a new user
 * namespace in which the caller is root. */
MUST_CHECK int namespace_create(const struct namespace *sibling, struct namespace *made, struct error *error);
void namespace_close(struct namespace *namespace);
#define AUTO_NAMESPACE AUTO(namespace_close)

/* A file to open with `flags`, or a socket to make if there is no path. */
struct opening {
    const char *path;
    int flags;
    int family, type, protocol;
    int fd; /* the result: non-blocking */
};

/* Opens all of them inside the namespace, or none. The supervisor owns the user namespace, so it can then
 * bind and configure through these descriptors from outside. */
MUST_CHECK int namespace_open(const struct namespace *namespace, struct opening *openings, size_t count,
                              struct error *error);
