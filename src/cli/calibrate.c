/* `stile calibrate`: runs a workload in the real sandbox, and turns what it used into limits. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/size.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/front.h"
#include "cli/options.h"
#include "credentials/sources.h"
#include "policy/reach.h"

#define RUNS_DEFAULT 3
#define RUNS_MAX 100
#define TIMEOUT_MAX 31536000
/* Peaks differ between runs and grow with the project, so a suggestion is twice the largest, rounded up. */
#define HEADROOM 2
#define MEMORY_STEP (64 * MIB)
#define TASKS_STEP 64
#define FAILURE_TAIL 2000

static const char help[] =
    "usage: stile calibrate [POLICY] [--runs N] [--timeout SECONDS] [--json] ([--] COMMAND [ARG...] | -c "
    "SCRIPT)\n"
    "\n"
    "Runs a workload several times in the sandbox, and prints what it used and limits to paste into a "
    "policy.\n"
    "A build needs --auto, and should clean up first so that each run does the same work.\n"
    "\n"
    "  -c SCRIPT           run this with bash\n"
    "  --runs N            how many times (default 3)\n"
    "  --timeout SECONDS   for each run\n"
    "  --json              print one object instead of a table\n";

/* The largest of each figure so far; -1 if no run gave it. */
struct peaks {
    int64_t memory, tasks;
};

struct calibration {
    struct run_request request;
    long runs;
    bool json;
    json_t *rows;
    struct peaks peaks;
};

static json_t *json_known(int64_t value, int64_t unit)
{
    return value < 0 ? json_null() : json_integer(value / unit);
}

static void record_run(struct calibration *calibration, const struct result *result)
{
    calibration->peaks.memory = MAX(calibration->peaks.memory, result->peak_memory);
    calibration->peaks.tasks = MAX(calibration->peaks.tasks, result->peak_tasks);
    json_array_append_new(calibration->rows,
                          json_pack("{so so so so so}", "wall_ms", json_known(result->wall, MILLISECOND),
                                    "cpu_ms", json_known(result->cpu, MILLISECOND), "peak_memory_bytes",
                                    json_known(result->peak_memory, 1), "peak_tasks",
                                    json_known(result->peak_tasks, 1), "throttled_ms",
                                    json_known(result->throttled, MILLISECOND)));
}

static void print_run(size_t number, const struct result *result)
{
    char tasks[24] = "-", throttled[24] = "-";
    if (result->peak_tasks >= 0)
        snprintf(tasks, sizeof tasks, "%" PRId64, result->peak_tasks);
    if (result->throttled >= 0)
        snprintf(throttled, sizeof throttled, "%.2f s", (double)result->throttled / SECOND);
    if (number == 1)
        printf("run %10s %10s %12s %11s %10s\n", "wall", "CPU", "peak memory", "peak tasks", "throttled");
    printf("%3zu %8.2f s %8.2f s %12s %11s %10s\n", number, (double)result->wall / SECOND,
           (double)result->cpu / SECOND,
           result->peak_memory < 0 ? "-" : size_format((uint64_t)result->peak_memory).text, tasks, throttled);
    fflush(stdout);
}

static void show_tail(const struct buf *output)
{
    size_t start =
        output->length > FAILURE_TAIL ? utf8_boundary(output->data, output->length - FAILURE_TAIL) : 0;
    AUTO_STRV struct strv lines = {0};
    strv_split(&lines, buf_text(output) + start, '\n');
    STRV_FOREACH (line, &lines) {
        AUTO_FREE char *visible = text_visible(line);
        fprintf(stderr, "  %s\n", visible);
    }
}

/* A run that stopped early, or was held back by a limit, understates what the workload needs. */
static int judge_run(size_t number, const struct result *result)
{
    STRV_FOREACH (note, &result->notes)
        complain("%s", note);
    if (!result->ran)
        return complain("%s", result->reason ? result->reason : "the command did not run");
    if (result->status == STATUS_OK && result->exit_code == 0 && !result->limit)
        return 0;
    show_tail(result->err.length ? &result->err : &result->out);
    if (result->limit)
        complain("run %zu met the %s limit, so no limits are suggested", number, result->limit);
    else if (result->status != STATUS_OK)
        complain("run %zu did not finish: %s", number,
                 result->reason ? result->reason : status_name(result->status));
    else
        complain("run %zu ended with status %d, so no limits are suggested", number,
                 result->signal ? 128 + result->signal : result->exit_code);
    return result->status == STATUS_CANCELLED && result->signal ? 128 + result->signal : 1;
}

