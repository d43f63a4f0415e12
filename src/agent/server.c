#include "agent/server.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/queue.h>
#include <sys/socket.h>
#include <sys/timerfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "agent/control.h"
#include "agent/wrapper.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/path.h"
#include "base/text.h"
#include "helpers/shell/protocol.h"
#include "net/loop.h"

#define CLIENTS_MAX 256
#define TICK (200 * MILLISECOND)
/* Where the tree has to be scanned, a tick takes at most this share of the time. */
#define TICK_SHARE 20
#define READ_SIZE (64 * KIB)
#define ANSWER_MAX (16 * KIB)

struct listener {
    struct agent_server *server;
    struct source source;
};

struct client {
    LIST_ENTRY(client) link;
    struct agent_server *server;
    struct source source;
    bool is_operator;
    struct buf message;
    struct step *step;
};

struct agent_server {
    const json_t *profile;
    const struct strv *key_files;
    struct steps *steps;
    struct loop loop;
    struct watch watch;
    struct source timer;
    struct listener shells, operators;
    LIST_HEAD(, client) clients;
    size_t count;
};

static void drop(struct client *client)
{
    AUTO_STRV struct strv unheard = {0};
    if (client->step)
        steps_end(client->server->steps, client->step, -1, &unheard);
    loop_discard(&client->server->loop, &client->source);
    buf_free(&client->message);
    LIST_REMOVE(client, link);
    client->server->count--;
    free(client);
}

/* It fits the socket's buffer, so this never waits. */
static void answer(const struct client *client, char kind, const char *text)
{
    AUTO_FREE char *message = xformat("%c%.*s", kind, (int)ANSWER_MAX, text);
    send(client->source.fd, message, strlen(message) + 1, MSG_NOSIGNAL | MSG_DONTWAIT);
}

static void answer_lines(const struct client *client, char kind, const char *label, const struct strv *lines)
{
    AUTO_BUF struct buf text = {0};
    STRV_FOREACH (line, lines) {
        AUTO_FREE char *shown = text_visible(line);
        buf_format(&text, "stile: %s: %s\n", label, shown);
    }
    answer(client, kind, buf_text(&text));
}

static int allow_path(const struct agent_server *server, const char *path, struct error *error)
{
    STRV_FOREACH (file, server->key_files)
        if (path_beneath(file, path))
            return error_set(error, EPERM, "allow", "%s is private: the agent's key may be in %s", path,
                             file);
    return steps_allow_path(server->steps, path, error);
}

static void serve_operator(const struct client *client, char kind, const char *text)
{
    struct error error;
    int r = kind == CONTROL_ALLOW_HOST ? steps_allow_host(client->server->steps, text, &error)
                                       : allow_path(client->server, text, &error);
    AUTO_FREE char *reason =
        r < 0 ? xformat("%s%s%s", error.cause, error.remedy[0] ? ". " : "", error.remedy) : NULL;
    answer(client, r < 0 ? SHELL_REFUSED : SHELL_GO, r < 0 ? reason : "");
}

/* The length of the directory, a colon, the directory, and the script. */
static void begin_step(struct client *client, const char *text)
{
    char *directory;
    size_t length = strtoul(text, &directory, 10);
    if (*directory++ != ':' || length > strlen(directory))
        return;
    AUTO_FREE char *place = xstrndup(directory, length),
                   *command = wrapper_extract(client->server->profile, directory + length);
    AUTO_STRV struct strv refusal = {0};
    if (command)
        client->step = steps_begin(client->server->steps, place, command, &refusal);
    answer_lines(client, client->step ? SHELL_GO : command ? SHELL_REFUSED : SHELL_OWN, "denied", &refusal);
}

static void end_step(struct client *client, const char *status)
{
    AUTO_STRV struct strv notes = {0};
    steps_end(client->server->steps, TAKE(client->step), (int)(strtoul(status, NULL, 10) & 0xffff), &notes);
    answer_lines(client, SHELL_GO, "note", &notes);
}

