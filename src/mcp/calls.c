/* The life of a `tools/call`: admitted, waiting, running, answered. */
#include <errno.h>
#include <string.h>
#include <sys/eventfd.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "mcp/internal.h"

static struct mcp_call *find_call(const struct server *server, const json_t *id)
{
    for (struct mcp_call *call = server->calls; call; call = call->next)
        if (json_equal(call->route.id, id))
            return call;
    return NULL;
}

void call_attach(struct mcp_call *call, struct request_message *request)
{
    json_t *token = json_object_get(json_object_get(request->params, "_meta"), "progressToken");
    call->route = request->route;
    call->parked = 0;
    call->can_ask_again = request->can_ask;
    json_decref(call->progress_token);
    call->progress_token = json_is_string(token) || json_is_integer(token) ? json_copy(token) : NULL;
    call->progress_due = clock_now() + PROGRESS_INTERVAL;
}

/* The reader is still freeing the message when another thread may start the call: they share no value. */
static json_t *detach(json_t *object, const char *name)
{
    json_t *value = json_incref(json_object_get(object, name));
    json_object_del(object, name);
    return value;
}

static void enlist(struct server *server, struct request_message *request)
{
    struct mcp_call *call = xalloc(sizeof *call), **end = &server->calls;
    *call = (struct mcp_call){
        .server = server,
        .tool = detach(request->params, "name"),
        .arguments = detach(request->params, "arguments"),
        .size = request->size,
        .keeper = server->keeper && !request->route.modern,
        .can_ask = request->can_ask,
        .operates = request->operates,
        .admitted = clock_now(),
        .cancel_fd = -1,
    };
    if (call->operates) {
        call->input = server->input;
        server->input = (struct upload){0};
    }
    call_attach(call, request);
    while (*end)
        end = &(*end)->next;
    *end = call;
    server->waiting++;
    server->bytes += call->size;
}

static void delist(struct mcp_call *call)
{
    struct mcp_call **link = &call->server->calls;
    while (*link != call)
        link = &(*link)->next;
    *link = call->next;
    call->server->bytes -= call->size;
}

void call_admit(struct server *server, struct request_message *request)
{
    int failure = 0;
    pthread_mutex_lock(&server->lock);
    bool taken = find_call(server, request->route.id);
    bool full = server->waiting + server->running >= CALLS_OPEN_MAX ||
                server->bytes + request->size > CALLS_BYTES_MAX;
    if (!taken && !full && (failure = server_provide_thread(server)) == 0)
        enlist(server, request);
    pthread_mutex_unlock(&server->lock);

    if (taken)
        wire_error(server, &request->route, RPC_REQUEST, NULL, "a call with this id is still running");
    else if (full)
        wire_error(server, &request->route, RPC_INTERNAL, NULL,
                   "too many calls are open: send this one again when some have ended");
    else if (failure)
        wire_error(server, &request->route, RPC_INTERNAL, NULL, "cannot start a thread: %s",
                   strerror(-failure));
}

static bool is_listed(const struct mcp_call *call)
{
    const json_t *tools = call->server->options->tools;
    for (size_t i = 0; i < json_array_size(tools); i++)
        if (json_equal(json_object_get(json_array_get(tools, i), "name"), call->tool))
            return true;
    return false;
}

/* Responds to a call that is off the list, and frees it and the result. */
static void conclude(struct mcp_call *call, struct result *result)
{
    struct server *server = call->server;
    if (call->abandoned)
        wire_silence(server, &call->route);
    else if (call->keeper)
        wire_result(server, &call->route, result_json(result));
    else if (is_listed(call))
        wire_result(server, &call->route, content_from_result(result, server->options->compact));
    else
        wire_error(server, &call->route, RPC_PARAMS, result_json(result), "%s",
                   result->reason ? result->reason : "unknown tool");
    result_free(result);
    upload_free(&call->input);
    fd_close(&call->cancel_fd);
    json_decref(call->tool);
    json_decref(call->arguments);
    json_decref(call->progress_token);
    free(call);
}

