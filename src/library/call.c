#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "library/internal.h"
#include "mcp/keeper.h"

#define RPC_INTERNAL (-32603)
#define NO_RESULT "there is no result: the call was not run, or memory ran out"

struct output {
    char *bytes;
    size_t length, room;
};

struct stile_call {
    stile_session *session;
    bool operates, out_of_memory;
    struct output outputs[2];
    char *tool, *arguments;
    struct exchange exchange;

    pthread_mutex_t run_lock;
    bool ran;
    stile_status status;
    json_t *result;
    char *json;
};

static const char *const status_names[] = {
    [STILE_OK] = "ok",           [STILE_DENIED] = "denied",       [STILE_CANCELLED] = "cancelled",
    [STILE_INVALID] = "invalid", [STILE_NOT_FOUND] = "not_found", [STILE_TIMEOUT] = "timeout",
    [STILE_FAILED] = "failed",
};

stile_call *stile_call_new(stile_session *session, const char *tool, const char *arguments)
{
    stile_call *call = session && tool ? calloc(1, sizeof *call) : NULL;
    if (!call)
        return NULL;
    pthread_mutex_init(&call->run_lock, NULL);
    call->session = session;
    call->tool = strdup(tool);
    call->arguments = strdup(arguments && *arguments ? arguments : "{}");
    if (call->tool && call->arguments)
        return call;
    stile_call_free(call);
    return NULL;
}

static void gather(void *context, int stream, const void *bytes, size_t length)
{
    stile_call *call = context;
    struct output *output = &call->outputs[stream == 2];
    if (length > output->room - output->length) {
        size_t room = 2 * output->room + length;
        char *grown = realloc(output->bytes, room);
        call->out_of_memory |= !grown;
        if (!grown)
            return;
        *output = (struct output){grown, output->length, room};
    }
    memcpy(output->bytes + output->length, bytes, length);
    output->length += length;
}

stile_call *stile_operation_new(stile_session *session, const char *name, const char *arguments)
{
    stile_call *call = stile_call_new(session, name, arguments);
    if (call)
        call->operates = true;
    stile_call_set_receiver(call, NULL, NULL);
    return call;
}

void stile_call_set_input(stile_call *call, const void *bytes, size_t length)
{
    if (!call || !call->operates)
        return;
    call->exchange.input = bytes;
    call->exchange.input_length = length;
}

void stile_call_set_receiver(stile_call *call, stile_receiver receiver, void *context)
{
    if (!call)
        return;
    call->exchange.receiver = receiver ? receiver : gather;
    call->exchange.receiver_context = receiver ? context : call;
}

const void *stile_call_output(const stile_call *call, int stream, size_t *length)
{
    const struct output *output = call && (stream == 1 || stream == 2) ? &call->outputs[stream - 1] : NULL;
    *length = output ? output->length : 0;
    return *length ? output->bytes : "";
}

/* The result object of a call that the keeper gave none for. */
static json_t *refusal(stile_status status, struct error_text *reason)
{
    AUTO_JSON json_t *valid = json_string(reason->text);
    for (char *byte = reason->text; !valid && *byte; byte++)
        if (*byte & 0x80)
            *byte = '?';
    return json_pack("{ss ss s[] so sn sn ss ss sn sn s[] s[] s[] sb}", "status", status_names[status],
                     "reason", reason->text, "notes", "text",
                     json_sprintf("[%s: %s]", status_names[status], reason->text), "exit_code", "signal",
                     "stdout", "", "stderr", "", "limit", "usage", "enforced", "waived", "changed",
                     "changed_complete", false);
}

static json_t *make_params(const stile_call *call, struct error_text *error)
{
    json_error_t fault;
    AUTO_JSON json_t *arguments =
        json_loads(call->arguments, JSON_REJECT_DUPLICATES | JSON_DECODE_ANY, &fault);
    json_t *params = NULL;
    if (!arguments)
        message_set(error, 0, false, "the arguments are not valid JSON: line %d, column %d: %s", fault.line,
                    fault.column,
                    json_error_code(&fault) == json_error_null_character ? "a string holds \\u0000"
                                                                         : fault.text);
    else if (!json_is_object(arguments))
        message_set(error, 0, false, "the arguments must be a JSON object");
    else if (!(params = json_pack("{ss sO}", "name", call->tool, "arguments", arguments)))
        message_set(error, 0, false, "the tool's name is not UTF-8");
    return params;
}

static json_t *obtain_result(stile_call *call)
{
    struct error_text reason;
    AUTO_JSON json_t *response = NULL;
    json_t *params = make_params(call, &reason);
    if (!params)
        return refusal(STILE_INVALID, &reason);
    int code = channel_exchange(call->session, &call->exchange,
                                call->operates ? KEEPER_OPERATE : "tools/call", params, &response, &reason);
    if (code == 0 && (call->out_of_memory || call->exchange.lost_output))
        code = message_set(&reason, -ENOMEM, true, "cannot hold the output");
    if (code == -ECANCELED)
        message_set(&reason, 0, false, "the call was cancelled before it started");
    if (code < 0)
        return refusal(code == -ECANCELED ? STILE_CANCELLED : STILE_FAILED, &reason);

    const json_t *error = json_object_get(response, "error");
    const char *message = json_string_value(json_object_get(error, "message"));
    if (!message)
        return json_incref(json_object_get(response, "result"));
    message_set(&reason, 0, false, "%s", message);
    bool internal = json_integer_value(json_object_get(error, "code")) == RPC_INTERNAL;
    return refusal(internal ? STILE_FAILED : STILE_INVALID, &reason);
}

static stile_status status_of(const json_t *result)
{
    const char *name = json_string_value(json_object_get(result, "status"));
    for (size_t i = 0; name && i < COUNT(status_names); i++)
        if (strcmp(name, status_names[i]) == 0)
            return (stile_status)i;
    return STILE_FAILED;
}

stile_status stile_call_run(stile_call *call)
{
    if (!call)
        return STILE_FAILED;
    AUTO(allow_pthread_cancel) int state = hold_pthread_cancel();
    pthread_mutex_lock(&call->run_lock);
    if (!call->ran) {
        call->result = obtain_result(call);
        call->json = call->result ? channel_encode(call->result) : NULL;
        call->status = status_of(call->result);
        call->ran = true;
    }
    pthread_mutex_unlock(&call->run_lock);
    return call->status;
}

void stile_call_cancel(stile_call *call)
{
    AUTO(allow_pthread_cancel) int state = hold_pthread_cancel();
    if (call)
        channel_cancel(call->session, &call->exchange);
}

const char *stile_call_text(const stile_call *call)
{
    const char *text = call ? json_string_value(json_object_get(call->result, "text")) : NULL;
    return text ? text : "[failed: " NO_RESULT "]";
}

int stile_call_exit_code(const stile_call *call)
{
    const json_t *code = call ? json_object_get(call->result, "exit_code") : NULL;
    return json_is_integer(code) ? (int)json_integer_value(code) : -1;
}

const char *stile_call_json(const stile_call *call)
{
    if (call && call->json)
        return call->json;
    return "{\"status\":\"failed\",\"reason\":\"" NO_RESULT "\",\"text\":\"[failed: " NO_RESULT "]\"}";
}

void stile_call_free(stile_call *call)
{
    if (!call)
        return;
    json_decref(call->result);
    free(call->outputs[0].bytes);
    free(call->outputs[1].bytes);
    free(call->json);
    free(call->tool);
    free(call->arguments);
    free(call);
}
