/* Messages on their way out. */
#include <errno.h>
#include <poll.h>
#include <stdarg.h>
#include <unistd.h>

#include "base/alloc.h"
#include "mcp/internal.h"

/* Waits for a slow client, but not past a request to stop. */
static int write_line(const struct mcp_options *options, const struct buf *line)
{
    for (size_t done = 0; done < line->length;) {
        ssize_t written = write(options->output, line->data + done, line->length - done);
        if (written >= 0) {
            done += (size_t)written;
            continue;
        }
        if (errno != EAGAIN && errno != EINTR)
            return -errno;
        struct pollfd events[] = {{options->output, POLLOUT}, {options->stop_fd, POLLIN}};
        if (poll(events, COUNT(events), -1) > 0 && !events[0].revents)
            return -ECANCELED;
    }
    return 0;
}

void wire_write(struct server *server, json_t *message)
{
    AUTO_BUF struct buf line = {0};
    json_add_compact(&line, message);
    buf_add_char(&line, '\n');
    /* After half a line, nothing more could be understood. */
    if (!server->write_failure)
        server->write_failure = write_line(server->options, &line);
    json_decref(message);
}

void wire_send(struct server *server, json_t *message)
{
    pthread_mutex_lock(&server->write_lock);
    wire_write(server, message);
    pthread_mutex_unlock(&server->write_lock);
}

json_t *wire_message(const char *id, const char *method, json_t *params)
{
    return json_pack("{ss ss* ss so}", "jsonrpc", "2.0", "id", id, "method", method, "params", params);
}

json_t *wire_server_info(void)
{
    return json_pack("{ss ss}", "name", "stile", "version", STILE_VERSION);
}

/* `response` may be NULL. */
static void give_back_share(struct server *server, struct batch *batch, json_t *response)
{
    pthread_mutex_lock(&server->write_lock);
    if (response)
        json_array_append_new(batch->responses, response);
    if (--batch->shares == 0) {
        if (json_array_size(batch->responses))
            wire_write(server, TAKE(batch->responses));
        json_decref(batch->responses);
        free(batch);
    }
    pthread_mutex_unlock(&server->write_lock);
}

static void respond(struct server *server, struct route *route, const char *kind, json_t *value)
{
    /* An id that could not be read is null in JSON-RPC, and left out since revision 2025-11-25. */
    json_t *id = route->id || route->modern || route->omits_unknown_id ? TAKE(route->id) : json_null();
    json_t *response = json_pack("{ss so* so}", "jsonrpc", "2.0", "id", id, kind, value);
    if (route->batch)
        give_back_share(server, TAKE(route->batch), response);
    else
        wire_send(server, response);
}

void wire_result(struct server *server, struct route *route, json_t *result)
{
    if (route->modern) {
        if (!json_object_get(result, "resultType"))
            json_object_set_new(result, "resultType", json_string("complete"));
        json_object_set_new(result, "_meta", json_pack("{so}", META_PREFIX "serverInfo", wire_server_info()));
    }
    respond(server, route, "result", result);
}

void wire_error(struct server *server, struct route *route, enum rpc_error code, json_t *data,
                const char *format, ...)
{
    char message[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    respond(server, route, "error",
            json_pack("{si so so*}", "code", code, "message", json_text(message), "data", data));
}

void wire_silence(struct server *server, struct route *route)
{
    json_decref(TAKE(route->id));
    if (route->batch)
        give_back_share(server, TAKE(route->batch), NULL);
}
