#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/path.h"
#include "base/text.h"
#include "tools/builtin.h"
#include "tools/files/place.h"
#include "tools/state.h"
#include "tools/terminal/startup.h"

#define DEFAULT_SECONDS 180
/* Of each stream: both together stay under what MCP clients pass on to a model. */
#define OUTPUT_BYTES (16 * KIB)
/* The kernel's limit on one argument. */
#define SCRIPT_MAX (128 * KIB - 1)

/* On top of what every unattended command gets. */
static const char *const unattended[] = {"MANPAGER=cat", "VISUAL=false", "TERM=dumb"};

/* The value that the operator passes for this variable, or NULL. */
static const char *passed_value(const struct policy *policy, const char *name)
{
    const char *value = NULL;
    STRV_FOREACH (entry, &policy->env) {
        const char *rest = text_after(entry, name);
        if (rest && (*rest == '=' || !*rest))
            value = *rest ? rest + 1 : getenv(name);
    }
    return value;
}

static void add_environment(const struct tool_call *call, struct strv *environment)
{
    for (size_t i = 0; i < COUNT(unattended); i++) {
        AUTO_FREE char *name = xstrndup(unattended[i], strcspn(unattended[i], "="));
        if (!passed_value(call->policy, name))
            strv_add(environment, unattended[i]);
    }
    /* Without this, a server's first line of output could stay in its buffer and never be seen. */
    if (argument_boolean(call, "background") && !passed_value(call->policy, "PYTHONUNBUFFERED"))
        strv_add(environment, "PYTHONUNBUFFERED=1");
}

static const char *workdir_argument(const struct tool_call *call)
{
    const char *workdir = argument_string(call, "workdir");
    return workdir && workdir[0] ? workdir : NULL;
}

/* A command must never run in another folder than the one that it was meant for. */
static bool check_directory(struct tool_call *call)
{
    bool entered;
    if (place_check_folder(call, call->intent->directory, &entered))
        return true;
    if (!workdir_argument(call) && entered) {
        directory_set(&call->state->directory, call->workspace->path);
        strv_add(&call->result->notes,
                 "the command did not run, because its working directory is out of reach; "
                 "the next one starts in the workspace");
    }
    return false;
}

static void remember_directory(struct tool_call *call, const struct tracker *tracker, int exchange)
{
    AUTO_FREE char *said = tracker_end(tracker, exchange);
    AUTO_FREE char *last = said ? workspace_from_alias(call->workspace, said) : NULL;
    if (!last || text_equal(last, call->intent->directory))
        return;
    AUTO_FREE char *shown = text_visible(last);
    directory_set(&call->state->directory, last);
    strv_format(&call->result->notes, "the working directory is now %s", shown);
}

static struct exports find_exports(const struct tool_call *call)
{
    AUTO_STRV struct strv kept = {0};
    variables_list(&call->state->variables, &kept);
    return exports_find(argument_string(call, "command"), &kept);
}

static void run_in_foreground(struct tool_call *call, struct command command, const struct capture *model,
                              struct strv *environment)
{
    struct result *result = call->result;
    struct tracker tracker = {""};
    struct error error = {0};
    struct startup_request startup = {call->intent->summary, workdir_argument(call) ? NULL : &tracker,
                                      find_exports(call), passed_value(call->policy, "BASH_ENV")};
    /* In POSIX mode bash reads no startup file. */
    bool follow = !call->one_shot && !passed_value(call->policy, "POSIXLY_CORRECT");
    AUTO_CLOSE int input = follow ? startup_open(&startup, environment) : -ENOENT;
    int failure = input < 0 && input != -ENOENT
                      ? error_from(&error, input, "follow the shell", "cannot make its startup file")
                      : 0;
    AUTO_CAPTURE struct capture out = *model;
    AUTO_CAPTURE struct capture err = *model;
    command.input = input < 0 ? -1 : input;
    command.out = capture_sink(&out);
    command.err = capture_sink(&err);
    struct process *process;
    int64_t timeout = (int64_t)(argument_number(call, "timeout", DEFAULT_SECONDS) * SECOND);
    if (failure || call->host->start(call,
                                     &(struct process_request){.command = command,
                                                               .explain = argument_boolean(call, "explain"),
                                                               .timeout = timeout},
                                     &process, &error) < 0) {
        result_fail(result, STATUS_FAILED, &error);
        return;
    }
    /* Without the folder, long output gets no overflow file, and the result has a note that says so. */
    int exchange = call->one_shot ? -1 : call->host->exchange(call, &error);
    overflow_files_attach(&call->state->overflow_files, exchange);
    call->host->wait(process, timeout, call->cancel_fd, NULL, result);
    capture_fill_result(&out, &err, result);
    remember_directory(call, &tracker, exchange);
    AUTO_BUF struct buf report = {0};
    if (input >= 0 && startup.exports.any && !startup_read_report(input, &report))
        strv_add(&result->notes, "its variables changed too often to be kept for the next call");
    else if (report.length)
        variables_take(call, &report);
}

