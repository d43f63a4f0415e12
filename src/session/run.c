/* `stile run`: one command, on the caller's own streams and under the caller's signals. */
#include "session/run.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/text.h"
#include "session/client_path.h"
#include "session/console.h"
#include "session/git_variables.h"
#include "session/process.h"
#include "session/state.h"
#include "session/steps.h"
#include "tools/state.h"
#include "tools/terminal/capture.h"
#include "view/editors.h"
#include "view/search.h"
#include "workspace/environment.h"
#include "workspace/spelling.h"

/* Of each stream, under --json. */
#define CAPTURE_LIMIT (128 * KIB)
/* How long a command may take to act on a signal that was passed to it. */
#define SIGNAL_GRACE (3 * SECOND)

struct order {
    const struct run_request *request;
    const struct run_peer *peer; /* NULL if the caller is this process */
};

/* A command on its way, and what connects it to its caller: the console, or a peer's wiring. */
struct attended {
    struct process *process;
    struct console console;
    struct run_wiring wiring;
    struct watch peer_signals;
    int received; /* the first signal that asked for an end */
};

static bool is_overdue(const struct process *process)
{
    return process->supervision.deadline && clock_now() >= process->supervision.deadline;
}

static bool asks_for_end(int number)
{
    return number == SIGINT || number == SIGTERM || number == SIGHUP || number == SIGQUIT;
}

static void pass_signal(void *context, int number)
{
    struct attended *attended = context;
    struct supervision *supervision = &attended->process->supervision;
    if (number == SIGCONT && is_overdue(attended->process))
        return;
    sandbox_signal(attended->process->instance->sandbox, number);
    if (attended->received || !asks_for_end(number))
        return;
    attended->received = number;
    int64_t deadline = clock_now() + SIGNAL_GRACE;
    if (!supervision->deadline || deadline < supervision->deadline)
        supervision->deadline = deadline;
}

static void pass_own_signal(void *context, int number)
{
    struct attended *attended = context;
    pass_signal(attended, number);
    /* This process stops next. The user's shell is to find the command's commits, and none of git's locks. */
    if (number == SIGSTOP)
        executor_flush_git(attended->process->session->executor);
}

static bool must_wake(void *context)
{
    const struct process *process = ((struct attended *)context)->process;
    struct protection *protection = process->instance->protection;
    return is_overdue(process) || (protection && protection_is_urgent(protection));
}

static void command_stopped(void *context, int number)
{
    struct attended *attended = context;
    /* It was asked to end, and is killed shortly. */
    if (attended->received)
        return;
    if (attended->console.streams)
        console_command_stopped(&attended->console, number);
    else
        send(attended->wiring.signals, &(unsigned char){(unsigned char)number}, 1,
             MSG_NOSIGNAL | MSG_DONTWAIT);
}

static bool peer_signal_ready(struct watch *watch, short events)
{
    (void)events;
    unsigned char number;
    if (TEMP_FAILURE_RETRY(read(watch->fd, &number, 1)) != 1)
        watch->fd = -1;
    else if (sigabbrev_np(number))
        pass_signal(watch->context, number);
    return true;
}

/* A command that acted on the signal keeps its own status. One that had to be killed ends as the signal
 * asked. */
static void report_signal(int number, struct result *result)
{
    bool forced = result->status == STATUS_TIMEOUT;
    if (!number || !(forced || (result->status == STATUS_OK && result->signal == number)))
        return;
    result_refuse(result, STATUS_CANCELLED, "stile got SIG%s%s", sigabbrev_np(number),
                  forced ? ", and killed the command when it did not end" : "");
    result->signal = number;
    result->limit = forced ? NULL : result->limit;
}

static int connect_streams(struct call *call, const struct order *order, struct attended *attended,
                           struct error *error)
{
    struct session *session = call->session;
    struct streams_request request = {
        .root = sandbox_root(attended->process->instance->sandbox).fd,
        .outputs = order->request->streams == RUN_STREAM,
        .uid = session->workspace.uid,
        .gid = session->workspace.gid,
        .pause = &session->terminal,
        .keys = order->request->keys,
    };
    if (order->peer)
        return order->peer->connect(order->peer->context, &request, &attended->wiring, error);
    int r = streams_open(&request, &attended->console.streams, error);
    if (r < 0)
        return r;
    memcpy(attended->wiring.inside, streams_inside(attended->console.streams),
           sizeof attended->wiring.inside);
    attended->wiring.terminal = streams_terminal(attended->console.streams);
    return 0;
}

