/* Each backend finds a writable parent cgroup that has the controllers which the limits need. */
#pragma once

#include "base/error.h"
#include "base/strv.h"
#include "cgroup/locate.h"
#include "model/limits.h"

enum cgroup_backend {
    BACKEND_NONE, /* every whole-tree limit is switched off */
    BACKEND_V1,
    BACKEND_DELEGATED,
    BACKEND_SCOPE,
};

/* A folder in one hierarchy. v2 has one for all controllers; v1 has up to one for each. */
struct hierarchy {
    int dir;
    char *path;
    unsigned controllers;
};

struct cgroup_parent {
    enum cgroup_backend backend;
    struct hierarchy hierarchies[CONTROLLER_COUNT];
    unsigned hierarchy_count;
    unsigned controllers; /* of all hierarchies */
    bool in_leaf;         /* this process moved into a leaf to make room, and moves back when it is done */
};

struct cgroup_parent_request {
    unsigned required, wanted; /* controllers; `wanted` includes `required` */
    const struct strv *writable;
    struct scope_wait_task while_waiting;
};

/* Fills a zeroed parent. */
MUST_CHECK int cgroup_parent_open(const struct limits *limits, const struct strv *writable,
                                  struct scope_wait_task while_waiting, struct cgroup_parent *cgroup_parent,
                                  struct error *error);
void cgroup_parent_close(struct cgroup_parent *cgroup_parent);

/* For the backends. */
void cgroup_parent_add(struct cgroup_parent *cgroup_parent, int dir, const char *path, unsigned controllers);
/* Names the flags that switch off the limits which need these controllers. To be freed. */
char *cgroup_parent_flags_without(unsigned controllers);
MUST_CHECK int v1_open(const struct membership *membership, const struct cgroup_parent_request *request,
                       struct cgroup_parent *cgroup_parent, struct error *error);
MUST_CHECK int v2_open(const struct membership *membership, const struct cgroup_parent_request *request,
                       struct cgroup_parent *cgroup_parent, struct error *error);
void v2_leave_leaf(const struct hierarchy *hierarchy);
