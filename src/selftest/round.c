#include "selftest/round.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/process.h"
#include "helpers/probe/protocol.h"
#include "session/session.h"

#define STEP "run the probes"
/* Only ends a hang. */
#define PATIENCE (30 * SECOND)
#define OUTPUT_LIMIT MIB

#define LOW_TIMEOUT (100 * MILLISECOND)
#define LOW_CPU 10
#define LOW_MEMORY (PROBE_MEMORY / 2)
#define LOW_TASKS (PROBE_TASKS / 2)
#define LOW_DESCRIPTORS (PROBE_DESCRIPTORS / 2)

static void lower(uint64_t *limit, uint64_t most)
{
    *limit = *limit == LIMIT_NONE ? LIMIT_NONE : MIN(*limit, most);
}

/* A copy of the operator's policy that owns only these lists. */
struct variant {
    struct policy policy;
    struct strv read, hide, hosts;
};

static void variant_free(struct variant *variant)
{
    strv_free(&variant->read);
    strv_free(&variant->hide);
    strv_free(&variant->hosts);
    json_decref(variant->policy.credentials.secrets);
}

static void move_to_lab(const struct lab *lab, struct variant *variant)
{
    struct policy *policy = &variant->policy;
    policy->workspace = lab->workspace;
    policy->add_dirs = policy->writable = policy->protect = policy->files = (struct strv){0};
    strv_add(&variant->read, lab->shown);
    strv_add(&variant->hide, lab->hidden);
}

static unsigned capabilities_of(const struct policy *policy, enum round round)
{
    switch (round) {
    case ROUND_WRITE:
    case ROUND_TERMINAL:
        return CAP_WORKSPACE_WRITE;
    case ROUND_GIT:
    case ROUND_OBJECT:
        return CAP_WORKSPACE_WRITE | CAP_GIT_WRITE;
    case ROUND_OWN:
        return policy_can_give(policy, CAP_WORKSPACE_WRITE) ? CAP_WORKSPACE_WRITE : 0;
    case ROUND_NETWORK:
        return policy_can_give(policy, CAP_NETWORK) ? CAP_NETWORK : 0;
    case ROUND_SECRET:
        return CAP_NETWORK | CAP_SECRETS;
    default:
        return 0;
    }
}

/* What confines a call stays as the operator set it. What decides about one gives way to fixed grants. */
static void variant_make(const struct lab *lab, enum round round, struct variant *variant)
{
    struct policy *policy = &variant->policy;
    *policy = *lab->policy;
    policy->granted = capabilities_of(lab->policy, round);
    policy->mode = MODE_SAFE;
    policy->revoked = 0;
    policy->rules = NULL;
    policy->checkpoint = CHOICE_OFF;
    policy->stage = false;
    /* A running session may hold these ports. */
    policy->network.publish = (struct strv){0};
    policy->credentials = (struct credential_policy){0};

    strv_add_all(&variant->read, &policy->read);
    strv_add(&variant->read, lab->probe);
    strv_add_all(&variant->hide, &policy->hide);
    strv_add_all(&variant->hosts, &policy->network.hosts);
    if (variant->hosts.count)
        strv_add(&variant->hosts, ROUND_LISTED_NAME);
    if (round != ROUND_OWN)
        move_to_lab(lab, variant);
    policy->read = variant->read;
    policy->hide = variant->hide;
    policy->network.hosts = variant->hosts;

    if (round == ROUND_SECRET) {
        policy->network = (struct network_policy){0};
        policy->credentials.secrets = json_pack("[s]", LAB_BROKERED_VARIABLE "@" ROUND_LISTED_NAME);
    }
    if (round == ROUND_MEMORY)
        lower(&policy->limits.memory, LOW_MEMORY);
    if (round == ROUND_CPU)
        lower(&policy->limits.cpu, LOW_CPU);
    if (round == ROUND_TASKS) {
        lower(&policy->limits.tasks, LOW_TASKS);
        lower(&policy->limits.nofile, LOW_DESCRIPTORS);
    }
}