static void refuse_unstarted(struct result *result)
{
    result_refuse(result, STATUS_CANCELLED, "the call was cancelled before it started");
}

void call_run_next(struct server *server)
{
    struct result result = {0};
    struct mcp_call *call = server->calls;
    while (call->started)
        call = call->next;
    call->started = true;
    server->waiting--;
    server->running++;
    bool runs = false;
    if (call->cancelled)
        refuse_unstarted(&result);
    else if (!(runs = (call->cancel_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) >= 0))
        result_refuse(&result, STATUS_FAILED, "cannot start the call: %s", strerror(errno));
    bool more_to_do = !server->reading || server->waiting;
    pthread_mutex_unlock(&server->lock);
    if (more_to_do)
        pthread_cond_signal(&server->work);

    const struct caller caller = {call->can_ask ? question_ask : NULL, call, call->cancel_fd};
    if (runs && call->operates)
        streams_run(call, caller, &result);
    else if (runs)
        server->options->call(server->options->context, json_string_value(call->tool), call->arguments,
                              &caller, &result);

    pthread_mutex_lock(&server->lock);
    delist(call);
    pthread_mutex_unlock(&server->lock);
    conclude(call, &result);
    pthread_mutex_lock(&server->lock);
    server->running--;
}

void call_cancel(struct mcp_call *call)
{
    call->cancelled = true;
    if (call->cancel_fd >= 0)
        eventfd_write(call->cancel_fd, 1);
    pthread_cond_broadcast(&call->server->answers);
}

void call_cancel_id(struct server *server, const json_t *id)
{
    pthread_mutex_lock(&server->lock);
    struct mcp_call *call = find_call(server, id);
    bool unstarted = call && !call->started;
    if (call) {
        call->abandoned = !call->keeper;
        call_cancel(call);
    }
    if (unstarted) {
        delist(call);
        server->waiting--;
    }
    pthread_mutex_unlock(&server->lock);
    if (unstarted) {
        struct result result = {0};
        refuse_unstarted(&result);
        conclude(call, &result);
    }
}

static bool wants_progress(const struct mcp_call *call)
{
    return call->progress_token && call->route.id && !call->cancelled;
}

static int64_t next_progress(struct server *server)
{
    int64_t due = 0;
    pthread_mutex_lock(&server->lock);
    for (const struct mcp_call *call = server->calls; call; call = call->next)
        if (wants_progress(call) && (!due || call->progress_due < due))
            due = call->progress_due;
    pthread_mutex_unlock(&server->lock);
    return due;
}

static json_t *progress_message(const struct mcp_call *call, int64_t now)
{
    json_int_t seconds = (now - call->admitted) / SECOND;
    const char *state = call->asking ? "waiting for approval" : call->started ? "running" : "queued";
    return wire_message(NULL, "notifications/progress",
                        json_pack("{so sI ss}", "progressToken", json_copy(call->progress_token), "progress",
                                  seconds, "message", state));
}

int64_t calls_report_progress(struct server *server)
{
    int64_t due = next_progress(server);
    if (!due || due > clock_now())
        return due;

    /* Held from before the calls are looked at, so that no response can overtake its call's progress. */
    pthread_mutex_lock(&server->write_lock);
    AUTO_JSON json_t *messages = json_array();
    pthread_mutex_lock(&server->lock);
    int64_t now = clock_now();
    for (struct mcp_call *call = server->calls; call; call = call->next) {
        if (wants_progress(call) && call->progress_due <= now) {
            json_array_append_new(messages, progress_message(call, now));
            call->progress_due = now + PROGRESS_INTERVAL;
        }
    }
    pthread_mutex_unlock(&server->lock);
    for (size_t i = 0; i < json_array_size(messages); i++)
        wire_write(server, json_incref(json_array_get(messages, i)));
    pthread_mutex_unlock(&server->write_lock);
    return next_progress(server);
}
