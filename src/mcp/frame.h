/* Cuts a stream into one message a line, within limits. It also follows the outline of the JSON as the bytes
 * pass, so that a request that is too large or does not parse can still be answered under its own id: the
 * client would otherwise wait for its timeout. */
#pragma once

#include "base/json.h"

#define FRAME_BYTES_MAX (16 * MIB)
#define FRAME_DEPTH_MAX 64
/* A parsed value takes far more memory than its text. */
#define FRAME_VALUES_MAX 65536
#define FRAME_MEMBER_MAX 256

/* A zeroed one is ready for its first line. */
struct frame {
    struct buf line;   /* without the newline; empty once a limit is passed */
    const char *fault; /* which limit the line passed, or NULL */
    bool complete;
    bool has_content; /* whether there was anything but white space */

    size_t depth, values;
    bool in_string, escaped, has_method, has_id;
    char member[FRAME_MEMBER_MAX]; /* the start of the current top-level member, without spaces */
    size_t member_length;
    char id[FRAME_MEMBER_MAX];
};

/* Takes bytes up to the end of the line, and returns how many. Sets `complete` if it saw that end. */
size_t frame_feed(struct frame *frame, const char *bytes, size_t length);
/* The id of a line that has the outline of an object, as a new reference; NULL if it has none. */
json_t *frame_id(const struct frame *frame);
/* Makes the frame ready for the next line, and leaves nothing to free. */
void frame_reset(struct frame *frame);
