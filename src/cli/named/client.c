#include "cli/named/client.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/process.h"
#include "cli/named/registry.h"
#include "cli/options.h"
#include "session/git_variables.h"
#include "view/editors.h"
#include "view/git_identity.h"
#include "view/registries.h"
#include "workspace/environment.h"

#define STEP "call the session"
/* With the console's signals and the command's stops. */
#define WATCHES_MAX (STREAMS_WATCHES_MAX + 2)
/* How long it waits for a session that is stopped, and for the result of a call that was told to end. */
#define STOPPED_SECONDS 3
#define ENDING_SECONDS 10

int client_connect(struct client *client, const char *name, struct error *error)
{
    *client = (struct client){.name = name, .channel = -1, .pause = PTHREAD_MUTEX_INITIALIZER};
    client->socket = registry_connect(name, error);
    return client->socket < 0 ? client->socket : 0;
}

static void send_byte(int socket, int value)
{
    send(socket, &(unsigned char){(unsigned char)value}, 1, MSG_NOSIGNAL | MSG_DONTWAIT);
}

static void pass_signal(void *context, int number)
{
    struct client *client = context;
    client->ending |= number == SIGINT || number == SIGTERM || number == SIGHUP || number == SIGQUIT;
    send_byte(client->channel, number);
}

static bool session_has_spoken(void *client)
{
    return poll(&(struct pollfd){((struct client *)client)->socket, POLLIN}, 1, 0) > 0;
}

static bool stop_ready(struct watch *watch, short events)
{
    (void)events;
    unsigned char number;
    if (TEMP_FAILURE_RETRY(read(watch->fd, &number, 1)) != 1)
        watch->fd = -1;
    else if (number == SIGTSTP || number == SIGSTOP || number == SIGTTIN || number == SIGTTOU)
        console_command_stopped(watch->context, number);
    return true;
}

/* The session still sends its result, so the caller knows when the call's processes are dead. */
static void cancel(struct client *client)
{
    client->ending = true;
    shutdown(client->socket, SHUT_WR);
}

static int malformed(const struct client *client, struct error *error)
{
    return error_set(error, EBADMSG, STEP, "the session %s sent a malformed message", client->name);
}

static int answer_question(struct client *client, const struct protocol_message *message, struct error *error)
{
    struct question question = {0};
    bool interrupted;
    if (message->fd_count != 1 || !protocol_decode_question(&message->body, &question))
        return malformed(client, error);
    enum answer answer = terminal_ask(&question, message->fds[0], &interrupted);
    /* While a command runs, the signal is the command's, and the console passes it on. */
    if (interrupted && !client->relays) {
        client->interrupted = true;
        cancel(client);
    }
    send_byte(message->fds[0], (int)answer);
    return 0;
}

static int attach_streams(struct client *client, struct protocol_message *message, struct error *error)
{
    int64_t uid, gid, present = 0;
    if (client->channel >= 0 || message->fd_count != 2 || !protocol_decode_pair(&message->body, &uid, &gid))
        return malformed(client, error);
    struct streams_request request = {message->fds[0], client->outputs, (uid_t)uid,
                                      (gid_t)gid,      &client->pause,  client->keys};
    struct console *console = &client->console;
    client->channel = fd_take(&message->fds[1]);
    *console = (struct console){.pass = pass_signal, .is_needed = session_has_spoken, .context = client};
    client->stops = (struct watch){client->channel, POLLIN, stop_ready, console};
    int r;
    if ((r = console_catch_signals(console, error)) < 0 ||
        (r = streams_open(&request, &console->streams, error)) < 0)
        return r;
    int fds[3];
    size_t count = 0;
    for (int stream = 0; stream < 3; stream++)
        if ((fds[count] = streams_inside(console->streams)[stream]) >= 0) {
            present |= 1 << stream;
            count++;
        }
    AUTO_BUF struct buf body = {0};
    protocol_encode_pair(present, streams_terminal(console->streams) + 1, &body);
    r = protocol_send(client->channel, PROTOCOL_STREAMS, &body, fds, count);
    client->relays = console_start(console);
    /* A session that gave the call up says why in its result. */
    return r < 0 && r != -EPIPE ? error_from(error, r, STEP, "cannot hand over the streams") : 0;
}

/* Returns 1 once the result is there. */
static int take_message(struct client *client, struct error *error)
{
    AUTO_PROTOCOL_MESSAGE struct protocol_message message = {0};
    int r = protocol_receive(client->socket, &message);
    if (r == -EPROTONOSUPPORT) {
        (void)error_set(error, -r, STEP, "the session %s is of stile version %s, and this is version %s",
                        client->name, message.header.version, PROTOCOL_VERSION);
        return error_remedy(error, "End it with `stile session stop %s`, and start it again", client->name);
    }
    if (r == -EPIPE)
        return error_set(error, EPIPE, STEP, "the session %s ended before it gave a result", client->name);
    if (r < 0)
        return error_from(error, r, STEP, "cannot read from the session %s", client->name);
    if (message.header.kind == PROTOCOL_QUESTION)
        return answer_question(client, &message, error);
    if (message.header.kind == PROTOCOL_READY)
        return attach_streams(client, &message, error);
    bool valid =
        message.header.kind == PROTOCOL_RESULT && protocol_decode_reply(&message.body, &client->reply);
    return valid ? 1 : malformed(client, error);
}

