/* From a line to a method: JSON-RPC's rules, and which revision a request speaks. */
#include "base/alloc.h"
#include "base/text.h"
#include "mcp/internal.h"
#include "mcp/keeper.h"

#define BATCH_REVISION "2025-03-26"
#define BATCH_MESSAGES_MAX 256

/* Newest first. All but the first are chosen by `initialize`. */
static const char *const revisions[] = {MODERN_REVISION, "2025-11-25", "2025-06-18", BATCH_REVISION,
                                        "2024-11-05"};

static json_t *revisions_json(void)
{
    json_t *list = json_array();
    for (size_t i = 0; i < COUNT(revisions); i++)
        json_array_append_new(list, json_string(revisions[i]));
    return list;
}

static bool declares_forms(const json_t *capabilities)
{
    const json_t *elicitation = json_object_get(capabilities, "elicitation");
    return json_is_object(elicitation) &&
           (json_object_size(elicitation) == 0 || json_is_object(json_object_get(elicitation, "form")));
}

static json_t *describe_server(const struct server *server)
{
    return json_pack("{s{s{}} so}", "capabilities", "tools", "instructions",
                     json_text(server->options->instructions));
}

/* The answer depends on the operator's flags, which may differ at the next start. */
static void forbid_caching(json_t *result)
{
    json_object_set_new(result, "ttlMs", json_integer(0));
    json_object_set_new(result, "cacheScope", json_string("private"));
}

static void initialize(struct server *server, struct request_message *request)
{
    const char *wanted = json_string_value(json_object_get(request->params, "protocolVersion"));
    const json_t *capabilities = json_object_get(request->params, "capabilities");
    if (!wanted) {
        wire_error(server, &request->route, RPC_PARAMS, NULL, "protocolVersion must be a string");
        return;
    }
    server->revision = revisions[1];
    for (size_t i = 1; i < COUNT(revisions); i++)
        if (text_equal(wanted, revisions[i]))
            server->revision = revisions[i];
    server->can_ask = declares_forms(capabilities);
    server->keeper = json_object_get(json_object_get(capabilities, "experimental"), KEEPER_CAPABILITY);

    json_t *result = describe_server(server);
    json_object_set_new(result, "protocolVersion", json_string(server->revision));
    json_object_set_new(result, "serverInfo", wire_server_info());
    if (server->keeper)
        json_object_set_new(json_object_get(result, "capabilities"), "experimental",
                            json_pack("{s{}}", KEEPER_CAPABILITY));
    wire_result(server, &request->route, result);
}

static void discover(struct server *server, struct request_message *request)
{
    json_t *result = describe_server(server);
    json_object_set_new(result, "supportedVersions", revisions_json());
    forbid_caching(result);
    wire_result(server, &request->route, result);
}

static void ping(struct server *server, struct request_message *request)
{
    wire_result(server, &request->route, json_object());
}

static void list_tools(struct server *server, struct request_message *request)
{
    const json_t *cursor = json_object_get(request->params, "cursor");
    if (cursor && !json_is_null(cursor)) {
        wire_error(server, &request->route, RPC_PARAMS, NULL, "unknown cursor: the tools fit on one page");
        return;
    }
    json_t *result = json_pack("{so}", "tools", json_deep_copy(server->options->tools));
    if (request->route.modern)
        forbid_caching(result);
    wire_result(server, &request->route, result);
}

static void call_tool(struct server *server, struct request_message *request)
{
    const json_t *arguments = json_object_get(request->params, "arguments");
    if (!json_is_string(json_object_get(request->params, "name"))) {
        wire_error(server, &request->route, RPC_PARAMS, NULL, "name must be a string");
        return;
    }
    if (!arguments || json_is_null(arguments)) {
        json_object_set_new(request->params, "arguments", json_object());
    } else if (!json_is_object(arguments)) {
        wire_error(server, &request->route, RPC_PARAMS, NULL, "arguments must be an object");
        return;
    }
    if (request->route.modern && json_object_get(request->params, "requestState"))
        question_resume(server, request);
    else
        call_admit(server, request);
}

static void operate(struct server *server, struct request_message *request)
{
    request->operates = true;
    if (server->keeper)
        call_tool(server, request);
    else
        wire_error(server, &request->route, RPC_METHOD, NULL, "unknown method: " KEEPER_OPERATE);
}

enum era {
    ERA_NONE = 1 << 0, /* neither `initialize` nor the stateless revision's `_meta` */
    ERA_LEGACY = 1 << 1,
    ERA_MODERN = 1 << 2,
};

static const struct method {
    const char *name;
    unsigned eras;
    void (*handle)(struct server *server, struct request_message *request);
} methods[] = {
    {"tools/call", ERA_LEGACY | ERA_MODERN, call_tool}, {"tools/list", ERA_LEGACY | ERA_MODERN, list_tools},
    {"initialize", ERA_NONE | ERA_LEGACY, initialize},  {"ping", ERA_NONE | ERA_LEGACY, ping},
    {"server/discover", ERA_MODERN, discover},          {KEEPER_OPERATE, ERA_LEGACY, operate},
};

/* Returns false after answering a request whose `_meta` is unusable. */
static bool read_meta(struct server *server, struct request_message *request)
{
    const json_t *meta = json_object_get(request->params, "_meta");
    json_t *version = json_object_get(meta, META_PREFIX "protocolVersion");
    const json_t *capabilities = json_object_get(meta, META_PREFIX "clientCapabilities");
    request->can_ask = server->can_ask;
    if (!version && !capabilities)
        return true;
    server->seen_modern = request->route.modern = true;
    request->can_ask = declares_forms(capabilities);
    if (json_is_string(version) && !text_equal(json_string_value(version), MODERN_REVISION))
        wire_error(server, &request->route, RPC_VERSION,
                   json_pack("{so sO}", "supported", revisions_json(), "requested", version),
                   "unsupported protocol version: use " MODERN_REVISION ", or initialize for an earlier one");
    else if (!json_is_string(version) || !json_is_object(capabilities))
        wire_error(server, &request->route, RPC_PARAMS, NULL,
                   "_meta needs both " META_PREFIX "protocolVersion and " META_PREFIX "clientCapabilities");
    else
        return true;
    return false;
}

