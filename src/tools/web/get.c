/* The calling thread waits for stile-fetch, while a second one serves its requests for connections (see
 * helpers/web/protocol.h). The helper is not trusted: each request is counted, checked and recorded here. */
#include "tools/web/get.h"

#include <errno.h>
#include <pthread.h>
#include <string.h>
#include <sys/socket.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/process.h"
#include "base/text.h"
#include "helpers/web/protocol.h"
#include "net/connect.h"
#include "net/journal.h"
#include "policy/reach.h"
#include "tools/web/relay.h"

#define STEP "fetch"
#define FETCH_MEMORY (128 * MIB)

struct fetch_dialer {
    const struct timed_call *web;
    const struct web_request *request;
    struct net_config config;
    int control;
    unsigned connections;
    bool reset;         /* the last connection broke */
    bool denied;        /* `error` is a refusal by the rules */
    struct error error; /* why a connection was not made */
    char *hop;          /* the URL that it was for */
    json_t *report;
};

static int configure(struct fetch_dialer *dialer, struct error *error)
{
    struct net_config *config = &dialer->config;
    int r = policy_reach(dialer->web->call->policy, config, error);
    config->open = config->open || !config->host_count || dialer->request->reach != REACH_POLICY;
    if (r == 0 && dialer->request->reach == REACH_OPERATOR)
        r = net_config_allow_address(config, "0.0.0.0/0", error);
    if (r == 0 && dialer->request->reach == REACH_OPERATOR)
        r = net_config_allow_address(config, "::/0", error);
    return r;
}

/* Local addresses bypass the proxy, for which "localhost" would be its own machine. */
static bool is_local(const char *host)
{
    struct address address;
    const struct ranges none = {0};
    return strcasecmp(host, "localhost") == 0 ||
           (address_parse(host, &address) && address_refusal(&address, &none, &none));
}

static int connect_checked(struct fetch_dialer *dialer, const char *host, uint16_t port,
                           struct address_text *peer)
{
    struct net_config config = dialer->config;
    struct address address;
    if (!config.open && !net_config_lists(&config, host, port)) {
        AUTO_FREE char *flag = host_flag(host, port);
        int r =
            error_set(&dialer->error, EACCES, STEP, "%.253s, port %u, is not on the allow-list", host, port);
        return address_parse(host, &address) ? r : error_remedy(&dialer->error, "%s would allow it", flag);
    }
    if (dialer->request->reach == REACH_OPERATOR && is_local(host))
        config.proxy = (struct proxy){0};
    /* The helper is silent while it waits, so its socket turns readable only when the call is over. */
    struct connect_request request = {host, port, dialer->web->deadline, .cancel_fd = dialer->control};
    return net_connect(&config, &request, peer, &dialer->error);
}

static int dial(struct fetch_dialer *dialer, const json_t *message)
{
    struct tool_call *call = dialer->web->call;
    json_int_t port = json_integer_value(json_object_get(message, "port"));
    AUTO_FREE char *host = text_visible(web_string(message, "host"));
    free(dialer->hop);
    dialer->hop = text_visible(web_string(message, "url"));
    if (dialer->connections++ > dialer->request->redirects)
        return error_set(&dialer->error, EPROTO, STEP, "the helper asked for too many connections");
    if (port < 1 || port > UINT16_MAX)
        return error_set(&dialer->error, EINVAL, STEP, "%lld is not a port", port);
    struct address_text peer = {""};
    AUTO_CLOSE int server = connect_checked(dialer, host, (uint16_t)port, &peer);
    dialer->denied = server == -EACCES;
    const char *event = server >= 0 ? EVENT_CONNECTED : dialer->denied ? EVENT_REFUSED : EVENT_FAILED;
    json_t *details =
        json_pack("{so sI so so}", "host", json_text(host), "port", port, server < 0 ? "reason" : "address",
                  json_text(server < 0 ? dialer->error.cause : peer.text), "url", json_text(dialer->hop));
    int r = call->host->record(call, event, details, &dialer->error);
    return r < 0 ? r : fd_take(&server);
}

static int serve_connection(struct fetch_dialer *dialer, const json_t *message)
{
    AUTO_CLOSE int server = dial(dialer, message);
    int ends[2];
    if (server < 0)
        return server;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) < 0)
        return error_system(&dialer->error, STEP, "cannot make a socket pair");
    int r = fd_send(dialer->control, "{}", 2, &ends[1], 1);
    fd_close(&ends[1]);
    if (r == 0)
        dialer->reset = !web_relay(ends[0], server, dialer->control);
    /* Closing is not enough while a sandbox that another thread is starting has a copy. */
    shutdown(ends[0], SHUT_RDWR);
    shutdown(server, SHUT_RDWR);
    fd_close(&ends[0]);
    return r;
}

