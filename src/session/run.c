/* `stile run`: one command, on the caller's own streams and under the caller's signals. */
#include "session/run.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/text.h"
#include "sandbox/streams.h"
#include "session/process.h"
#include "session/state.h"
#include "tools/terminal/capture.h"

/* Of each stream, under --json. */
#define CAPTURE_LIMIT (128 * KIB)
/* How long a command may take to act on a signal that was passed to it. */
#define SIGNAL_GRACE (3 * SECOND)

struct signals {
    struct watch watch;
    struct process *process;
    struct streams *streams;
    int received; /* the first that asked for an end */
};

/* Ctrl-Z. The command stops too, since nobody would keep its deadline or watch its protected files. */
static void suspend(struct sandbox *sandbox)
{
    sigset_t stop;
    sigemptyset(&stop);
    sigaddset(&stop, SIGTSTP);
    sandbox_signal(sandbox, SIGSTOP);
    (void)raise(SIGTSTP);
    pthread_sigmask(SIG_UNBLOCK, &stop, NULL);
    pthread_sigmask(SIG_BLOCK, &stop, NULL);
    sandbox_signal(sandbox, SIGCONT);
}

static bool signal_ready(struct watch *watch, short events)
{
    (void)events;
    struct signals *signals = watch->context;
    struct supervision *supervision = &signals->process->supervision;
    struct signalfd_siginfo info;
    if (read(watch->fd, &info, sizeof info) != sizeof info)
        return true;
    int number = (int)info.ssi_signo;
    if (number == SIGWINCH || number == SIGCONT) {
        streams_refresh(signals->streams);
        return true;
    }
    if (number == SIGTSTP) {
        suspend(signals->process->instance->sandbox);
        return true;
    }
    sandbox_signal(signals->process->instance->sandbox, number);
    if (signals->received || number == SIGUSR1 || number == SIGUSR2)
        return true;
    signals->received = number;
    int64_t deadline = clock_now() + SIGNAL_GRACE;
    if (!supervision->deadline || deadline < supervision->deadline)
        supervision->deadline = deadline;
    return true;
}

static int catch_signals(sigset_t *before, struct error *error)
{
    static const int numbers[] = {SIGINT,  SIGTERM,  SIGHUP,  SIGQUIT, SIGUSR1,
                                  SIGUSR2, SIGWINCH, SIGCONT, SIGTSTP};
    sigset_t caught;
    sigemptyset(&caught);
    for (size_t i = 0; i < COUNT(numbers); i++) {
        struct sigaction action;
        /* Under nohup, a hangup is meant for nobody. */
        if (numbers[i] != SIGHUP || sigaction(SIGHUP, NULL, &action) < 0 || action.sa_handler != SIG_IGN)
            sigaddset(&caught, numbers[i]);
    }
    pthread_sigmask(SIG_BLOCK, &caught, before);
    int fd = signalfd(-1, &caught, SFD_CLOEXEC | SFD_NONBLOCK);
    return fd < 0 ? error_system(error, "set up signals", "cannot catch signals") : fd;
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

static int supervise(struct call *call, const struct run_request *request, struct process_request *start,
                     struct signals *signals, struct error *error)
{
    struct session *session = call->session;
    struct result *result = call->tool.result;
    struct process *process;
    int r = process_open(call, start, &process, error);
    if (r < 0)
        return r;
    struct streams_request wiring = {
        .root = sandbox_root(process->instance->sandbox),
        .outputs = request->streams == RUN_STREAM,
        .uid = session->workspace.uid,
        .gid = session->workspace.gid,
        .pause = &session->terminal,
    };
    struct streams *streams;
    if ((r = streams_open(&wiring, &streams, error)) < 0) {
        process_abandon(process);
        return r;
    }
    const int *inside = streams_inside(streams);
    start->command.input = inside[0];
    r = process_launch(process, &start->command, wiring.outputs ? inside + 1 : NULL,
                       streams_terminal(streams), error);
    if (r == 0) {
        signals->process = process;
        signals->streams = streams;
        process_watch(process, &signals->watch);
        for (struct watch **watch = streams_start(streams); *watch; watch++)
            process_watch(process, *watch);
        process_wait(process, request->timeout, call->caller->cancel_fd, result);
        report_signal(signals->received, result);
    }
    if (streams_close(streams, result->status == STATUS_OK, error) < 0 && result->status == STATUS_OK)
        result_fail(result, STATUS_FAILED, error);
    return r;
}

static void run(struct call *call, const void *context)
{
    const struct run_request *request = context;
    AUTO_CAPTURE struct capture out = {.limit = CAPTURE_LIMIT, .clean = true};
    AUTO_CAPTURE struct capture err = {.limit = CAPTURE_LIMIT, .clean = true};
    char *shell[] = {"bash", "-c", "--", (char *)request->script, NULL};
    struct process_request start = {.command = {.argv = request->script ? shell : request->argv,
                                                .out = capture_sink(&out),
                                                .err = capture_sink(&err)}};
    struct error error;
    /* Before signals are caught, so that one can still end a wait for the checkpoint. */
    if (call_checkpoint(call, false, request->timeout, &error) < 0) {
        result_fail(call->tool.result, STATUS_FAILED, &error);
        return;
    }
    sigset_t before;
    struct signals signals = {.watch = {catch_signals(&before, &error), POLLIN, signal_ready, &signals}};
    if (signals.watch.fd < 0 || supervise(call, request, &start, &signals, &error) < 0)
        result_fail(call->tool.result, STATUS_FAILED, &error);
    else if (request->streams == RUN_CAPTURE)
        capture_fill_result(&out, &err, call->tool.result);
    fd_close(&signals.watch.fd);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

void session_run(struct session *session, const struct run_request *request, const struct caller *caller,
                 struct result *result)
{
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
    call.intent = (struct tool_intent){
        .request = {.script = request->script,
                    .script_length = request->script ? strlen(request->script) : 0,
                    .argv = request->argv,
                    .directory = session->workspace.path},
        .summary = buf_take(&summary),
        .details = request->script ? json_pack("{so}", "script", json_text(request->script))
                                   : json_pack("{sO}", "argv", words),
        .command = true,
    };
    json_decref(words);
    call_perform(&call, run, request);
}

const struct workspace *session_workspace(const struct session *session)
{
    return &session->workspace;
}
