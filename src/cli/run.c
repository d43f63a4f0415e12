#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "cli/commands.h"
#include "cli/front.h"
#include "cli/options.h"

#define EXIT_TIMEOUT 124
#define EXIT_NOT_FOUND 127
#define TIMEOUT_MAX 1e9

static const char help[] =
    "Usage: stile run [POLICY] [--json] [--timeout SECONDS] ([--] COMMAND [ARG...] | -c SCRIPT)\n"
    "\n"
    "Runs a command in the sandbox. It makes no checkpoint to undo unless --checkpoint or the policy asks.\n"
    "Exits with the command's status, 128+N for signal N, 124 on timeout, and 125 if stile refused or could\n"
    "not confine it.\n"
    "\n"
    "  -c SCRIPT                    Run a bash script\n"
    "  --json                       Print one result object, with the output inside it\n"
    "  --timeout SECONDS            Kill the command after this long\n";

static int parse_timeout(const char *text, int64_t *timeout)
{
    char *end;
    double seconds = strtod(text, &end);
    if (end == text || (*end && strcmp(end, "s") != 0) || !(seconds >= 0.001 && seconds <= TIMEOUT_MAX))
        return complain("--timeout: \"%s\" is not a positive number of seconds", text);
    *timeout = (int64_t)(seconds * SECOND);
    return 0;
}

static int exit_status(const struct result *result)
{
    if (result->status == STATUS_TIMEOUT)
        return EXIT_TIMEOUT;
    if (!result->ran || (result->status != STATUS_OK && result->status != STATUS_CANCELLED))
        return EXIT_REFUSED;
    return result->signal                ? 128 + result->signal
           : result->status == STATUS_OK ? result->exit_code
                                         : EXIT_REFUSED;
}

static int report(const struct result *result, bool json)
{
    if (json) {
        AUTO_JSON json_t *object = result_json(result);
        return print_json(object) ? EXIT_REFUSED : exit_status(result);
    }
    if (result->reason)
        complain("%s: %s", status_name(result->status), result->reason);
    STRV_FOREACH (note, &result->notes)
        complain("note: %s", note);
    AUTO_FREE char *waived = strv_join(&result->waived, ", ");
    if (result->ran && result->waived.count)
        complain("note: waived: %s", waived);
    return exit_status(result);
}

static int run(const struct policy *policy, const struct run_request *request)
{
    AUTO(terminal_caller_close) struct caller caller;
    terminal_caller_open(&caller);
    struct session *session = NULL;
    struct result result = {0};
    struct error error;
    if (front_open(policy, SESSION_RUN, &session, &error) < 0)
        result_fail(&result, STATUS_INVALID, &error);
    else
        session_run(session, request, &caller, &result);
    front_add_notice(session, &result);
    if (result.ran && result.exit_code == EXIT_NOT_FOUND && !request->script &&
        strpbrk(request->argv[0], " \t\n"))
        strv_add(&result.notes,
                 "the first word was taken for a program's name; -c runs it as a shell script");
    int status = report(&result, request->streams == RUN_CAPTURE);
    front_close(session);
    result_free(&result);
    return status;
}

int command_run(int argc, char **argv)
{
    struct run_request request = {0};
    const char *timeout = NULL;
    bool json = false;
    const struct own_option own[] = {
        {"--json", .set = &json}, {"--timeout", .value = &timeout}, {"-c", .value = &request.script}, {0}};
    AUTO(policy_free) struct policy policy = {0};
    AUTO_STRV struct strv words = {0};
    int status = options_parse(&(struct options){help, own}, argc, argv, &policy, &words);
    if (status != OPTIONS_CONTINUE)
        return status;
    if (!request.script == !words.count)
        return complain("run needs either a command or -c SCRIPT, as in: stile run --auto -- make");
    if (timeout && parse_timeout(timeout, &request.timeout) != 0)
        return EXIT_REFUSED;
    request.argv = words.items;
    request.streams = json ? RUN_CAPTURE : RUN_STREAM;
    return run(&policy, &request);
}