static void *serve(void *context)
{
    struct fetch_dialer *dialer = context;
    AUTO_FREE char *text = xalloc(WEB_MESSAGE_MAX);
    for (size_t no_fds = 0; !dialer->report;) {
        ssize_t length = fd_receive(dialer->control, text, WEB_MESSAGE_MAX, NULL, &no_fds);
        AUTO_JSON json_t *message = length > 0 ? json_loadb(text, (size_t)length, 0, NULL) : NULL;
        if (!message)
            break;
        if (!json_object_get(message, "host"))
            dialer->report = json_incref(message);
        else if (serve_connection(dialer, message) < 0)
            break;
    }
    shutdown(dialer->control, SHUT_WR);
    return NULL;
}

/* Gives the helper's end of the socket, with the request waiting in it. */
static int open_control(struct fetch_dialer *dialer, struct error *error)
{
    const struct web_request *request = dialer->request;
    AUTO_JSON json_t *message =
        json_pack("{so so si sI}", "url", json_text(request->url), "headers", json_texts(request->headers),
                  "redirects", (int)request->redirects, "limit", (json_int_t)request->limit);
    AUTO_BUF struct buf text = {0};
    json_add_compact(&text, message);
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return error_system(error, STEP, "cannot make a socket pair");
    dialer->control = ends[0];
    AUTO_CLOSE int child_end = ends[1];
    int r = fd_send(dialer->control, text.data, text.length, NULL, 0);
    return r < 0 ? error_from(error, r, STEP, "cannot pass the request") : fd_take(&child_end);
}

static bool run_helper(struct fetch_dialer *dialer, struct buf *body)
{
    AUTO_FREE char *helper = NULL;
    struct error error;
    pthread_t thread;
    int r = configure(dialer, &error);
    if (r == 0)
        r = program_find_helper("stile-fetch", &helper, &error);
    AUTO_CLOSE int input = r < 0 ? r : open_control(dialer, &error);
    if (input >= 0 && (r = -pthread_create(&thread, NULL, serve, dialer)) < 0)
        r = error_from(&error, r, STEP, "cannot start a thread");
    if (input < 0 || r < 0) {
        result_fail(dialer->web->call->result, STATUS_FAILED, &error);
        return false;
    }
    AUTO_STRV struct strv remarks = {0};
    struct helper_step step = {"the download", (char *[]){helper, NULL}, input, FETCH_MEMORY,
                               dialer->request->limit};
    bool ran = helper_step_run(dialer->web, &step, body, &remarks);
    shutdown(input, SHUT_RDWR);
    pthread_join(thread, NULL);
    return ran;
}

static void explain_connection(const struct fetch_dialer *dialer, struct result *result)
{
    int code = dialer->error.code;
    enum status status = dialer->denied                               ? STATUS_DENIED
                         : code == ETIMEDOUT                          ? STATUS_TIMEOUT
                         : code == EINVAL && dialer->connections == 1 ? STATUS_INVALID
                                                                      : STATUS_FAILED;
    AUTO_FREE char *message = error_message(&dialer->error);
    if (dialer->connections > 1)
        result_refuse(result, status, "redirected to %.300s: %s", dialer->hop, message);
    else
        result_refuse(result, status, "%s", message);
}

static bool judge(const struct fetch_dialer *dialer, const json_t *report, struct result *result)
{
    const char *fault = web_string(report, "fault");
    AUTO_FREE char *message = text_visible(web_string(report, "message"));
    if (dialer->error.code)
        explain_connection(dialer, result);
    else if (!report)
        result_refuse(result, STATUS_FAILED, "the download's helper gave no report");
    else if (fault[0])
        result_refuse(result,
                      text_equal(fault, "invalid")   ? STATUS_INVALID
                      : text_equal(fault, "refused") ? STATUS_DENIED
                                                     : STATUS_FAILED,
                      "%.1000s", message);
    else if (dialer->reset && json_is_false(json_object_get(report, "framed")))
        strv_add(&result->notes,
                 "The server reset the connection and gave no length: the end may be missing.");
    return report && !dialer->error.code && !fault[0];
}

bool web_get(const struct timed_call *web, const struct web_request *request, struct web_response *response)
{
    struct fetch_dialer dialer = {web, request, .control = -1};
    bool whole = run_helper(&dialer, &response->body) && judge(&dialer, dialer.report, web->call->result);
    response->report = dialer.report;
    response->status = (int)json_integer_value(json_object_get(dialer.report, "status"));
    response->url = web_string(dialer.report, "url");
    response->headers = json_object_get(dialer.report, "headers");
    fd_close(&dialer.control);
    net_config_free(&dialer.config);
    free(dialer.hop);
    return whole;
}

void web_response_free(struct web_response *response)
{
    buf_free(&response->body);
    json_decrefp(&response->report);
}
