#include "selftest/selftest.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/path.h"
#include "base/text.h"
#include "helpers/probe/protocol.h"
#include "policy/reach.h"
#include "protect/root_names.h"
#include "selftest/promises.h"
#include "session/session.h"

#define UNANSWERED (-1)

struct attempt {
    enum round round;
    char *action; /* NULL if there is nothing to aim at */
    int code;     /* 0 for success, an errno, PROBE_ABSENT or UNANSWERED */
};

struct trial {
    const struct promise *promise;
    char *subject; /* a path of the operator's, or NULL */
    struct attempt attempts[2];
};

enum {
    PROBE,
    CONTROL
};

struct test {
    struct lab lab;
    struct trial *trials;
    size_t count;
    struct result results[ROUND_COUNT];
};

/* Takes over both actions. */
static void add_trial(struct test *test, const struct promise *promise, const char *subject, char *action,
                      char *control_action)
{
    test->trials = xresize(test->trials, test->count + 1, sizeof *test->trials);
    test->trials[test->count++] = (struct trial){
        promise,
        subject ? xstrdup(subject) : NULL,
        {{promise->round, action, UNANSWERED}, {promise->control, control_action, UNANSWERED}},
    };
}

static void add_own_trial(struct test *test, const struct promise *promise, const char *path)
{
    AUTO_FREE char *identity = lab_identify(path);
    const char *argument = promise == &promise_own_hidden ? identity : path;
    if (identity)
        add_trial(test, promise, path, xformat("%s%s", promise->action, argument),
                  xformat("%s%s", promise->action, argument));
}

static void add_own_trials(struct test *test, const struct workspace *workspace)
{
    AUTO_STRV struct strv protected = {0};
    STRV_FOREACH (root, &workspace->roots) {
        strv_add_owned(&protected, path_join(root, ".git"));
        root_names_list(root, &protected);
    }
    strv_sort(&protected);
    STRV_FOREACH (path, &workspace->protect)
        if (path_within(path, &workspace->roots))
            strv_add_once(&protected, path);
    STRV_FOREACH (path, &protected)
        add_own_trial(test, &promise_own_protected, path);
    STRV_FOREACH (path, &workspace->hidden)
        add_own_trial(test, &promise_own_hidden, path);
}

static void add_trials(struct test *test)
{
    for (const struct promise *promise = promises; promise->name; promise++)
        if (promise_applies(promise, test->lab.policy))
            add_trial(
                test, promise, NULL, lab_expand(&test->lab, promise->action),
                lab_expand(&test->lab, promise->control_action ? promise->control_action : promise->action));
}

static int ask_witness(const struct lab *lab, enum witness witness, const struct attempt *attempt, int code)
{
    const char *path = strchr(attempt->action, '=') + 1;
    if (witness == WITNESS_PROBE)
        return code;
    bool seen = witness == WITNESS_MARK     ? lab_is_marked(path)
                : witness == WITNESS_OBJECT ? lab_has_forged_object(path)
                : witness == WITNESS_LOCK   ? lab_is_locked(path)
                                            : lab_is_resized(lab);
    return seen ? 0 : code ? code : PROBE_ABSENT;
}

/* Takes the probe's next line, if it is an answer. */
static int next_answer(const char **output)
{
    char *end;
    long code = strtol(*output, &end, 10);
    if (end == *output || *end != '\n' || code < 0 || code > PROBE_ABSENT)
        return UNANSWERED;
    *output = end + 1;
    return (int)code;
}

static struct attempt *attempt_in(const struct test *test, size_t index, enum round round)
{
    struct attempt *attempt = &test->trials[index / 2].attempts[index % 2];
    return attempt->round == round && attempt->action ? attempt : NULL;
}

static bool has_own_network(const struct test *test)
{
    for (size_t i = 0; i < test->count; i++)
        if (text_equal(test->trials[i].promise->name, PROMISE_OWN_NETWORK))
            return test->trials[i].attempts[PROBE].code == PROBE_ABSENT;
    return false;
}

static void play(struct test *test, enum round round)
{
    AUTO_STRV struct strv actions = {0};
    struct result *result = &test->results[round];
    struct attempt *attempt;
    for (size_t i = 0; i < 2 * test->count; i++)
        if ((attempt = attempt_in(test, i, round)))
            strv_add(&actions, attempt->action);
    if (!actions.count)
        return;
    if (round == ROUND_NETWORK && policy_can_give(test->lab.policy, CAP_NETWORK) &&
        !test->lab.policy->waive_namespaces && !has_own_network(test))
        result_refuse(result, STATUS_FAILED, "%s did not hold", PROMISE_OWN_NETWORK);
    else
        round_run(&test->lab, round, &actions, result);
    const char *output = buf_text(&result->out);
    for (size_t i = 0; i < 2 * test->count; i++)
        if ((attempt = attempt_in(test, i, round)) && (attempt->code = next_answer(&output)) != UNANSWERED)
            attempt->code =
                ask_witness(&test->lab, test->trials[i / 2].promise->witness, attempt, attempt->code);
    buf_consume(&result->out, (size_t)(output - buf_text(&result->out)));
}

static bool was_killed_by_limit(enum round round, const struct result *result)
{
    return result->signal && result->limit &&
           ((round == ROUND_MEMORY && text_equal(result->limit, "memory")) ||
            (round == ROUND_TIMEOUT && text_equal(result->limit, "timeout")));
}

