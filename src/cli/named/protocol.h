/* What a named session and its client say to each other. Each call has a connection of its own:
 *
 *   client         session
 *   REQUEST ─────▶
 *           ◀───── QUESTION, with a socket for the answer: one byte (any number, at any time)
 *           ◀───── READY, with the sandbox's root and a socket (for a run). On that socket:
 *   STREAMS ─────▶
 *   a byte  ─────▶ for each signal
 *           ◀───── a byte for each signal that stops the command
 *           ◀───── RESULT
 *
 * The client sends nothing more on the connection itself, so the session sees it become readable only when
 * the client shuts it down or dies. That cancels the call.
 *
 * A message is a header and a body of fields. A field is a letter, any bytes but NUL, and a NUL. The header
 * never changes, so that any two versions can tell each other that they differ. */
#pragma once

#include <sys/types.h>

#include "session/session.h"

/* The number rises with every change to the messages. */
#define PROTOCOL_VERSION STILE_VERSION "/4"
#define PROTOCOL_BODY_MAX (64 * MIB)
#define PROTOCOL_FIELDS_MAX (1 << 20)
#define PROTOCOL_FDS_MAX 3

enum protocol_kind {
    PROTOCOL_REQUEST = 1,
    PROTOCOL_QUESTION,
    PROTOCOL_READY,
    PROTOCOL_STREAMS,
    PROTOCOL_RESULT,
};

struct protocol_header {
    char magic[8];
    char version[32];
    uint32_t kind, length;
};

struct protocol_message {
    struct protocol_header header; /* its version ends in a NUL */
    struct buf body;
    int fds[PROTOCOL_FDS_MAX];
    size_t fd_count;
};

/* Each returns a negative errno on failure. */
MUST_CHECK int protocol_send(int socket, enum protocol_kind kind, const struct buf *body, const int *fds,
                             size_t count);
/* -EPIPE at the end of the stream, -EPROTONOSUPPORT for another version, -EBADMSG or -EMSGSIZE for what is no
 * message. The zeroed message is to be freed either way. */
MUST_CHECK int protocol_receive(int socket, struct protocol_message *message);
void protocol_message_free(struct protocol_message *message);
#define AUTO_PROTOCOL_MESSAGE AUTO(protocol_message_free)

/* The decoders fill a zeroed value, whose strings point into the body. They return false if it is malformed.
 */

struct protocol_request {
    const char *directory, *written; /* the second as PWD has it */
    /* A tool call, */
    const char *tool, *arguments;
    /* or else a run, of `script` or `argv`. */
    const char *script;
    struct strv argv, environment;
    int64_t timeout, capture, umask, explain;
};

void protocol_encode_request(const struct protocol_request *request, struct buf *body);
bool protocol_decode_request(const struct buf *body, struct protocol_request *request);
void protocol_request_free(struct protocol_request *request);

void protocol_encode_question(const struct question *question, struct buf *body);
bool protocol_decode_question(const struct buf *body, struct question *question);

/* READY says whom the command runs as. STREAMS says which of the three streams have a descriptor, as bits,
 * and which is the terminal, counted from 1. */
void protocol_encode_pair(int64_t first, int64_t second, struct buf *body);
bool protocol_decode_pair(const struct buf *body, int64_t *first, int64_t *second);

/* Of the result, only what decides the exit status and what is printed. It owns all that it holds. */
struct protocol_reply {
    struct result result;
    char *object; /* the whole result as JSON, or NULL */
};

void protocol_encode_reply(const struct result *result, bool with_object, struct buf *body);
bool protocol_decode_reply(const struct buf *body, struct protocol_reply *reply);
void protocol_reply_free(struct protocol_reply *reply);

/* The variables that describe a terminal, which a session has none of. Ends with NULL. */
extern const char *const protocol_terminal_variables[];
