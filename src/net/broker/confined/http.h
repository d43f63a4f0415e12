/* Reads HTTP/1 messages, strictly. Whatever is sent on is written anew from what was read here, so the two
 * ends cannot disagree about where a message ends. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/buf.h"

#define HEAD_LENGTH_MAX (64 * KIB)
#define HEAD_FIELDS_MAX 200
#define CHUNK_LINE_MAX 256
#define TRAILER_LENGTH_MAX (8 * KIB)

struct bytes {
    const char *data;
    size_t length;
};

struct field {
    const char *name, *value;
};

/* A zeroed one is empty. The strings point into `text`. */
struct head {
    struct buf text;
    const char *method, *target; /* of a request */
    const char *reason;          /* of a response */
    unsigned status;
    bool is_old; /* HTTP/1.0 */
    struct field *fields;
    size_t count;
};

enum reading {
    READING_MORE, /* all of the input was taken */
    READING_DONE,
    READING_BAD,
};

/* Takes bytes from the front of `input`, up to the end of the head. */
enum reading head_read(struct head *head, bool is_response, struct bytes *input);
void head_free(struct head *head);
/* Whatever the case, and with '_' for '-', as CGI and its heirs compare them. */
bool field_is(const struct field *field, const char *name);
/* The value of the first such field, or NULL. `count`, which may be NULL, is set to how many there are. */
const char *head_find(const struct head *head, const char *name, size_t *count);
/* Whether a field of that name lists the word. */
bool head_lists(const struct head *head, const char *name, const char *word);

enum framing {
    FRAMING_LENGTH,
    FRAMING_CHUNKS,
    FRAMING_UNTIL_CLOSE,
    FRAMING_WEBSOCKET, /* a server's frames */
};

enum chunk_part {
    CHUNK_SIZE,
    CHUNK_DATA_END,
    CHUNK_TRAILER,
};

struct body {
    enum framing framing;
    uint64_t left; /* of the body, the chunk or the frame */
    enum chunk_part part;
    struct buf line;    /* or a frame's header */
    struct buf trailer; /* its lines, each with CRLF */
};

enum piece {
    PIECE_NONE, /* more input is needed */
    PIECE_DATA,
    PIECE_FRAME, /* the header of a WebSocket frame */
    PIECE_END,
    PIECE_BAD,
};

/* Fills a zeroed body from the head. False if the head is ambiguous about it. */
bool body_begin(struct body *body, const struct head *head);
/* Takes the next piece from the front of `input`. It is valid until the next call. */
enum piece body_next(struct body *body, struct bytes *input, struct bytes *piece);
void body_free(struct body *body);
