/* Checking only the first request would let the second one on the same connection name any host, so this
 * reader follows the framing of bodies too. Where servers disagree on framing (two lengths, folded headers,
 * stray returns), it gives up rather than guess. A first line that mentions "HTTP/" is held to the grammar;
 * any other is another protocol, which may begin a stream or follow a request for an upgrade. */
#include "net/gate/confined/http.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"

#define METHOD_LENGTH_MAX 256
#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define DIGITS "0123456789"
#define TOKEN LETTERS DIGITS "!#$%&'*+-.^_`|~"
#define WHITE_SPACE " \t\v\f"

struct request_hosts {
    const struct host_name *expected;
    struct host_name *found;
};

static enum claim other_protocol(const struct http_reader *reader)
{
    if (!reader->any_request)
        return CLAIM_FOREIGN;
    return reader->upgrading ? CLAIM_MATCHES : CLAIM_MALFORMED;
}

/* SSH is often served on port 443. It names no host, and no web server reads on after its first line. */
static bool is_ssh(const struct http_reader *reader)
{
    return !reader->any_request && text_after(reader->line.start, "SSH-2.0-");
}

/* NAME or NAME:PORT */
static enum claim judge_authority(const char *text, size_t length, const struct request_hosts *names)
{
    const char *colon = memchr(text, ':', length);
    size_t name_length = colon ? (size_t)(colon - text) : length;
    if (colon && strspn(colon + 1, DIGITS) != length - name_length - 1)
        return CLAIM_OTHER;
    struct host_name name = {""};
    if (host_name_parse(text, name_length, &name) && text_equal(name.text, names->expected->text))
        return CLAIM_PENDING;
    *names->found = name;
    return CLAIM_OTHER;
}

static enum claim judge_target(const char *target, bool tunnel, const struct request_hosts *names)
{
    if (!tunnel && (target[0] == '/' || text_after(target, "* ")))
        return CLAIM_PENDING;
    const char *authority = tunnel ? target : text_after(target + strspn(target, LETTERS), "://");
    size_t length = authority ? strcspn(authority, "/? ") : 0;
    return authority && authority[length] ? judge_authority(authority, length, names) : CLAIM_MALFORMED;
}

static enum claim judge_request_line(struct http_reader *reader, const struct request_hosts *names)
{
    const struct http_line *line = &reader->line;
    if (!line->length)
        return CLAIM_PENDING;
    if (!line->has_version)
        return is_ssh(reader) ? CLAIM_MATCHES : other_protocol(reader);
    if (text_equal(line->start, "PRI * HTTP/2.0"))
        return CLAIM_NAMELESS;
    size_t method = strspn(line->start, TOKEN);
    bool known = memcmp(line->end, " HTTP/1.1", sizeof line->end) == 0 ||
                 memcmp(line->end, " HTTP/1.0", sizeof line->end) == 0;
    if (!known || !method || line->start[method] != ' ' || line->spaces != 2 || line->has_control ||
        line->has_tab)
        return CLAIM_MALFORMED;
    reader->part = PART_HEADER;
    reader->any_request = true;
    reader->has_length = reader->chunked = false;
    reader->upgrading = strncasecmp(line->start, "CONNECT ", method + 1) == 0;
    return judge_target(line->start + method + 1, reader->upgrading, names);
}

static enum claim judge_framing(struct http_reader *reader, bool is_length, const char *value)
{
    size_t digits = strspn(value, DIGITS);
    if (reader->has_length || reader->chunked)
        return CLAIM_MALFORMED;
    reader->has_length = is_length && digits && digits <= 18 && !value[digits];
    reader->chunked = !is_length && strcasecmp(value, "chunked") == 0;
    reader->body_left = reader->has_length ? strtoull(value, NULL, 10) : 0;
    return reader->has_length || reader->chunked ? CLAIM_PENDING : CLAIM_MALFORMED;
}

static enum claim judge_header(struct http_reader *reader, const struct request_hosts *names)
{
    char *name = reader->line.start, *colon = name + strspn(name, TOKEN);
    if (colon == name || *colon != ':' || reader->line.has_control)
        return CLAIM_MALFORMED;
    *colon = 0;
    char *value = colon + 1 + strspn(colon + 1, WHITE_SPACE);
    size_t length = strlen(value);
    while (length && strchr(WHITE_SPACE, value[length - 1]))
        value[--length] = 0;

