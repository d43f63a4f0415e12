/* Reads the server name of a TLS ClientHello, however it is cut into records and segments. */
#pragma once

#include "base/buf.h"
#include "model/net_config.h"
#include "net/gate/confined/claim.h"

#define TLS_HANDSHAKE_RECORD 22
#define HELLO_LENGTH_MAX (16 * KIB)

/* A zeroed one is at the start of a stream. */
struct hello_reader {
    uint8_t header[5];
    size_t header_length, record_left;
    struct buf message; /* to be freed */
};

/* Takes the stream's next bytes, until the result is other than CLAIM_PENDING. `found` is set for
 * CLAIM_OTHER, if that is a host name at all. */
enum claim hello_read(struct hello_reader *reader, const uint8_t *bytes, size_t length,
                      const struct host_name *expected, struct host_name *found);
