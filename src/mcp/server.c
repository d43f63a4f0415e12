/* The threads, the reader's turn, and the end. See internal.h. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sodium.h>
#include <unistd.h>

#include "base/alloc.h"
#include "mcp/internal.h"

/* Lets `printf REQUESTS | stile mcp` get its answers, and is over before a client follows up with SIGTERM. */
#define CLOSING_GRACE SECOND

/* Returns false once nothing more will be read. */
static bool fill(struct server *server)
{
    const struct mcp_options *options = server->options;
    while (!server->write_failure) {
        /* Asking for no event on the output still reports that its reader has gone. */
        struct pollfd events[] = {{options->input, POLLIN}, {options->stop_fd, POLLIN}, {options->output, 0}};
        if (poll(events, COUNT(events), clock_poll_timeout(calls_report_progress(server))) <= 0)
            continue;
        if (events[1].revents || events[2].revents)
            break;
        ssize_t got = read(options->input, server->unread, sizeof server->unread);
        if (got < 0 && (errno == EAGAIN || errno == EINTR))
            continue;
        if (got < 0 && errno != ECONNRESET)
            server->read_failure = -errno;
        server->unread_start = 0;
        server->unread_end = got > 0 ? (size_t)got : 0;
        return got > 0;
    }
    return false;
}

/* Handles one line. Returns false after the last, which need not end in a newline. */
static bool read_line(struct server *server)
{
    bool more = true;
    while (!server->frame.complete && (server->unread_start < server->unread_end || (more = fill(server))))
        server->unread_start += frame_feed(&server->frame, server->unread + server->unread_start,
                                           server->unread_end - server->unread_start);
    if (more || server->unread_end == 0)
        dispatch_line(server);
    frame_reset(&server->frame);
    return more;
}

static bool client_has_left(const struct server *server, int milliseconds)
{
    struct pollfd events[] = {{server->options->stop_fd, POLLIN}, {server->options->output, 0}};
    return server->write_failure || poll(events, COUNT(events), milliseconds) > 0;
}

/* With the lock held, and still in the reader's turn. */
static void wind_down(struct server *server)
{
    int64_t deadline = clock_now() + CLOSING_GRACE;
    bool left = client_has_left(server, 0);
    server->closing = true;
    pthread_cond_broadcast(&server->answers);
    while (server->calls && !left && clock_now() < deadline) {
        pthread_cond_broadcast(&server->work);
        pthread_mutex_unlock(&server->lock);
        left = client_has_left(server, 1);
        pthread_mutex_lock(&server->lock);
    }
    for (struct mcp_call *call = server->calls; call; call = call->next)
        call_cancel(call);
    server->ended = true;
    pthread_cond_broadcast(&server->work);
}

static void *work(void *context)
{
    struct server *server = context;
    pthread_mutex_lock(&server->lock);
    for (;;) {
        if (server->waiting && server->running < CALLS_RUNNING_MAX) {
            call_run_next(server);
        } else if (server->ended) {
            break;
        } else if (server->reading) {
            pthread_cond_wait(&server->work, &server->lock);
        } else {
            server->reading = true;
            pthread_mutex_unlock(&server->lock);
            bool more = read_line(server);
            pthread_mutex_lock(&server->lock);
            if (!more)
                wind_down(server);
            server->reading = false;
        }
    }
    pthread_mutex_unlock(&server->lock);
    return NULL;
}

/* With the thread that called mcp_serve there is always one more than there are calls running: the reader. */
int server_provide_thread(struct server *server)
{
    if (server->thread_count > server->waiting + server->running || server->thread_count == CALLS_RUNNING_MAX)
        return 0;
    int code = pthread_create(&server->threads[server->thread_count], NULL, work, server);
    if (code == 0)
        server->thread_count++;
    return -code;
}

int mcp_serve(const struct mcp_options *options, struct error *error)
{
    if (sodium_init() < 0)
        return error_set(error, EIO, "start the MCP server", "libsodium cannot be initialised");
    /* A write must not block, or a client that stopped reading would keep the server from ending. */
    int flags = fcntl(options->output, F_GETFL);
    if (flags < 0 || fcntl(options->output, F_SETFL, flags | O_NONBLOCK) < 0)
        return error_system(error, "start the MCP server", "cannot use the output");
    AUTO_FREE struct server *server = xalloc(sizeof *server);
    server->options = options;
    pthread_mutex_init(&server->lock, NULL);
    pthread_mutex_init(&server->write_lock, NULL);
    pthread_cond_init(&server->work, NULL);
    pthread_cond_init(&server->answers, NULL);

    work(server);
    for (size_t i = 0; i < server->thread_count; i++)
        pthread_join(server->threads[i], NULL);

    upload_free(&server->input);
    fcntl(options->output, F_SETFL, flags);
    int written = server->write_failure;
    if (server->read_failure)
        return error_from(error, server->read_failure, "serve MCP", "cannot read a request");
    if (written && written != -EPIPE && written != -ECONNRESET && written != -ECANCELED)
        return error_from(error, written, "serve MCP", "cannot write a response");
    return 0;
}
