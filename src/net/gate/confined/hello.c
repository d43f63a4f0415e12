#include "net/gate/confined/hello.h"

#include "base/text.h"

#define TLS_MAJOR_VERSION 3
#define CLIENT_HELLO 1
#define MESSAGE_HEADER_LENGTH 4
#define VERSION_AND_RANDOM_LENGTH 34
#define SERVER_NAME_EXTENSION 0
#define HOST_NAME_TYPE 0

/* Reading past the end gives zeros and empty parts, and sets `overrun`. */
struct hello_cursor {
    const uint8_t *at;
    size_t left;
    bool overrun;
};

static struct hello_cursor take(struct hello_cursor *from, size_t length)
{
    if (length > from->left) {
        *from = (struct hello_cursor){from->at, 0, true};
        return *from;
    }
    struct hello_cursor part = {from->at, length, from->overrun};
    from->at += length;
    from->left -= length;
    return part;
}

static size_t take_number(struct hello_cursor *from, size_t width)
{
    struct hello_cursor part = take(from, width);
    size_t number = 0;
    for (size_t i = 0; i < part.left; i++)
        number = number << 8 | part.at[i];
    return number;
}

/* A part that follows its own length. */
static struct hello_cursor take_vector(struct hello_cursor *from, size_t width)
{
    return take(from, take_number(from, width));
}

static enum claim judge_name(struct hello_cursor extension, const struct host_name *expected,
                             struct host_name *found)
{
    struct hello_cursor list = take_vector(&extension, 2);
    size_t type = take_number(&list, 1);
    struct hello_cursor name = take_vector(&list, 2);
    if (name.overrun || type != HOST_NAME_TYPE || list.left || extension.left)
        return CLAIM_MALFORMED;
    bool same =
        host_name_parse((const char *)name.at, name.left, found) && text_equal(found->text, expected->text);
    return same ? CLAIM_MATCHES : CLAIM_OTHER;
}

static enum claim judge_hello(struct hello_cursor body, const struct host_name *expected,
                              struct host_name *found)
{
    enum claim claim = CLAIM_NAMELESS;
    take(&body, VERSION_AND_RANDOM_LENGTH);
    take_vector(&body, 1); /* session */
    take_vector(&body, 2); /* cipher suites */
    take_vector(&body, 1); /* compression methods */
    struct hello_cursor extensions = body.left ? take_vector(&body, 2) : body;
    while (extensions.left) {
        size_t type = take_number(&extensions, 2);
        struct hello_cursor extension = take_vector(&extensions, 2);
        if (type == SERVER_NAME_EXTENSION)
            claim = claim == CLAIM_NAMELESS ? judge_name(extension, expected, found) : CLAIM_MALFORMED;
    }
    return extensions.overrun || body.left ? CLAIM_MALFORMED : claim;
}

static enum claim judge_message(const struct buf *message, const struct host_name *expected,
                                struct host_name *found)
{
    struct hello_cursor all = {(const uint8_t *)message->data, message->length, false};
    size_t type = take_number(&all, 1), length = take_number(&all, 3);
    if (all.overrun)
        return CLAIM_PENDING;
    if (type != CLIENT_HELLO || length > HELLO_LENGTH_MAX - MESSAGE_HEADER_LENGTH)
        return CLAIM_MALFORMED;
    return all.left < length ? CLAIM_PENDING : judge_hello(take(&all, length), expected, found);
}

static enum claim read_header_byte(struct hello_reader *reader, uint8_t byte)
{
    static const uint8_t start[] = {TLS_HANDSHAKE_RECORD, TLS_MAJOR_VERSION};
    if (reader->header_length < sizeof start && byte != start[reader->header_length])
        return reader->message.length ? CLAIM_MALFORMED : CLAIM_FOREIGN;
    reader->header[reader->header_length++] = byte;
    if (reader->header_length < sizeof reader->header)
        return CLAIM_PENDING;
    reader->header_length = 0;
    reader->record_left = (size_t)reader->header[3] << 8 | reader->header[4];
    return reader->record_left && reader->record_left <= HELLO_LENGTH_MAX ? CLAIM_PENDING : CLAIM_MALFORMED;
}

enum claim hello_read(struct hello_reader *reader, const uint8_t *bytes, size_t length,
                      const struct host_name *expected, struct host_name *found)
{
    enum claim claim = CLAIM_PENDING;
    for (size_t at = 0; at < length && claim == CLAIM_PENDING;) {
        if (!reader->record_left) {
            claim = read_header_byte(reader, bytes[at++]);
            continue;
        }
        size_t part = length - at < reader->record_left ? length - at : reader->record_left;
        buf_add(&reader->message, bytes + at, part);
        at += part;
        reader->record_left -= part;
        claim = judge_message(&reader->message, expected, found);
    }
    return claim;
}