static void watch_caller(const struct order *order, struct attended *attended)
{
    if (attended->wiring.terminal >= 0) {
        attended->process->supervision.stopped = command_stopped;
        attended->process->supervision.context = attended;
    }
    if (order->peer) {
        attended->peer_signals =
            (struct watch){attended->wiring.signals, POLLIN, peer_signal_ready, attended};
        process_watch(attended->process, &attended->peer_signals);
        return;
    }
    process_watch(attended->process, &attended->console.watch);
    for (struct watch **watch = console_start(&attended->console); *watch; watch++)
        process_watch(attended->process, *watch);
}

static int supervise(struct call *call, const struct order *order, struct process_request *start,
                     struct attended *attended, struct error *error)
{
    const struct run_request *request = order->request;
    struct run_wiring *wiring = &attended->wiring;
    int r = process_open(call, start, &attended->process, error);
    if (r < 0)
        return r;
    if ((r = connect_streams(call, order, attended, error)) < 0) {
        process_abandon(attended->process);
        return r;
    }
    start->command.input = wiring->inside[0];
    r = process_launch(attended->process, &start->command,
                       request->streams == RUN_STREAM ? wiring->inside + 1 : NULL, wiring->terminal, error);
    for (size_t i = 0; order->peer && i < COUNT(wiring->inside); i++)
        fd_close(&wiring->inside[i]);
    if (r < 0)
        return r;
    watch_caller(order, attended);
    if (request->agent) {
        steps_attach(request->agent->steps, attended->process);
        process_watch(attended->process, request->agent->watch);
    }
    process_wait(attended->process, request->timeout, call->caller->cancel_fd, call->tool.result);
    if (request->agent)
        steps_attach(request->agent->steps, NULL);
    report_signal(attended->received, call->tool.result);
    return 0;
}

/* A sandbox is built before its caller is known, so a shell sets a umask that is not the session's. */
static void build_arguments(const struct order *order, struct strv *argv)
{
    const struct run_request *request = order->request;
    char *shell[] = {"bash", "-c", "--", (char *)request->script, NULL};
    if (order->peer && order->peer->umask >= 0) {
        strv_split(argv, "bash --posix -c", ' ');
        strv_format(argv, "umask %o; exec -- \"$@\"", (unsigned)order->peer->umask);
        strv_add(argv, "stile");
    }
    for (char *const *word = request->script ? shell : request->argv; *word; word++)
        strv_add(argv, *word);
}

/* What the caller adds to the session's variables and view. */
static void add_callers(struct call *call, const struct order *order, struct strv *environment)
{
    const struct agent_run *agent = order->request->agent;
    struct session *session = call->session;
    if (agent) {
        strv_add_all(environment, agent->environment);
        view_add_all(&call->extra_view, agent->view);
        return;
    }
    const char *directory = call->intent.directory ?: session->workspace.path;
    AUTO_STRV struct strv own = {0};
    if (order->peer) {
        strv_add_all(environment, order->peer->environment);
        client_path_merge(call, order->request->script ? "" : order->request->argv[0], environment);
        environment_drop_outside(&session->workspace, directory, environment);
        environment_adapt_tar(&session->workspace, environment);
        client_path_check_others(call, environment);
        call_explain_outputs(call, order->peer->environment->items, environment);
        AUTO_FREE char *spelled =
            spelling_apply(&session->workspace, call->intent.request.spelling, directory);
        if (!session->workspace.alias)
            environment_put(environment, "PWD", spelled);
    } else {
        call_explain_outputs(call, environ, executor_environment(session->executor));
        git_variables_list(&own);
        if (order->request->streams == RUN_STREAM)
            editors_list(&own);
    }
    STRV_FOREACH (assignment, &own) {
        AUTO_FREE char *name = xstrndup(assignment, strcspn(assignment, "="));
        if (!session_variable(session, name))
            strv_add(environment, assignment);
    }
    git_variables_show(&session->workspace, directory, &call->extra_view, environment,
                       &call->tool.result->notes);
}