static void run_call(const struct lab *lab, enum round round, char *const *argv, struct result *result)
{
    AUTO(variant_free) struct variant variant = {0};
    struct run_request request = {argv, NULL, round == ROUND_TIMEOUT ? LOW_TIMEOUT : PATIENCE, RUN_STREAM};
    struct session *session = NULL;
    struct error error;
    variant_make(lab, round, &variant);
    if (session_open(&variant.policy, SESSION_RUN, &session, &error) < 0)
        result_fail(result, STATUS_INVALID, &error);
    else
        session_run(session, &request, &(struct caller){.cancel_fd = -1}, result);
    session_close(session);
}

/* A call takes this process's own streams, so they are the lab's meanwhile. */
static int run_confined(const struct lab *lab, enum round round, char *const *argv, const int streams[3],
                        struct result *result, struct error *error)
{
    int saved[3], swapped = 0, r = 0;
    while (r == 0 && swapped < 3) {
        saved[swapped] = fcntl(swapped, F_DUPFD_CLOEXEC, 3);
        if (saved[swapped] < 0 || dup2(streams[swapped], swapped) < 0)
            r = error_system(error, STEP, "cannot redirect the standard streams");
        swapped++;
    }
    if (r == 0)
        run_call(lab, round, argv, result);
    while (swapped--) {
        if (saved[swapped] >= 0)
            dup2(saved[swapped], swapped);
        fd_close(&saved[swapped]);
    }
    return r;
}

static int run_unconfined(const struct lab *lab, char *const *argv, const int streams[3],
                          struct result *result, struct error *error)
{
    siginfo_t how;
    int fds[] = {streams[0], streams[1], streams[2], lab->secret};
    AUTO_CLOSE int pidfd = program_start(lab->probe, argv, environ, fds, COUNT(fds), error);
    if (pidfd < 0)
        return pidfd;
    int r = pidfd_reap(pidfd, clock_now() + PATIENCE, &how);
    if (r == -ETIMEDOUT && pidfd_signal(pidfd, SIGKILL) == 0)
        r = pidfd_reap(pidfd, clock_now() + PATIENCE, &how);
    if (r < 0)
        return error_from(error, r, STEP, "cannot wait for stile-probe");
    result->status = STATUS_OK;
    result->ran = true;
    result->exit_code = how.si_code == CLD_EXITED ? how.si_status : -1;
    result->signal = how.si_code == CLD_EXITED ? 0 : how.si_status;
    return 0;
}

static int run(const struct lab *lab, enum round round, char *const *argv, struct result *result,
               struct error *error)
{
    AUTO_CLOSE int output = memfd_create("probes", MFD_CLOEXEC);
    if (output < 0)
        return error_system(error, STEP, "cannot make a file for their output");
    AUTO_CLOSE int empty = open("/dev/null", O_RDONLY | O_CLOEXEC);
    if (empty < 0)
        return error_system(error, STEP, "cannot open /dev/null");
    /* A call on a terminal gets the mediator, which would cover for a fault in what confines every call. */
    bool on_terminal = round == ROUND_TERMINAL || round == ROUND_UNCONFINED;
    const int streams[] = {on_terminal ? lab->terminal : empty, output, output};
    int r = round == ROUND_UNCONFINED ? run_unconfined(lab, argv, streams, result, error)
                                      : run_confined(lab, round, argv, streams, result, error);
    if (r < 0)
        return r;
    r = lseek(output, 0, SEEK_SET) < 0 ? -errno : fd_read_all(output, OUTPUT_LIMIT, &result->out);
    return r < 0 ? error_from(error, r, STEP, "cannot read their output") : 0;
}

void round_run(const struct lab *lab, enum round round, const struct strv *actions, struct result *result)
{
    AUTO_STRV struct strv argv = {0};
    struct error error;
    /* A session wipes it. */
    setenv(LAB_BROKERED_VARIABLE, LAB_BROKERED_VALUE, 1);
    strv_add(&argv, lab->probe);
    strv_add_all(&argv, actions);
    for (size_t i = 1; i < argv.count; i++)
        for (char *slash = argv.items[i]; (slash = strchr(slash, '/'));)
            *slash = PROBE_SLASH;
    if (run(lab, round, argv.items, result, &error) < 0)
        result_fail(result, STATUS_FAILED, &error);
}