static void run_in_background(struct tool_call *call, struct command command, const struct capture *model)
{
    struct error error = {0};
    int64_t id =
        jobs_start(call, command, model, (int64_t)(argument_number(call, "timeout", 0) * SECOND), &error);
    if (id < 0) {
        result_fail(call->result, STATUS_FAILED, &error);
        return;
    }
    call->result->status = STATUS_OK;
    buf_format(&call->result->text,
               "Started job %" PRId64 ". The job tool reads its output, writes to it and stops it.", id);
    result_set(call->result, "job_id", json_integer(id));
}

static void run(struct tool_call *call)
{
    if (!check_directory(call))
        return;
    AUTO_STRV struct strv environment = {0};
    add_environment(call, &environment);
    variables_give(call, &environment);
    char *argv[] = {"bash", "-c", "--", call->intent->summary, NULL};
    struct command command = {
        .argv = argv, .directory = call->intent->directory, .environment = &environment};
    struct capture model = {.limit = OUTPUT_BYTES, .clean = true};
    if (!call->one_shot)
        model.overflow_file = overflow_files_offer(&call->state->overflow_files);
    if (argument_boolean(call, "background"))
        run_in_background(call, command, &model);
    else
        run_in_foreground(call, command, &model, &environment);
}

static int describe(const struct tool_call *call, struct tool_intent *intent, struct error *error)
{
    if (call->one_shot && argument_boolean(call, "background"))
        return error_set(error, EINVAL, "terminal",
                         "a background job needs a session, and this one ends with the "
                         "call; use `stile mcp` or the library");
    if (argument_boolean(call, "pty") && !argument_boolean(call, "background"))
        return error_set(error, EINVAL, "terminal", "only a job can have a pty: set background too");
    int r = tool_intend_capabilities(call, intent, error);
    if (r < 0)
        return r;
    AUTO_FREE char *workdir = workdir_argument(call) ? tool_path(call, workdir_argument(call)) : NULL;
    intent->directory = workdir ? path_clean("/", workdir) : directory_get(&call->state->directory);
    intent->summary = xstrdup(argument_string(call, "command"));
    intent->command = true;
    intent->request.script = intent->summary;
    intent->request.script_length = strlen(intent->summary);
    intent->request.directory = intent->directory;
    intent->request.sets_variables = !call->one_shot && find_exports(call).outright;
    return 0;
}

static const struct parameter parameters[] = {
    {"command", PARAMETER_STRING, "A bash script.", .required = true, .minimum = 1, .maximum = SCRIPT_MAX},
    {"workdir", PARAMETER_STRING, "The folder for this call alone.", .maximum = 4095},
    {"timeout", PARAMETER_NUMBER, "Seconds until it is killed. Default: 180, and none for a job.",
     .minimum = 0.001, .maximum = 600},
    {"background", PARAMETER_BOOLEAN, "Start it as a job that outlives this call."},
    {"pty", PARAMETER_BOOLEAN, "Give the job a terminal, for a REPL or a debugger."},
    {"explain", PARAMETER_BOOLEAN,
     "List every path and host that it was refused, and what would allow them."},
    {"capabilities", PARAMETER_STRINGS,
     "Access to ask for beyond what the text shows: workspace:write, git:write (for a script that rebases), "
     "network, host:read."},
    {0},
};

const struct tool terminal_tool = {
    .name = "terminal",
    .title = "Run a command",
    .description =
        "Runs a bash script in a sandbox, without input, and gives its output and exit code. The working "
        "directory and exported variables carry over to the next call, and so does an activated environment. "
        "Every process ends with the call, so start a server with background set, not with &; later calls "
        "reach it on localhost. If the sandbox refused something, a note says what would allow it.",
    .parameters = parameters,
    .destructive = true,
    .open_world = true,
    .describe = describe,
    .run = run,
};