static void dispatch_request(struct server *server, const char *name, struct request_message *request)
{
    if (!read_meta(server, request))
        return;
    enum era era = request->route.modern ? ERA_MODERN : server->revision ? ERA_LEGACY : ERA_NONE;
    const struct method *method = NULL;
    for (size_t i = 0; i < COUNT(methods) && !method; i++)
        if (text_equal(name, methods[i].name))
            method = &methods[i];
    if (method && method->eras & era)
        method->handle(server, request);
    else if (!method || era == ERA_MODERN)
        wire_error(server, &request->route, RPC_METHOD, NULL, "unknown method: %.100s", name);
    else
        wire_error(server, &request->route, RPC_PARAMS, NULL,
                   "%s needs " META_PREFIX "protocolVersion and " META_PREFIX "clientCapabilities in _meta%s",
                   name, method->eras & ERA_LEGACY ? ", or initialize first" : "");
}

static struct route unaddressed(const struct server *server, struct batch *batch)
{
    return (struct route){.batch = batch,
                          .modern = server->seen_modern && !server->revision,
                          .omits_unknown_id = server->revision == revisions[1]};
}

static const char *envelope_fault(const json_t *message)
{
    const json_t *id = json_object_get(message, "id");
    const char *version = json_string_value(json_object_get(message, "jsonrpc"));
    if (!json_is_object(message))
        return "a message must be an object";
    if (!version || !text_equal(version, "2.0"))
        return "jsonrpc must be \"2.0\"";
    if (!json_is_string(json_object_get(message, "method")))
        return "method must be a string";
    if (id && !json_is_string(id) && !json_is_integer(id))
        return "id must be a string or an integer";
    return NULL;
}

static void dispatch_message(struct server *server, const json_t *message, struct batch *batch, size_t size)
{
    json_t *id = json_object_get(message, "id"), *params = json_object_get(message, "params");
    const json_t *method = json_object_get(message, "method"), *result = json_object_get(message, "result");
    struct request_message request = {unaddressed(server, batch), params, size};
    if (json_is_string(id) || json_is_integer(id))
        request.route = (struct route){json_copy(id), batch};
    const char *fault = envelope_fault(message);

    if (!method && (result || json_object_get(message, "error"))) {
        question_answer(server, id, result);
        wire_silence(server, &request.route);
    } else if (fault) {
        wire_error(server, &request.route, RPC_REQUEST, NULL, "%s", fault);
    } else if (!id) {
        if (text_equal(json_string_value(method), "notifications/cancelled"))
            call_cancel_id(server, json_object_get(params, "requestId"));
        if (server->keeper && text_equal(json_string_value(method), KEEPER_INPUT))
            upload_add(&server->input, json_object_get(params, "data"));
        wire_silence(server, &request.route);
    } else if (params && !json_is_object(params) && !json_is_null(params)) {
        wire_error(server, &request.route, RPC_PARAMS, NULL, "params must be an object");
    } else {
        dispatch_request(server, json_string_value(method), &request);
    }
    /* The input of a request that was refused must not go to the next. */
    if (id)
        upload_free(&server->input);
}

static void dispatch_batch(struct server *server, const json_t *messages, size_t size)
{
    size_t count = json_array_size(messages);
    struct route route = unaddressed(server, NULL);
    if (!server->revision || !text_equal(server->revision, BATCH_REVISION)) {
        wire_error(server, &route, RPC_REQUEST, NULL, "only revision " BATCH_REVISION " has batches");
    } else if (count == 0 || count > BATCH_MESSAGES_MAX) {
        wire_error(server, &route, RPC_REQUEST, NULL, "a batch holds 1 to %d messages", BATCH_MESSAGES_MAX);
    } else {
        struct batch *batch = xalloc(sizeof *batch);
        *batch = (struct batch){json_array(), count};
        for (size_t i = 0; i < count; i++)
            dispatch_message(server, json_array_get(messages, i), batch, size / count);
    }
}

static void refuse_line(struct server *server, enum rpc_error code, const char *why)
{
    struct route route = unaddressed(server, NULL);
    AUTO_JSON json_t *id = frame_id(&server->frame);
    upload_free(&server->input);
    if (server->frame.has_method)
        route.id = TAKE(id);
    else
        question_answer(server, id, NULL);
    wire_error(server, &route, code, NULL, "%s%s", code == RPC_PARSE ? "invalid JSON: " : "", why);
}

void dispatch_line(struct server *server)
{
    const struct frame *frame = &server->frame;
    if (frame->fault) {
        refuse_line(server, RPC_REQUEST, frame->fault);
        return;
    }
    if (!frame->has_content)
        return;
    json_error_t error;
    AUTO_JSON json_t *message =
        json_loadb(frame->line.data, frame->line.length, JSON_REJECT_DUPLICATES | JSON_DECODE_ANY, &error);
    if (!message)
        refuse_line(server, RPC_PARSE,
                    json_error_code(&error) == json_error_null_character ? "a string holds \\u0000"
                                                                         : error.text);
    else if (json_is_array(message))
        dispatch_batch(server, message, frame->line.length);
    else
        dispatch_message(server, message, NULL, frame->line.length);
}
