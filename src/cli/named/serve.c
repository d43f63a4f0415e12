#include "cli/named/serve.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/path.h"
#include "base/text.h"
#include "cli/front.h"
#include "cli/named/protocol.h"
#include "cli/named/registry.h"
#include "view/settings_filter.h"

/* A client sends its request at once. One that does not must not keep a thread. */
#define REQUEST_PATIENCE_SECONDS 30

struct client_connection {
    const struct served *served;
    int socket;
    pthread_mutex_t sending; /* a question about a host comes from another thread */
};

static int send_message(struct client_connection *connection, enum protocol_kind kind, const struct buf *body,
                        const int *fds, size_t count)
{
    pthread_mutex_lock(&connection->sending);
    int r = protocol_send(connection->socket, kind, body, fds, count);
    pthread_mutex_unlock(&connection->sending);
    return r;
}

/* Sends a message with `also`, unless that is -1, and a new socket. Returns the other end of that once the
 * client has written to it; -ECANCELED if it gave up first. */
static int ask_client(struct client_connection *connection, enum protocol_kind kind, const struct buf *body,
                      int also)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return -errno;
    AUTO_CLOSE int near = ends[0];
    int fds[] = {also, ends[1]};
    int r = send_message(connection, kind, body, fds + (also < 0), also < 0 ? 1 : 2);
    fd_close(&ends[1]);
    if (r < 0)
        return r == -EPIPE ? -ECANCELED : r;
    struct pollfd events[] = {{near, POLLIN}, {connection->socket, POLLIN}};
    if (TEMP_FAILURE_RETRY(poll(events, COUNT(events), -1)) < 0)
        return -errno;
    return events[1].revents ? -ECANCELED : fd_take(&near);
}

static enum answer confirm(void *connection, const struct question *question)
{
    AUTO_BUF struct buf body = {0};
    protocol_encode_question(question, &body);
    AUTO_CLOSE int channel = ask_client(connection, PROTOCOL_QUESTION, &body, -1);
    unsigned char answer;
    if (channel < 0 || read(channel, &answer, 1) != 1 ||
        answer > (question->session_choice ? ANSWER_SESSION : ANSWER_ONCE))
        return ANSWER_NOBODY;
    return (enum answer)answer;
}

static int read_streams(int channel, struct run_wiring *wiring)
{
    AUTO_PROTOCOL_MESSAGE struct protocol_message message = {0};
    int64_t present, terminal;
    int r = protocol_receive(channel, &message);
    if (r < 0)
        return r == -EPIPE ? -ECANCELED : r;
    if (message.header.kind != PROTOCOL_STREAMS ||
        !protocol_decode_pair(&message.body, &present, &terminal) || present >> 3 ||
        (size_t)__builtin_popcountll((uint64_t)present) != message.fd_count || terminal > 3 ||
        (terminal && !(present >> (terminal - 1) & 1)))
        return -EBADMSG;
    for (size_t stream = 0, taken = 0; stream < 3; stream++)
        wiring->inside[stream] = present >> stream & 1 ? fd_take(&message.fds[taken++]) : -1;
    wiring->terminal = (int)terminal - 1;
    return 0;
}

static int connect_streams(void *connection, const struct streams_request *request, struct run_wiring *wiring,
                           struct error *error)
{
    AUTO_BUF struct buf body = {0};
    protocol_encode_pair(request->uid, request->gid, &body);
    AUTO_CLOSE int channel = ask_client(connection, PROTOCOL_READY, &body, request->root);
    int r = channel < 0 ? channel : read_streams(channel, wiring);
    if (r < 0)
        return error_from(error, r, "connect streams", "the client handed over none");
    wiring->signals = fd_take(&channel);
    return 0;
}

/* A command must never run in another directory than the one that it was meant for. */
static bool check_directory(const struct served *served, const char *directory, struct result *result)
{
    const struct workspace *workspace = session_workspace(served->session);
    AUTO_FREE char *clean = directory ? path_clean("/", directory) : NULL;
    if (text_equal(clean, directory) && !path_within(clean, &workspace->hidden) &&
        (path_within(clean, &workspace->roots) || path_within(clean, &workspace->read)))
        return true;
    result_refuse(
        result, STATUS_INVALID,
        "the current directory, %s, is not one that this session shows. Change to its workspace, %s, or "
        "start a session here",
        directory ? directory : "which was deleted", workspace->path);
    return false;
}

bool serve_policy_names(const struct policy *policy, const char *variable)
{
    size_t length = strcspn(variable, "=");
    /* npm reads its own in any case. */
    bool is_npms = strncasecmp(variable, "npm_config_", strlen("npm_config_")) == 0;
    STRV_FOREACH (entry, &policy->env)
        if (strcspn(entry, "=") == length && (is_npms ? strncasecmp : strncmp)(entry, variable, length) == 0)
            return true;
    return false;
}