static void run(struct call *call, const void *context)
{
    const struct order *order = context;
    const struct agent_run *agent = order->request->agent;
    struct result *result = call->tool.result;
    AUTO_CAPTURE struct capture out = {.limit = CAPTURE_LIMIT, .clean = true};
    AUTO_CAPTURE struct capture err = {.limit = CAPTURE_LIMIT, .clean = true};
    AUTO_STRV struct strv argv = {0}, environment = {0};
    build_arguments(order, &argv);
    add_callers(call, order, &environment);
    struct process_request start = {.command = {.argv = argv.items,
                                                .directory = call->intent.directory,
                                                .environment = &environment,
                                                .out = capture_sink(&out),
                                                .err = capture_sink(&err)},
                                    .explain = order->request->explain};
    struct attended attended = {
        .console = {.pass = pass_own_signal, .is_needed = must_wake, .context = &attended},
        .wiring.signals = -1};
    struct error error;
    /* Before signals are caught, so that one can still end a wait for the checkpoint. */
    if (call_checkpoint(call, agent != NULL, order->request->timeout, &error) < 0 ||
        (!order->peer && console_catch_signals(&attended.console, &error) < 0) ||
        supervise(call, order, &start, &attended, &error) < 0)
        result_fail(result, STATUS_FAILED, &error);
    else if (order->request->streams == RUN_CAPTURE)
        capture_fill_result(&out, &err, result);
    console_close(&attended.console, result);
    fd_close(&attended.wiring.signals);
}

/* Its arguments are a prompt, which says nothing of what it will do. So it is judged as an unknown program
 * that asks for all that the policy gives. */
static void describe_agent(struct call *call, const struct agent_run *agent)
{
    static char *const unknown[] = {"/agent", NULL};
    call->intent.request.argv = unknown;
    for (unsigned capability = CAP_WORKSPACE_WRITE; capability <= CAP_GIT_WRITE; capability <<= 1)
        call->intent.request.capabilities |=
            policy_can_give(call->session->policy, capability) ? capability : 0;
    call->name = "agent";
    free(call->intent.summary);
    call->intent.summary = xstrdup(agent->name);
}

/* A client may have come by other symlinks than the session did. Returns its spelling, to be freed. */
static char *show_way(struct call *call, const char *written)
{
    const struct workspace *workspace = &call->session->workspace;
    AUTO_STRV struct strv links = {0}, missing = {0};
    char *spelling = spelling_find(workspace, written, &links);
    STRV_FOREACH (link, &links)
        if (!strv_has(&workspace->way, link))
            strv_add(&missing, link);
    view_add_links(&missing, &call->extra_view);
    return spelling;
}

void session_run_for(struct session *session, const struct run_request *request, const struct run_peer *peer,
                     const struct caller *caller, struct result *result)
{
    const char *directory = peer ? peer->directory : session->workspace.path;
    struct call call;
    struct buf summary = {0};
    json_t *words = json_array();
    call_init(&call, session, "run", caller, result);
    for (char *const *word = request->argv; word && *word; word++) {
        buf_add_text(&summary, word == request->argv ? "" : " ");
        text_add_quoted(&summary, *word);
        json_array_append_new(words, json_text(*word));
    }
    if (request->script)
        buf_add_text(&summary, request->script);
    AUTO_FREE char *spelling = peer ? show_way(&call, peer->written) : NULL;
    call.intent = (struct tool_intent){
        .request = {.spelling = spelling,
                    .script = request->script,
                    .script_length = request->script ? strlen(request->script) : 0,
                    .argv = request->argv,
                    .directory = directory},
        .directory = xstrdup(directory),
        .summary = buf_take(&summary),
        .details = request->script ? json_pack("{so}", "script", json_text(request->script))
                                   : json_pack("{sO}", "argv", words),
        .command = true,
    };
    json_decref(words);
    if (request->agent)
        describe_agent(&call, request->agent);
    if (!text_equal(directory, session->workspace.path))
        json_object_set_new(call.intent.details, "workdir", json_text(directory));
    call_perform(&call, run, &(struct order){request, peer});
}

void session_run(struct session *session, const struct run_request *request, const struct caller *caller,
                 struct result *result)
{
    session_run_for(session, request, NULL, caller, result);
}

void session_set_up(struct session *session)
{
    struct error error;
    (void)!executor_ensure_setup(session->executor, &error);
}

int session_prove(struct session *session, struct error *error)
{
    int r = executor_ensure_setup(session->executor, error);
    if (r == 0)
        r = executor_check_sandbox(session->executor, true, error);
    return r < 0 ? r : session_record(session, "session_started", NULL, error);
}

bool session_has_jobs(struct session *session)
{
    if (!session->tools)
        return false;
    struct jobs *jobs = &session->tools->jobs;
    pthread_mutex_lock(&jobs->lock);
    bool running = jobs->running > 0;
    pthread_mutex_unlock(&jobs->lock);
    return running;
}

const struct workspace *session_workspace(const struct session *session)
{
    return &session->workspace;
}

const char *session_variable(const struct session *session, const char *name)
{
    return environment_get(executor_environment(session->executor), name);
}

const struct strv *session_visible(const struct session *session)
{
    return &session->visible;
}

const char *session_shell(const struct session *session)
{
    return executor_shell(session->executor);
}
