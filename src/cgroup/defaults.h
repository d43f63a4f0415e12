/* The limits that apply where the operator named none. They depend on the size of the machine. */
#pragma once

#include "model/limits.h"

/* What the defaults are relative to. */
struct host_size {
    uint64_t memory; /* bytes: the machine's, or its container's if that is less */
    uint64_t cores;
    uint64_t nofile; /* the caller's hard limit */
};

struct host_size limits_measure_host(void);
/* Replaces each LIMIT_DEFAULT by a value that suits a host of this size. */
void limits_fit_defaults(struct limits *limits, const struct host_size *host);
/* The same for this host. */
void limits_apply_defaults(struct limits *limits);
/* The size of the sandbox's /tmp, /var/tmp and /dev/shm together. Always finite. Defaults are applied. */
uint64_t limits_scratch_size(const struct limits *limits);