    bool is_host = strcasecmp(name, "host") == 0, is_length = strcasecmp(name, "content-length") == 0;
    reader->upgrading = reader->upgrading || strcasecmp(name, "upgrade") == 0;
    if (!is_host && !is_length && strcasecmp(name, "transfer-encoding") != 0)
        return CLAIM_PENDING;
    if (reader->line.length > HTTP_LINE_KEPT)
        return CLAIM_MALFORMED;
    return is_host ? judge_authority(value, length, names) : judge_framing(reader, is_length, value);
}

static enum claim judge_chunk_size(struct http_reader *reader)
{
    const struct http_line *line = &reader->line;
    size_t digits = strspn(line->start, DIGITS "abcdefABCDEF");
    if (!digits || digits > 15 || !strchr("; ", line->start[digits]) || line->has_control ||
        !line->after_return)
        return CLAIM_MALFORMED;
    reader->body_left = strtoull(line->start, NULL, 16);
    reader->part = reader->body_left ? PART_CHUNK : PART_TRAILER;
    return CLAIM_PENDING;
}

static enum claim judge_line(struct http_reader *reader, const struct request_hosts *names)
{
    switch (reader->part) {
    case PART_REQUEST_LINE:
        return judge_request_line(reader, names);
    case PART_CHUNK_SIZE:
        return judge_chunk_size(reader);
    case PART_CHUNK_END:
        reader->part = PART_CHUNK_SIZE;
        return reader->line.length || !reader->line.after_return ? CLAIM_MALFORMED : CLAIM_PENDING;
    default:
        if (reader->line.length)
            return judge_header(reader, names);
        if (reader->part == PART_HEADER && reader->chunked)
            reader->part = PART_CHUNK_SIZE;
        else
            reader->part = reader->body_left ? PART_BODY : PART_REQUEST_LINE;
        return CLAIM_PENDING;
    }
}

static void extend_line(struct http_line *line, uint8_t byte)
{
    line->has_control = line->has_control || line->after_return;
    line->after_return = byte == '\r';
    if (line->after_return)
        return;
    if (line->length < HTTP_LINE_KEPT)
        line->start[line->length] = (char)byte;
    line->length++;
    memmove(line->end, line->end + 1, sizeof line->end - 1);
    line->end[sizeof line->end - 1] = (char)byte;
    line->spaces += byte == ' ';
    line->has_tab = line->has_tab || byte == '\t';
    line->has_control = line->has_control || (byte < ' ' && byte != '\t');
    if (byte == '/' && strncasecmp(line->end + sizeof line->end - strlen("HTTP/"), "HTTP/", 5) == 0)
        line->has_version = true;
}

/* Tells binary protocols early, since they may never send a newline. */
static bool cannot_be_request(const struct http_line *line)
{
    uint8_t first = (uint8_t)line->start[0];
    if (line->length == 1)
        return first > '~' || (first < ' ' && (!first || !strchr(WHITE_SPACE, first)));
    return line->length == METHOD_LENGTH_MAX && !strpbrk(line->start, WHITE_SPACE);
}

static enum claim read_byte(struct http_reader *reader, uint8_t byte, const struct request_hosts *names)
{
    if (byte == '\n') {
        enum claim claim = judge_line(reader, names);
        reader->line = (struct http_line){0};
        return claim;
    }
    extend_line(&reader->line, byte);
    bool too_long = reader->line.length > HTTP_LINE_MAX;
    if (reader->part == PART_REQUEST_LINE && (too_long || cannot_be_request(&reader->line)))
        return other_protocol(reader);
    return too_long ? CLAIM_MALFORMED : CLAIM_PENDING;
}

enum claim http_read(struct http_reader *reader, const uint8_t *bytes, size_t length,
                     const struct host_name *expected, struct host_name *found)
{
    const struct request_hosts names = {expected, found};
    enum claim claim = CLAIM_PENDING;
    for (size_t at = 0; at < length && claim == CLAIM_PENDING;) {
        if (reader->part != PART_BODY && reader->part != PART_CHUNK) {
            claim = read_byte(reader, bytes[at++], &names);
            continue;
        }
        size_t skipped = length - at < reader->body_left ? length - at : reader->body_left;
        at += skipped;
        reader->body_left -= skipped;
        if (!reader->body_left)
            reader->part = reader->part == PART_BODY ? PART_REQUEST_LINE : PART_CHUNK_END;
    }
    return claim;
}
