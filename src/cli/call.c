#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/front.h"
#include "cli/named/client.h"
#include "cli/options.h"
#include "cli/stop.h"
#include "mcp/frame.h"

static const char help[] =
    "Usage: stile call [POLICY] TOOL JSON\n"
    "       stile call --session NAME TOOL JSON\n"
    "\n"
    "Makes one tool call and prints its result object. JSON holds the arguments; with \"-\"\n"
    "they are read from standard input. `stile tools` lists the tools.\n"
    "Exits with 0 if the status is ok, 1 if it is not, and 125 if there is no result.\n"
    "\n"
    "  --session NAME               Make it in a named session, which has jobs and its own policy\n"
    "\n"
    "  stile call read_file '{\"path\": \"README.md\"}'\n";

/* NULL, with the result saying why, if there are no usable arguments. */
static json_t *read_arguments(const char *operand, struct result *result)
{
    AUTO_BUF struct buf text = {0};
    int code = 0;
    if (text_equal(operand, "-"))
        code = fd_read_all(STDIN_FILENO, FRAME_BYTES_MAX, &text);
    else
        buf_add_text(&text, operand);
    if (code < 0) {
        result_refuse(result, STATUS_INVALID, "cannot read the arguments: %s",
                      code == -EFBIG ? "they are larger than 16 MiB" : strerror(-code));
        return NULL;
    }
    json_error_t error;
    size_t mark = text_after(buf_text(&text), "\xef\xbb\xbf") ? 3 : 0;
    AUTO_JSON json_t *arguments = json_loadb(buf_text(&text) + mark, text.length - mark,
                                             JSON_REJECT_DUPLICATES | JSON_DECODE_ANY, &error);
    if (json_is_object(arguments))
        return json_incref(arguments);
    if (arguments)
        result_refuse(result, STATUS_INVALID, "the arguments must be a JSON object");
    else
        result_refuse(result, STATUS_INVALID, "the arguments are not valid JSON: line %d, column %d: %s",
                      error.line, error.column,
                      json_error_code(&error) == json_error_null_character ? "a string holds \\u0000"
                                                                           : error.text);
    return NULL;
}

static int report(const struct result *result, const char *object, int stop)
{
    int status = print_result(result, object);
    status = status ? status : result->status != STATUS_OK;
    return status ? stop_status(stop, status) : 0;
}

static int call_once(const struct policy *policy, const char *tool, const json_t *arguments, int stop)
{
    AUTO(result_free) struct result result = {0};
    struct error error = {0};
    struct session *session = NULL;
    if (front_open(policy, SESSION_CALL, &session, &error) < 0)
        return complain_error(&error);
    const struct caller caller = terminal_caller_until(&stop);
    front_call(session, tool, arguments, &caller, &result);
    front_close(session);
    return report(&result, NULL, stop);
}

static int call_in_session(const char *name, const char *tool, const json_t *arguments, int stop)
{
    AUTO(client_close) struct client client;
    struct error error;
    if (client_connect(&client, name, &error) < 0 || client_call(&client, tool, arguments, stop, &error) < 0)
        return complain_error(&error);
    return report(&client.reply.result, client.reply.object, stop);
}

int command_call(int argc, char **argv)
{
    const char *name = NULL;
    const struct own_option own[] = {{"--session", .value = &name}, {0}};
    AUTO(policy_free) struct policy policy = {0};
    AUTO_STRV struct strv operands = {0};
    int status = options_parse(&(struct options){help, own, .mixed = true, .session = &name}, argc, argv,
                               &policy, &operands);
    if (status != OPTIONS_CONTINUE)
        return status;
    if (operands.count != 2)
        return complain(
            "call takes a tool and its arguments: stile call read_file '{\"path\": \"README.md\"}'");
    AUTO(result_free) struct result refusal = {0};
    AUTO_JSON json_t *arguments = read_arguments(operands.items[1], &refusal);
    if (!arguments)
        return report(&refusal, NULL, -1);
    struct error error;
    AUTO_CLOSE int stop = stop_watch(&error);
    if (stop < 0)
        return complain_error(&error);
    return name ? call_in_session(name, operands.items[0], arguments, stop)
                : call_once(&policy, operands.items[0], arguments, stop);
}
