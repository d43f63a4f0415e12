/* What the server's files share.
 *
 * Threads take turns as the reader. The one that reads a call also runs it, after waking another to read on,
 * so that no hand-off lies between a request and its response. Fields marked "reader" belong to whichever
 * thread has that turn. `write_lock` is taken before `lock`, and nothing blocks while `lock` is held. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "base/clock.h"
#include "mcp/frame.h"
#include "mcp/server.h"

#define MODERN_REVISION "2026-07-28"
#define META_PREFIX "io.modelcontextprotocol/"

/* Further calls wait their turn, up to a number and a size of requests; then they are refused. */
#define CALLS_RUNNING_MAX 64
#define CALLS_OPEN_MAX 4096
#define CALLS_BYTES_MAX (128 * MIB)
/* A stateless client need not come back for a question, so those may not use up the running places. */
#define CALLS_PARKED_MAX 32
#define PARKED_LIFETIME (600 * SECOND)
#define PROGRESS_INTERVAL SECOND
#define TICKET_BYTES 24

enum rpc_error {
    RPC_PARSE = -32700,
    RPC_REQUEST = -32600,
    RPC_METHOD = -32601,
    RPC_PARAMS = -32602,
    RPC_INTERNAL = -32603,
    RPC_VERSION = -32022,
};

/* The responses to one array of requests. They go out together, when the last share is given back. */
struct batch {
    json_t *responses;
    size_t shares;
};

/* Where a response goes. Each route is used up by one of the wire_ functions that take it. */
struct route {
    json_t *id; /* NULL if unknown */
    struct batch *batch;
    bool modern; /* the stateless revision */
    bool omits_unknown_id;
};

/* An operation's input. A zeroed one is empty. */
struct upload {
    int fd; /* if there is a length */
    size_t length;
    const char *fault;
};

struct request_message {
    struct route route;
    json_t *params; /* an object, or NULL */
    size_t size;    /* of its text */
    bool can_ask, operates;
};

struct mcp_call {
    struct server *server;
    struct mcp_call *next;
    json_t *tool, *arguments;
    size_t size;
    bool keeper, can_ask, operates;
    struct upload input;

    /* The rest is under the server's lock. */
    struct route route; /* has no id while the call is parked */
    json_t *progress_token;
    int64_t admitted, progress_due, parked;
    int cancel_fd;
    bool started, cancelled;
    bool abandoned; /* nobody wants the response */

    bool can_ask_again; /* a stateless retry declares anew what its client can do */
    bool asking, answered;
    enum answer answer;
    char ticket[2 * TICKET_BYTES + 1]; /* names the open question; empty if there is none */
};

struct server {
    const struct mcp_options *options;

    /* reader */
    char unread[65536];
    size_t unread_start, unread_end;
    struct frame frame;
    const char *revision; /* from `initialize`, or NULL */
    bool keeper, can_ask, seen_modern;
    int read_failure;
    struct upload input; /* for the next operation */

    pthread_mutex_t write_lock;
    atomic_int write_failure;

    pthread_mutex_t lock;
    pthread_cond_t work, answers;
    struct mcp_call *calls; /* oldest first */
    size_t waiting, running, bytes;
    bool reading;
    bool closing, ended; /* no answer can come any more; no call either */
    pthread_t threads[CALLS_RUNNING_MAX];
    size_t thread_count;
};

/* wire.c. Each takes over the references to the values that it is given. The lock must not be held. */
void wire_send(struct server *server, json_t *message);
/* For a caller that holds `write_lock`. */
void wire_write(struct server *server, json_t *message);
void wire_result(struct server *server, struct route *route, json_t *result);
/* `data` may be NULL. */
void wire_error(struct server *server, struct route *route, enum rpc_error code, json_t *data,
                const char *format, ...) PRINTF(5, 6);
void wire_silence(struct server *server, struct route *route);
/* A request, or a notification if `id` is NULL. */
json_t *wire_message(const char *id, const char *method, json_t *params);
json_t *wire_server_info(void);

/* dispatch.c: handles the complete line in the frame. */
void dispatch_line(struct server *server);

/* calls.c */
void call_admit(struct server *server, struct request_message *request);
/* Starts a waiting call and sees it to its response. Entered and left with the lock held. */
void call_run_next(struct server *server);
void call_cancel_id(struct server *server, const json_t *id);
/* These two need the lock. */
void call_cancel(struct mcp_call *call);
void call_attach(struct mcp_call *call, struct request_message *request);
/* Sends the progress notifications that are due, and returns when the next one is, or 0. */
int64_t calls_report_progress(struct server *server);

/* question.c */
enum answer question_ask(void *context, const struct question *question);
/* A response to one of the server's own requests; `result` is NULL for an error. */
void question_answer(struct server *server, const json_t *id, const json_t *result);
/* A stateless retry, which carries `requestState`. */
void question_resume(struct server *server, struct request_message *request);

/* streams.c: the bytes of operations. */
void upload_add(struct upload *upload, const json_t *data);
void upload_free(struct upload *upload);
/* Has the session run a call that operates. */
void streams_run(struct mcp_call *call, struct caller caller, struct result *result);

/* content.c: the result of `tools/call`. */
json_t *content_from_result(const struct result *result, bool compact);

/* server.c: makes sure of a thread for one more call. Needs the lock. */
MUST_CHECK int server_provide_thread(struct server *server);
