/* The sockets on which a session's commands listen. The loopback and the roots are shared with the host, and
 * a command may connect only to these. Any thread may use them. */
#pragma once

#include <stdbool.h>
#include <sys/un.h>

#include "base/macros.h"

struct listeners;
struct socket_place;
struct socket_name;

struct listeners *listeners_new(void);
/* Accepts NULL. */
void listeners_free(struct listeners *listeners);

/* It counts for as long as the socket listens. The socket is not kept open. */
MUST_CHECK int listeners_add(struct listeners *listeners, int socket, const struct socket_place *place);
/* `wanted` has a file, or a port and the address in `asked`. Sets `real` for the second. */
bool listeners_find(struct listeners *listeners, struct socket_place *wanted);
/* Turns an abstract name into one that only this session uses. */
void listeners_rename(const struct listeners *listeners, const struct socket_name *name,
                      struct socket_name *own);
