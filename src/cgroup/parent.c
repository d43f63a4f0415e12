#include "cgroup/parent.h"

#include <errno.h>

#include "base/alloc.h"
#include "base/fd.h"

void cgroup_parent_add(struct cgroup_parent *cgroup_parent, int dir, const char *path, unsigned controllers)
{
    cgroup_parent->hierarchies[cgroup_parent->hierarchy_count++] =
        (struct hierarchy){dir, xstrdup(path), controllers};
    cgroup_parent->controllers |= controllers;
}

char *cgroup_parent_flags_without(unsigned controllers)
{
    static const char *const flags[CONTROLLER_COUNT] = {"--memory none", "--tasks none", "--cpu none"};
    AUTO_STRV struct strv chosen = {0};
    for (enum controller each = 0; each < CONTROLLER_COUNT; each++)
        if (controllers & CONTROLLER_BIT(each))
            strv_add(&chosen, flags[each]);
    return strv_join(&chosen, " ");
}

static struct cgroup_parent_request request_for(const struct limits *limits, const struct strv *writable)
{
    struct cgroup_parent_request request = {.writable = writable};
    if (limits->memory != LIMIT_NONE || limits->swap != LIMIT_NONE)
        request.wanted |= CONTROLLER_BIT(CONTROLLER_MEMORY);
    if (limits->tasks != LIMIT_NONE)
        request.wanted |= CONTROLLER_BIT(CONTROLLER_PIDS);
    if (limits->cpu != LIMIT_NONE)
        request.wanted |= CONTROLLER_BIT(CONTROLLER_CPU);
    request.required = request.wanted & ~(limits->cpu_optional ? CONTROLLER_BIT(CONTROLLER_CPU) : 0);
    return request;
}

int cgroup_parent_open(const struct limits *limits, const struct strv *writable,
                       struct scope_wait_task while_waiting, struct cgroup_parent *cgroup_parent,
                       struct error *error)
{
    struct cgroup_parent_request request = request_for(limits, writable);
    request.while_waiting = while_waiting;
    if (!request.wanted)
        return 0;
    AUTO_MEMBERSHIP struct membership membership = {0};
    int r = membership_read(&membership, error);
    if (r < 0)
        return r;
    /* A controller that is bound to v1 cannot be had from v2, even where both are mounted. */
    bool legacy = false;
    for (enum controller each = 0; each < CONTROLLER_COUNT; each++)
        legacy |= (request.wanted & CONTROLLER_BIT(each)) && membership.v1[each].path;
    r = (legacy ? v1_open : v2_open)(&membership, &request, cgroup_parent, error);
    if (r < 0)
        cgroup_parent_close(cgroup_parent);
    /* With only the default CPU limit left, there is nothing that the operator asked for. */
    return request.required ? r : 0;
}

void cgroup_parent_close(struct cgroup_parent *cgroup_parent)
{
    if (cgroup_parent->in_leaf)
        v2_leave_leaf(&cgroup_parent->hierarchies[0]);
    for (unsigned i = 0; i < cgroup_parent->hierarchy_count; i++) {
        fd_close(&cgroup_parent->hierarchies[i].dir);
        free(cgroup_parent->hierarchies[i].path);
    }
    *cgroup_parent = (struct cgroup_parent){0};
}
