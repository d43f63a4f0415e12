/* The messages of a named session, from the bytes on the socket to the decoded values. */
#include "fuzz.h"

#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include "base/fd.h"
#include "base/text.h"
#include "cli/named/protocol.h"

/* What a socket holds without a reader. */
#define INPUT_MAX (64 * KIB)

static void try_request(const struct buf *body)
{
    AUTO(protocol_request_free) struct protocol_request first = {0}, second = {0};
    AUTO_BUF struct buf again = {0};
    if (!protocol_decode_request(body, &first))
        return;
    STRV_FOREACH (assignment, &first.environment)
        if (text_after(assignment, "BASH_ENV=") || text_after(assignment, "LD_"))
            abort();
    protocol_encode_request(&first, &again);
    /* Encoding adds the numbers that were left out. */
    if (!protocol_decode_request(&again, &second) || first.argv.count != second.argv.count ||
        first.timeout != second.timeout || (first.script && !text_equal(first.script, second.script)))
        abort();
}

static void try_body(const struct buf *body)
{
    AUTO(protocol_reply_free) struct protocol_reply reply = {0};
    struct question question = {0};
    int64_t first, second;
    try_request(body);
    if (protocol_decode_reply(body, &reply) && !status_name(reply.result.status)[0])
        abort();
    if (protocol_decode_question(body, &question) && strlen(question.subject) >= body->length)
        abort();
    if (protocol_decode_pair(body, &first, &second) && (first < 0 || second < 0))
        abort();
}

static void try_stream(const uint8_t *data, size_t size)
{
    int ends[2];
    if (size > INPUT_MAX || socketpair(AF_UNIX, SOCK_STREAM, 0, ends) < 0)
        return;
    AUTO_CLOSE int reader = ends[0];
    int r = fd_write_all(ends[1], data, size);
    fd_close(&ends[1]);
    while (r == 0) {
        AUTO_PROTOCOL_MESSAGE struct protocol_message message = {0};
        if ((r = protocol_receive(reader, &message)) == 0)
            try_body(&message.body);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_BUF struct buf body = {0};
    buf_add(&body, data, size);
    try_body(&body);
    try_stream(data, size);
    return 0;
}
