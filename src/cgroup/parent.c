#include "cgroup/parent.h"

#include <errno.h>

#include "base/alloc.h"
#include "base/fd.h"

void ground_add(struct ground *ground, int dir, const char *path, unsigned controllers)
{
    ground->sites[ground->site_count++] = (struct site){dir, xstrdup(path), controllers};
    ground->controllers |= controllers;
}

char *ground_flags_without(unsigned controllers)
{
    static const char *const flags[CONTROLLER_COUNT] = {"--memory none", "--tasks none", "--cpu none"};
    AUTO_STRV struct strv chosen = {0};
    for (enum controller each = 0; each < CONTROLLER_COUNT; each++)
        if (controllers & CONTROLLER_BIT(each))
            strv_add(&chosen, flags[each]);
    return strv_join(&chosen, " ");
}

static struct ground_request request_for(const struct limits *limits, const struct strv *writable)
{
    struct ground_request request = {.writable = writable};
    if (limits->memory != LIMIT_NONE || limits->swap != LIMIT_NONE)
        request.wanted |= CONTROLLER_BIT(CONTROLLER_MEMORY);
    if (limits->tasks != LIMIT_NONE)
        request.wanted |= CONTROLLER_BIT(CONTROLLER_PIDS);
    if (limits->cpu != LIMIT_NONE)
        request.wanted |= CONTROLLER_BIT(CONTROLLER_CPU);
    request.required = request.wanted & ~(limits->cpu_optional ? CONTROLLER_BIT(CONTROLLER_CPU) : 0);
    return request;
}

int ground_open(const struct limits *limits, const struct strv *writable, struct errand meanwhile,
                struct ground *ground, struct error *error)
{
    struct ground_request request = request_for(limits, writable);
    request.meanwhile = meanwhile;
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
    r = (legacy ? v1_open : v2_open)(&membership, &request, ground, error);
    if (r < 0)
        ground_close(ground);
    /* With only the default CPU limit left, there is nothing that the operator asked for. */
    return request.required ? r : 0;
}

void ground_close(struct ground *ground)
{
    if (ground->in_leaf)
        v2_leave_leaf(&ground->sites[0]);
    for (unsigned i = 0; i < ground->site_count; i++) {
        fd_close(&ground->sites[i].dir);
        free(ground->sites[i].path);
    }
    *ground = (struct ground){0};
}
