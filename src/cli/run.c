#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "base/alloc.h"
#include "cli/commands.h"
#include "cli/front.h"
#include "cli/named/client.h"
#include "cli/options.h"

static const char help[] =
    "Usage: stile run [POLICY] [OPTION...] ([--] COMMAND [ARG...] | -c SCRIPT)\n"
    "       stile run --session NAME [OPTION...] ([--] COMMAND [ARG...] | -c SCRIPT)\n"
    "\n"
    "Runs a command in the sandbox. It makes no checkpoint to undo unless --checkpoint or the policy asks.\n"
    "Exits with the command's status, 128+N for signal N, 124 on timeout, and 125 if stile refused or could\n"
    "not confine it.\n"
    "\n"
    "  -c SCRIPT                    Run a bash script\n"
    "  --explain                    List the paths and hosts that it was refused, and the flags for them\n"
    "  --json                       Print one result object, with the output inside it\n"
    "  --keys                       Let it read the terminal although its input is redirected, as a pager "
    "does\n"
    "  --session NAME               Run it in a named session, under that session's policy\n"
    "  --timeout SECONDS            Kill the command after this long\n";

/* `object` is the result as JSON, if that is wanted and a session has made it. */
static int report(const struct run_request *request, struct result *result, const char *object)
{
    if (request->streams == RUN_CAPTURE)
        return print_result(result, object) ? EXIT_REFUSED : front_exit_status(result);
    if (result->reason)
        complain("%s: %s", status_name(result->status), result->reason);
    STRV_FOREACH (note, &result->notes)
        complain("note: %s", note);
    AUTO_FREE char *waived = strv_join(&result->waived, ", ");
    if (result->ran && result->waived.count)
        complain("note: waived: %s", waived);
    return front_exit_status(result);
}

/* A shell ends its script or loop after Ctrl-C only if it had the signal too, and its child died of it. The
 * leader of a session has no such shell. */
static void pass_on_interruption(enum interruption interruption)
{
    sigset_t interrupt;
    if (!interruption || getsid(0) == getpid())
        return;
    fflush(NULL);
    sigemptyset(&interrupt);
    sigaddset(&interrupt, SIGINT);
    pthread_sigmask(SIG_UNBLOCK, &interrupt, NULL);
    kill(interruption == INTERRUPTED_COMMAND ? 0 : getpid(), SIGINT);
}

static int run_once(const struct policy *policy, const struct run_request *request)
{
    AUTO(terminal_caller_close) struct caller caller;
    terminal_caller_open(&caller);
    struct session *session = NULL;
    struct result result = {0};
    struct error error;
    if (front_open(policy, SESSION_RUN, &session, &error) < 0)
        result_fail(&result, STATUS_INVALID, &error);
    else
        front_run(session, request, NULL, &caller, &result);
    int status = report(request, &result, NULL);
    front_close(session);
    pass_on_interruption(result.interruption);
    result_free(&result);
    return status;
}

static int run_in_session(const char *name, const struct run_request *request)
{
    AUTO(client_close) struct client client;
    struct error error;
    if (client_connect(&client, name, &error) < 0 || client_run(&client, request, &error) < 0)
        result_fail(&client.reply.result, STATUS_FAILED, &error);
    int status = report(request, &client.reply.result, client.reply.object);
    pass_on_interruption(client.reply.result.interruption);
    return status;
}

int command_run(int argc, char **argv)
{
    struct run_request request = {0};
    const char *timeout = NULL, *name = NULL;
    bool json = false;
    const struct own_option own[] = {{"--json", .set = &json},
                                     {"--timeout", .value = &timeout},
                                     {"--explain", .set = &request.explain},
                                     {"--keys", .set = &request.keys},
                                     {"-c", .value = &request.script},
                                     {"--session", .value = &name},
                                     {0}};
    AUTO(policy_free) struct policy policy = {0};
    AUTO_STRV struct strv words = {0};
    int status = options_parse(&(struct options){help, own, .session = &name}, argc, argv, &policy, &words);
    if (status != OPTIONS_CONTINUE)
        return status;
    if (!request.script == !words.count)
        return complain("run needs either a command or -c SCRIPT, as in: stile run --auto -- make");
    if (timeout && options_seconds("--timeout", timeout, &request.timeout) != 0)
        return EXIT_REFUSED;
    request.argv = words.items;
    request.streams = json ? RUN_CAPTURE : RUN_STREAM;
    return name ? run_in_session(name, &request) : run_once(&policy, &request);
}