/* The client catches the signals that would end it, and the session keeps the time limit, so a session that
 * hangs would hold it for ever. Looks are counted, and not time, since the client may be suspended too. */
static int check_session(struct client *client, struct error *error)
{
    struct ucred peer = {0};
    if (clock_now() < client->next_look)
        return 0;
    client->next_look = clock_now() + SECOND;
    getsockopt(client->socket, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer});
    client->looks_stopped = process_is_stopped(peer.pid) ? client->looks_stopped + 1 : 0;
    client->looks_ending += client->ending;
    if (client->looks_stopped >= STOPPED_SECONDS) {
        (void)error_set(error, ETIMEDOUT, STEP, "the session %s is stopped", client->name);
        return error_remedy(error, "Resume it with `kill -CONT %d`, or end it with `stile session stop %s`",
                            peer.pid, client->name);
    }
    if (client->looks_ending <= ENDING_SECONDS)
        return 0;
    (void)error_set(error, ETIMEDOUT, STEP,
                    "the session %s has not ended the call after %d s, and it may still be running",
                    client->name, ENDING_SECONDS);
    return error_remedy(error, "`stile session stop %s` ends it", client->name);
}

static int await_result(struct client *client, int stop_fd, struct error *error)
{
    client->next_look = clock_now() + SECOND;
    for (;;) {
        struct watch *watches[WATCHES_MAX];
        struct pollfd events[2 + WATCHES_MAX] = {{client->socket, POLLIN}, {stop_fd, POLLIN}};
        size_t count = 0;
        if (client->relays)
            watches[count++] = &client->console.watch;
        for (struct watch **relay = client->relays; relay && *relay; relay++)
            watches[count++] = *relay;
        if (client->relays)
            watches[count++] = &client->stops;
        for (size_t i = 0; i < count; i++)
            events[2 + i] = (struct pollfd){watches[i]->fd, watches[i]->events};
        if (TEMP_FAILURE_RETRY(poll(events, 2 + count, clock_poll_timeout(client->next_look))) < 0)
            return error_system(error, STEP, "poll failed");
        for (size_t i = 0; i < count; i++)
            if (events[2 + i].revents)
                watches[i]->ready(watches[i], events[2 + i].revents);
        if (events[1].revents) {
            cancel(client);
            stop_fd = -1;
        }
        int r = events[0].revents ? take_message(client, error) : check_session(client, error);
        if (r != 0)
            return r < 0 ? r : 0;
    }
}

static int exchange(struct client *client, struct protocol_request *request, int stop_fd, struct error *error)
{
    AUTO_FREE char *directory = getcwd(NULL, 0);
    AUTO_BUF struct buf body = {0};
    request->directory = directory;
    protocol_encode_request(request, &body);
    request->directory = NULL;
    int r = protocol_send(client->socket, PROTOCOL_REQUEST, &body, NULL, 0);
    /* A session that refuses the request has said why before it hung up. */
    if (r < 0 && r != -EPIPE && r != -ECONNRESET)
        return error_from(error, r, STEP, "cannot send the request");
    if ((r = await_result(client, stop_fd, error)) < 0)
        cancel(client);
    console_close(&client->console, &client->reply.result);
    return r;
}

int client_run(struct client *client, const struct run_request *request, struct error *error)
{
    AUTO(protocol_request_free)
    struct protocol_request sent = {.written = getenv("PWD"),
                                    .script = request->script,
                                    .timeout = request->timeout,
                                    .capture = request->streams == RUN_CAPTURE,
                                    .umask = umask(0),
                                    .explain = request->explain};
    umask((mode_t)sent.umask);
    for (char *const *word = request->argv; word && *word; word++)
        strv_add(&sent.argv, *word);
    environment_list_per_call(&sent.environment);
    registries_list_plain_variables(&sent.environment);
    if (!sent.capture)
        editors_list(&sent.environment);
    git_variables_list(&sent.environment);
    git_identity_add_variables(NULL, &sent.environment);
    client->outputs = !sent.capture;
    client->keys = request->keys;
    return exchange(client, &sent, -1, error);
}

int client_call(struct client *client, const char *tool, const json_t *arguments, int stop_fd,
                struct error *error)
{
    AUTO_BUF struct buf text = {0};
    json_add_compact(&text, arguments);
    int r =
        exchange(client, &(struct protocol_request){.tool = tool, .arguments = text.data}, stop_fd, error);
    /* The signal is `stop_fd`'s to report. */
    client->interrupted = false;
    return r;
}

void client_close(struct client *client)
{
    fd_close(&client->socket);
    fd_close(&client->channel);
    protocol_reply_free(&client->reply);
    if (client->interrupted)
        terminal_deliver_signals();
}