/* The client's has lost its login, and the session's has a placeholder for that. */
static bool session_has_login_for(const struct session *session, const char *assignment)
{
    AUTO_FREE char *name = xstrndup(assignment, strcspn(assignment, "="));
    const char *own = session_variable(session, name) ?: "";
    AUTO_FREE char *bare = text_has_login(own) ? settings_screen(own, NULL) : NULL;
    return bare && text_equal(bare, assignment + strlen(name) + 1);
}

static void serve_run(struct client_connection *connection, const struct protocol_request *sent,
                      const struct caller *caller, struct result *result)
{
    const struct served *served = connection->served;
    if (!check_directory(served, sent->directory, result))
        return;
    AUTO_STRV struct strv environment = {0};
    STRV_FOREACH (assignment, &sent->environment)
        if (!serve_policy_names(served->policy, assignment) &&
            !session_has_login_for(served->session, assignment))
            strv_add(&environment, assignment);
    struct run_request request = {sent->argv.items, sent->script, sent->timeout,
                                  sent->capture ? RUN_CAPTURE : RUN_STREAM, .explain = sent->explain};
    struct run_peer peer = {sent->directory, sent->written,
                            &environment,    sent->umask == served->umask ? -1 : (int)sent->umask,
                            connect_streams, connection};
    front_run(served->session, &request, &peer, caller, result);
}

/* A one-shot call's relative paths start at the current directory, since that is its workspace. These are the
 * arguments that are paths, and whether leaving one out means that directory. */
static const struct {
    const char *tool, *argument;
    bool implied;
} path_arguments[] = {
    {"terminal", "workdir", true},
    {"search_files", "path", true},
    {"read_file", "path"},
    {"write_file", "path"},
    {"patch", "path"},
    {"delete_file", "path"},
    {"move_file", "path"},
    {"move_file", "to"},
};

static bool anchor_paths(const struct served *served, const struct protocol_request *sent, json_t *arguments,
                         struct result *result)
{
    bool at_top = text_equal(sent->directory, session_workspace(served->session)->path);
    for (size_t i = 0; i < COUNT(path_arguments); i++) {
        const json_t *value = json_object_get(arguments, path_arguments[i].argument);
        const char *path = !value || json_is_null(value) ? "" : json_string_value(value);
        if (!text_equal(sent->tool, path_arguments[i].tool) || !path || path[0] == '/' ||
            text_equal(path, "~") || text_after(path, "~/") ||
            (path[0] ? at_top : !path_arguments[i].implied))
            continue;
        if (!check_directory(served, sent->directory, result))
            return false;
        AUTO_FREE char *whole = path[0] ? path_join(sent->directory, path) : xstrdup(sent->directory);
        /* "." names the workspace even where its path is not UTF-8. */
        json_t *anchored = json_string(at_top ? "." : whole);
        if (!anchored) {
            result_refuse(result, STATUS_INVALID, "the current directory's path is not UTF-8");
            return false;
        }
        json_object_set_new(arguments, path_arguments[i].argument, anchored);
    }
    return true;
}

static void serve_call(const struct served *served, const struct protocol_request *sent,
                       const struct caller *caller, struct result *result)
{
    AUTO_JSON json_t *arguments = json_loads(sent->arguments, JSON_REJECT_DUPLICATES, NULL);
    if (!json_is_object(arguments))
        result_refuse(result, STATUS_INVALID, "the arguments must be a JSON object");
    else if (anchor_paths(served, sent, arguments, result))
        front_call(served->session, sent->tool, arguments, caller, result);
}

void serve_connection(const struct served *served, int socket)
{
    struct client_connection connection = {served, socket, PTHREAD_MUTEX_INITIALIZER};
    const struct caller caller = {confirm, &connection, socket};
    AUTO_PROTOCOL_MESSAGE struct protocol_message message = {0};
    AUTO(protocol_request_free) struct protocol_request request = {0};
    AUTO(result_free) struct result result = {0};
    if (!registry_peer_is_owner(socket))
        return;
    setsockopt(socket, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){REQUEST_PATIENCE_SECONDS},
               sizeof(struct timeval));
    /* A client of another version learns that from the header of this reply. */
    int r = protocol_receive(socket, &message);
    if (r < 0 || message.header.kind != PROTOCOL_REQUEST || !protocol_decode_request(&message.body, &request))
        result_refuse(&result, STATUS_INVALID, "the session cannot read the request: %s",
                      strerror(r < 0 ? -r : EBADMSG));
    else if (request.tool)
        serve_call(served, &request, &caller, &result);
    else
        serve_run(&connection, &request, &caller, &result);
    AUTO_BUF struct buf body = {0};
    protocol_encode_reply(&result, request.tool || request.capture, &body);
    /* A client that is gone needs no result, and one that gets none says so. */
    send_message(&connection, PROTOCOL_RESULT, &body, NULL, 0);
}
