#include "cli/front.h"

#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/process.h"
#include "cli/options.h"
#include "cli/trusted.h"
#include "workspace/prune.h"

#define EXIT_TIMEOUT 124
#define EXIT_NOT_FOUND 127

/* 64 calls and 16 jobs hold more descriptors than the usual soft limit of 1,024. A command gets the policy's
 * limit, not this one. */
static void raise_descriptor_limit(struct session *session, const struct policy *policy)
{
    struct rlimit files;
    /* Without a limit of its own a command has the launcher's, so that must start with the caller's. */
    if (policy->limits.nofile == LIMIT_NONE)
        session_set_up(session);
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
        raise_descriptor_limit(opened, policy);
    *session = opened;
    return 0;
}

void front_run(struct session *session, const struct run_request *request, const struct run_peer *peer,
               const struct caller *caller, struct result *result)
{
    session_run_for(session, request, peer, caller, result);
    if (result->ran && result->exit_code == EXIT_NOT_FOUND && !request->script &&
        strpbrk(request->argv[0], " \t\n"))
        strv_add(&result->notes,
                 "the first word was taken for a program's name; -c runs it as a shell script");
    prune_take_notices(session_workspace(session), &result->notes);
}

void front_call(struct session *session, const char *tool, const json_t *arguments,
                const struct caller *caller, struct result *result)
{
    session_call(session, tool, arguments, caller, result);
    prune_take_notices(session_workspace(session), &result->notes);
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

int front_exit_status(const struct result *result)
{
    if (result->status == STATUS_TIMEOUT)
        return EXIT_TIMEOUT;
    if (!result->ran || (result->status != STATUS_OK && result->status != STATUS_CANCELLED))
        return EXIT_REFUSED;
    return result->signal                ? 128 + result->signal
           : result->status == STATUS_OK ? result->exit_code
                                         : EXIT_REFUSED;
}
