/* Follows a client's HTTP/1 stream from request to request, and checks the host that each one names. */
#pragma once

#include "model/net_config.h"
#include "net/gate/confined/claim.h"

#define HTTP_LINE_MAX (64 * KIB)
/* Only so much of a line is kept: enough for any header that matters, and for a target's host. */
#define HTTP_LINE_KEPT 384

enum http_part {
    PART_REQUEST_LINE,
    PART_HEADER,
    PART_BODY,
    PART_CHUNK_SIZE,
    PART_CHUNK,
    PART_CHUNK_END,
    PART_TRAILER,
};

struct http_line {
    char start[HTTP_LINE_KEPT + 1];
    char end[sizeof " HTTP/1.1" - 1];
    size_t length, spaces;
    bool has_control, has_tab, has_version, after_return;
};

/* A zeroed one is at the start of a stream. */
struct http_reader {
    enum http_part part;
    struct http_line line;
    uint64_t body_left;
    bool any_request, has_length, chunked, upgrading;
};

/* Takes the stream's next bytes, until the result is other than CLAIM_PENDING. That result comes no later
 * than the byte that completes the offending line. `found` is set for CLAIM_OTHER, if that is a host name at
 * all. */
enum claim http_read(struct http_reader *reader, const uint8_t *bytes, size_t length,
                     const struct host_name *expected, struct host_name *found);
