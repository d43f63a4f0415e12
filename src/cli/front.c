#include "cli/front.h"

#include <sys/resource.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/process.h"
#include "cli/trusted.h"
#include "session/run.h"
#include "workspace/prune.h"

/* 64 calls and 16 jobs hold more descriptors than the usual soft limit of 1,024. A command gets the policy's
 * limit, not this one. */
static void raise_descriptor_limit(void)
{
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0 && files.rlim_cur < files.rlim_max)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
}

int front_open(const struct policy *policy, enum session_kind kind, struct session **session,
               struct error *error)
{
    struct session *opened;
    int r = session_open(policy, kind, &opened, error);
    if (r < 0)
        return r;
    const struct workspace *workspace = session_workspace(opened);
    r = trusted_check_programs(policy, workspace, error);
    if (r == 0 && policy->home_budget != LIMIT_DEFAULT &&
        (r = prune_remember_home_budget(workspace, policy->home_budget)) < 0)
        r = error_from(error, r, "open workspace", "cannot store home_budget in %s", workspace->state);
    if (r < 0) {
        session_close(opened);
        return r;
    }
    if (kind == SESSION_WARM)
        raise_descriptor_limit();
    *session = opened;
    return 0;
}

void front_add_notice(const struct session *session, struct result *result)
{
    char *notice = session ? prune_take_notice(session_workspace(session)->state) : NULL;
    if (notice)
        strv_add_owned(&result->notes, notice);
}

void front_close(struct session *session)
{
    bool due = session && prune_is_due(session_workspace(session)->state_root);
    session_close(session);
    if (!due)
        return;
    /* One that cannot start is tried again a day later. */
    struct error error;
    char *argv[] = {"stile", "state", "prune", "--expired", NULL};
    AUTO_CLOSE int sweep =
        program_start("/proc/self/exe", argv, environ, (const int[]){-1, -1, -1}, 3, &error);
}
