/* The processes that descend from one, where no pid namespace sets them apart. Nothing here allocates.
 *
 * `ancestor` must keep its number meanwhile, as the caller does or a child that it has not reaped. It must be
 * a subreaper, so that no descendant can leave. */
#pragma once

#include <sys/types.h>

#include "base/macros.h"

struct lineage_facts {
    pid_t parent, group;
    dev_t terminal; /* 0 without one */
};

/* Of the process whose folder in /proc this is. */
MUST_CHECK int lineage_read(int folder, struct lineage_facts *facts);
/* Returns a descendant's folder in /proc, which never comes to mean another process, and serves as its pidfd.
 * -ESRCH for any other process, and for the ancestor itself. */
MUST_CHECK int lineage_open(pid_t ancestor, pid_t pid);
/* Gives `visit` the folder of each descendant. */
void lineage_each(pid_t ancestor, void (*visit)(void *context, pid_t pid, int folder), void *context);
/* Signals each descendant but `spared`, or with a `group` only its members. Returns how many. */
unsigned lineage_signal(pid_t ancestor, pid_t group, pid_t spared, int signal);