/* Each run is a session of its own, as `stile run` would be. */
static int measure(struct calibration *calibration, const struct policy *policy, const struct caller *caller)
{
    struct error error = {0};
    struct session *session = NULL;
    if (front_open(policy, SESSION_RUN, &session, &error) < 0)
        return complain_error(&error);
    AUTO(result_free) struct result result = {0};
    session_run(session, &calibration->request, caller, &result);
    session_close(session);
    size_t number = json_array_size(calibration->rows) + 1;
    if (result.ran) {
        record_run(calibration, &result);
        if (!calibration->json)
            print_run(number, &result);
    }
    return judge_run(number, &result);
}

static json_t *suggest(const struct peaks *peaks)
{
    json_t *policy = json_pack("{si}", "version", 1);
    if (peaks->memory >= 0)
        json_object_set_new(
            policy, "memory",
            json_sprintf("%lluM", roundup(MAX(peaks->memory, 1) * HEADROOM, MEMORY_STEP) / MIB));
    if (peaks->tasks >= 0)
        json_object_set_new(policy, "tasks",
                            json_integer(roundup(MAX(peaks->tasks, 1) * HEADROOM, TASKS_STEP)));
    return policy;
}

static int conclude(const struct calibration *calibration)
{
    if (calibration->peaks.memory < 0 && calibration->peaks.tasks < 0)
        return complain(
            "no peak was measured: that takes a memory or task limit that is on, and on cgroup v2 "
            "Linux 5.19 or later");
    AUTO_JSON json_t *policy = suggest(&calibration->peaks);
    if (calibration->json) {
        AUTO_JSON json_t *report = json_pack("{sO sO}", "runs", calibration->rows, "policy", policy);
        return print_json(report);
    }
    printf("\nA policy with twice the largest peaks:\n");
    return print_json(policy);
}

static int calibrate(struct calibration *calibration, const struct policy *policy)
{
    if (policy->waive_cgroup)
        return complain("calibrate reads a cgroup's counters, so it cannot run with --waive cgroup");
    /* Only the first run would get the input. */
    AUTO_CLOSE int nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);
    if (nothing < 0 || dup2(nothing, STDIN_FILENO) < 0)
        return complain("cannot open /dev/null: %s", strerror(errno));
    AUTO(terminal_caller_close) struct caller caller;
    terminal_caller_open(&caller);
    int status = 0;
    for (long i = 0; i < calibration->runs && status == 0; i++)
        status = measure(calibration, policy, &caller);
    return status ? status : conclude(calibration);
}

static bool parse_count(const char *text, long most, long *count)
{
    char *end;
    *count = strtol(text, &end, 10);
    return end != text && !*end && *count >= 1 && *count <= most;
}

static bool has_secret_variable(const struct policy *policy)
{
    AUTO_JSON json_t *document = policy_credentials(policy, true);
    AUTO_BROKER_CONFIG struct broker_config config = {0};
    struct error error;
    for (size_t i = broker_config_read(document, &config, &error) < 0 ? 0 : config.secret_count; i > 0; i--)
        if (source_is_variable(&config.secrets[i - 1]))
            return true;
    return false;
}

int command_calibrate(int argc, char **argv)
{
    AUTO_JSON json_t *rows = json_array();
    struct calibration calibration = {
        .request.streams = RUN_CAPTURE, .runs = RUNS_DEFAULT, .rows = rows, .peaks = {-1, -1}};
    const char *runs = NULL, *timeout = NULL;
    const struct own_option own[] = {{"--json", .set = &calibration.json},
                                     {"--runs", .value = &runs},
                                     {"--timeout", .value = &timeout},
                                     {"-c", .value = &calibration.request.script},
                                     {0}};
    AUTO(policy_free) struct policy policy = {0};
    AUTO_STRV struct strv command = {0};
    int status = options_parse(&(struct options){.help = help, .own = own}, argc, argv, &policy, &command);
    if (status != OPTIONS_CONTINUE)
        return status;
    long seconds = 0;
    if (runs && !parse_count(runs, RUNS_MAX, &calibration.runs))
        return complain("--runs takes a number from 1 to %d, not \"%s\"", RUNS_MAX, runs);
    if (timeout && !parse_count(timeout, TIMEOUT_MAX, &seconds))
        return complain("--timeout takes a whole number of seconds, not \"%s\"", timeout);
    if (!command.count == !calibration.request.script)
        return complain("calibrate takes either a command or -c SCRIPT");
    if (calibration.runs > 1 && has_secret_variable(&policy))
        return complain(
            "each run is a session, and a secret's variable is wiped by the first. Give --runs 1, or "
            "--revoke secrets, or take the secret from a file or a command");
    calibration.request.argv = command.items;
    calibration.request.timeout = seconds * SECOND;
    return calibrate(&calibration, &policy);
}
