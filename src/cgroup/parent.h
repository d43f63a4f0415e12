/* The backends. Each finds ground on which this process may make cgroups that have the controllers it needs.
 */
#pragma once

#include "base/error.h"
#include "base/strv.h"
#include "cgroup/locate.h"
#include "model/limits.h"

enum backend {
    BACKEND_NONE, /* every whole-tree limit is switched off */
    BACKEND_V1,
    BACKEND_DELEGATED,
    BACKEND_SCOPE,
};

/* A folder in one hierarchy. v2 has one for all controllers; v1 has up to one for each. */
struct site {
    int dir;
    char *path;
    unsigned controllers;
};

struct ground {
    enum backend backend;
    struct site sites[CONTROLLER_COUNT];
    unsigned site_count;
    unsigned controllers; /* of all sites */
    bool in_leaf;         /* this process moved into a leaf to make room, and moves back when it is done */
};

struct ground_request {
    unsigned required, wanted; /* controllers; `wanted` includes `required` */
    const struct strv *writable;
    struct errand meanwhile;
};

/* Fills a zeroed ground. */
MUST_CHECK int ground_open(const struct limits *limits, const struct strv *writable, struct errand meanwhile,
                           struct ground *ground, struct error *error);
void ground_close(struct ground *ground);

/* For the backends. */
void ground_add(struct ground *ground, int dir, const char *path, unsigned controllers);
/* Names the flags that switch off the limits which need these controllers. To be freed. */
char *ground_flags_without(unsigned controllers);
MUST_CHECK int v1_open(const struct membership *membership, const struct ground_request *request,
                       struct ground *ground, struct error *error);
MUST_CHECK int v2_open(const struct membership *membership, const struct ground_request *request,
                       struct ground *ground, struct error *error);
void v2_leave_leaf(const struct site *site);
