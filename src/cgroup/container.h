/* The limits that a container's runtime has put around stile. They hold the supervisor too, and everything
 * else in the container, so they are reported as the container's and never stand in for stile's own. */
#pragma once

#include "base/error.h"
#include "model/limits.h"

/* Whether this is a container. If so, fills the whole-tree limits from its cgroup: LIMIT_NONE where it has
 * none. */
bool container_read_limits(struct limits *limits);
/* "memory 2 GiB, swap 0 B, tasks 4096, CPU 200%", to be freed. Leaves out those that are off. */
char *limits_describe(const struct limits *limits);
/* In a container, adds its limits to the error of a backend, and the runtime's options to the remedy. */
void container_explain(struct error *error);