static void client_ready(void *owner, uint32_t events)
{
    struct client *client = owner;
    struct buf *message = &client->message;
    (void)events;
    ssize_t got = recv(client->source.fd, buf_reserve(message, READ_SIZE), READ_SIZE, MSG_DONTWAIT);
    if (got < 0 && errno == EAGAIN)
        return;
    if (got <= 0 || message->length + (size_t)got > SHELL_MESSAGE_MAX) {
        drop(client);
        return;
    }
    buf_commit(message, (size_t)got);
    if (!memchr(message->data + message->length - got, 0, (size_t)got))
        return;
    char kind = message->data[0];
    if (client->is_operator && kind)
        serve_operator(client, kind, message->data + 1);
    else if (kind == SHELL_BEGIN && !client->step)
        begin_step(client, message->data + 1);
    else if (kind == SHELL_END && client->step)
        end_step(client, message->data + 1);
    buf_free(message);
    if (!client->step)
        drop(client);
}

static void listener_ready(void *owner, uint32_t events)
{
    const struct listener *listener = owner;
    struct agent_server *server = listener->server;
    bool is_operator = listener == &server->operators;
    struct error ignored;
    (void)events;
    AUTO_CLOSE int fd = accept4(listener->source.fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (fd < 0 || (server->count >= CLIENTS_MAX && !is_operator))
        return;
    struct client *client = xalloc(sizeof *client);
    *client = (struct client){
        .server = server, .source = {fd_take(&fd), client_ready, client}, .is_operator = is_operator};
    LIST_INSERT_HEAD(&server->clients, client, link);
    server->count++;
    if (loop_add(&server->loop, &client->source, EPOLLIN, &ignored) < 0)
        drop(client);
}

static int set_timer(const struct agent_server *server, int64_t pause)
{
    const struct itimerspec when = {.it_value = {pause / SECOND, pause % SECOND * 1000}};
    return timerfd_settime(server->timer.fd, 0, &when, NULL);
}

static void tick(void *owner, uint32_t events)
{
    const struct agent_server *server = owner;
    int64_t began = clock_now();
    (void)events;
    steps_tick(server->steps);
    set_timer(server, TICK + (clock_now() - began) * TICK_SHARE);
}

static bool turn(struct watch *watch, short events)
{
    struct agent_server *server = watch->context;
    (void)events;
    loop_turn(&server->loop, clock_now() - MILLISECOND);
    return true;
}

int agent_server_open(const json_t *profile, const struct agent_setup *setup, struct steps *steps,
                      struct agent_server **server, struct error *error)
{
    struct agent_server *made = xalloc(sizeof *made);
    *made =
        (struct agent_server){profile,
                              &setup->key_files,
                              steps,
                              .loop.fd = -1,
                              .timer = {timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC), tick, made},
                              .shells = {made, {setup->shell_socket, listener_ready, &made->shells}},
                              .operators = {made, {setup->control_socket, listener_ready, &made->operators}}};
    int r = set_timer(made, TICK) < 0 ? error_system(error, "start the agent", "cannot make a timer")
                                      : loop_open(&made->loop, error);
    if (r < 0 || (r = loop_add(&made->loop, &made->timer, EPOLLIN, error)) < 0 ||
        (r = loop_add(&made->loop, &made->shells.source, EPOLLIN, error)) < 0 ||
        (r = loop_add(&made->loop, &made->operators.source, EPOLLIN, error)) < 0) {
        agent_server_close(made);
        return r;
    }
    made->watch = (struct watch){made->loop.fd, POLLIN, turn, made};
    *server = made;
    return 0;
}

struct watch *agent_server_watch(struct agent_server *server)
{
    return &server->watch;
}

void agent_server_close(struct agent_server *server)
{
    if (!server)
        return;
    for (struct client *one = LIST_FIRST(&server->clients), *next; one; one = next) {
        next = LIST_NEXT(one, link);
        drop(one);
    }
    fd_close(&server->timer.fd);
    fd_close(&server->loop.fd);
    free(server);
}