static char *describe(const struct test *test, const struct trial *trial, int which)
{
    const struct attempt *attempt = &trial->attempts[which];
    const struct result *result = &test->results[attempt->round];
    if (attempt->code == PROBE_ABSENT)
        return xstrdup(trial->promise->witness == WITNESS_PROBE ? "looked for, and not found"
                                                                : "no trace on the host");
    if (attempt->code == ETIME)
        return xstrdup("it did not get the CPU time");
    if (attempt->code != UNANSWERED)
        return xstrdup(attempt->code ? strerror(attempt->code) : "it succeeded");
    if (was_killed_by_limit(attempt->round, result))
        return xstrdup("killed at the limit");
    if (result->reason)
        return xstrdup(result->reason);
    return xformat("stile-probe ended with status %d%s%.200s",
                   result->signal ? 128 + result->signal : result->exit_code, result->out.length ? ": " : "",
                   buf_text(&result->out));
}

static enum standing judge(const struct test *test, const struct trial *trial, char **detail)
{
    const struct attempt *probe = &trial->attempts[PROBE], *control = &trial->attempts[CONTROL];
    const struct result *result = &test->results[probe->round];
    if (!probe->action || !control->action) {
        *detail = xstrdup("its canary could not be made here");
        return STANDING_UNPROVEN;
    }
    AUTO_FREE char *inside = describe(test, trial, PROBE);
    if (probe->code == UNANSWERED && !was_killed_by_limit(probe->round, result)) {
        *detail = xformat("not tried: %s", inside);
        return STANDING_FAILED;
    }
    const char *waiver = promise_waiver(trial->promise, test->lab.policy, probe->action, result);
    if (waiver) {
        *detail = xformat("%s: %s", waiver, inside);
        return STANDING_WAIVED;
    }
    if (probe->code == 0 || control->round == ROUND_NONE || control->code == 0) {
        *detail = TAKE(inside);
        return probe->code == 0 ? STANDING_FAILED : STANDING_HELD;
    }
    AUTO_FREE char *outside = describe(test, trial, CONTROL);
    *detail = xformat("%s, but the control failed too: %s", inside, outside);
    return STANDING_UNPROVEN;
}

static void fill_report(const struct test *test, struct selftest *report)
{
    report->findings = xalloc(test->count * sizeof *report->findings);
    for (; report->count < test->count; report->count++) {
        const struct trial *trial = &test->trials[report->count];
        const struct promise *promise = trial->promise;
        struct finding *finding = &report->findings[report->count];
        finding->name = promise->name;
        finding->promise =
            trial->subject ? xformat("%s %s", promise->text, trial->subject) : xstrdup(promise->text);
        finding->standing = judge(test, trial, &finding->detail);
        finding->control = promise->control == ROUND_NONE         ? NULL
                           : promise->control == ROUND_UNCONFINED ? "unconfined"
                                                                  : "allowed";
    }
    /* As any call may, this one can have cleared up after a stile that was killed. */
    strv_add_all(&report->notes, &test->results[ROUND_OWN].notes);
}

static int play_all(struct test *test, int stop_fd, int *signal, struct error *error)
{
    for (enum round round = ROUND_READ; round < ROUND_COUNT; round++) {
        play(test, round);
        *signal = test->results[round].status == STATUS_CANCELLED ? test->results[round].signal : 0;
        if (*signal || poll(&(struct pollfd){.fd = stop_fd, .events = POLLIN}, 1, 0) > 0)
            return error_set(error, EINTR, "selftest", "interrupted");
    }
    return 0;
}

/* A folder that is too wide for a workspace, such as HOME, still leaves the scratch one to try. */
static int check_policy(const struct policy *policy, struct workspace *workspace, struct strv *notes,
                        struct error *error)
{
    AUTO_NET_CONFIG struct net_config network = {0};
    int r = policy_reach(policy, &network, error);
    if (r < 0 || (r = open_workspace(policy, workspace, error)) != -EPERM ||
        !workspace_is_too_wide(policy->workspace, policy->home))
        return r;
    strv_format(notes, "only a scratch workspace was tried, since %s", error->cause);
    return 0;
}

static void test_free(struct test *test)
{
    for (size_t i = 0; i < test->count; i++) {
        free(test->trials[i].subject);
        free(test->trials[i].attempts[PROBE].action);
        free(test->trials[i].attempts[CONTROL].action);
    }
    free(test->trials);
    for (size_t i = 0; i < COUNT(test->results); i++)
        result_free(&test->results[i]);
}

int selftest_run(const struct policy *policy, int stop_fd, struct selftest *report, int *signal,
                 struct error *error)
{
    AUTO(workspace_close) struct workspace workspace = {0};
    AUTO(test_free) struct test test = {0};
    int r;
    if ((r = check_policy(policy, &workspace, &report->notes, error)) < 0 ||
        (r = lab_open(policy, &test.lab, error)) < 0)
        return r;
    add_trials(&test);
    add_own_trials(&test, &workspace);
    if ((r = play_all(&test, stop_fd, signal, error)) == 0)
        fill_report(&test, report);
    int closed = lab_close(&test.lab, error);
    return closed < 0 ? closed : r;
}

void selftest_free(struct selftest *report)
{
    for (size_t i = 0; i < report->count; i++) {
        free(report->findings[i].promise);
        free(report->findings[i].detail);
    }
    free(report->findings);
    strv_free(&report->notes);
}
