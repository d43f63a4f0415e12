#include "net/broker/confined/http.h"

#include <ctype.h>
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"

#define DIGITS "0123456789"
#define TOKEN_LETTERS "!#$%&'*+-.^_`|~" DIGITS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
#define LENGTH_DIGITS_MAX 15

static struct bytes take(struct bytes *input, size_t most)
{
    struct bytes front = {input->data, input->length < most ? input->length : most};
    *input = (struct bytes){input->data + front.length, input->length - front.length};
    return front;
}

/* Appends the input up to and with the next line feed. */
static enum reading add_line(struct buf *text, size_t limit, struct bytes *input)
{
    const char *end = input->length ? memchr(input->data, '\n', input->length) : NULL;
    struct bytes part = take(input, end ? (size_t)(end + 1 - input->data) : input->length);
    if (text->length + part.length > limit)
        return READING_BAD;
    buf_add(text, part.data, part.length);
    return end ? READING_DONE : READING_MORE;
}

/* Ends the line at its CRLF or LF, and returns the next one. NULL if it holds a control character. */
static char *cut_line(char *line)
{
    char *end = line;
    while (*end == '\t' || ((unsigned char)*end >= ' ' && *end != 0x7f))
        end++;
    char *next = end + (*end == '\r');
    if (*next != '\n')
        return NULL;
    *end = '\0';
    return next + 1;
}

static bool is_token(const char *text)
{
    return text[0] && !text[strspn(text, TOKEN_LETTERS)];
}

static bool read_version(struct head *head, const char *text)
{
    head->is_old = text_equal(text, "HTTP/1.0");
    return head->is_old || text_equal(text, "HTTP/1.1");
}

static bool read_request_line(struct head *head, char *line)
{
    head->method = strsep(&line, " ");
    head->target = strsep(&line, " ");
    return line && is_token(head->method) && head->target[0] && !strchr(head->target, '\t') &&
           read_version(head, line);
}

static bool read_status_line(struct head *head, char *line)
{
    const char *version = strsep(&line, " "), *code = strsep(&line, " ");
    head->reason = line ? line : "";
    if (!code || strlen(code) != 3 || strspn(code, DIGITS) != 3 || code[0] == '0')
        return false;
    head->status = (unsigned)strtoul(code, NULL, 10);
    return read_version(head, version);
}

static bool read_field(char *line, struct field *field)
{
    field->name = strsep(&line, ":");
    if (!line)
        return false;
    line += strspn(line, " \t");
    for (size_t length = strlen(line); length && strchr(" \t", line[length - 1]);)
        line[--length] = '\0';
    field->value = line;
    return is_token(field->name);
}

static bool split_head(struct head *head, bool is_response)
{
    char *line = head->text.data, *next = cut_line(line);
    if (!next || !(is_response ? read_status_line(head, line) : read_request_line(head, line)))
        return false;
    /* Never NULL, so that a loop over no fields can compute their end. */
    head->fields = xalloc(sizeof *head->fields);
    while ((next = cut_line(line = next)) && line[0]) {
        if (head->count == HEAD_FIELDS_MAX)
            return false;
        head->fields = xresize(head->fields, head->count + 1, sizeof *head->fields);
        if (!read_field(line, &head->fields[head->count++]))
            return false;
    }
    return next != NULL;
}

static bool has_ending(const struct buf *text, const char *ending)
{
    size_t length = strlen(ending);
    return text->length >= length && memcmp(text->data + text->length - length, ending, length) == 0;
}

enum reading head_read(struct head *head, bool is_response, struct bytes *input)
{
    for (;;) {
        enum reading reading = add_line(&head->text, HEAD_LENGTH_MAX, input);
        if (reading != READING_DONE)
            return reading;
        if (has_ending(&head->text, "\n\r\n") || has_ending(&head->text, "\n\n"))
            return split_head(head, is_response) ? READING_DONE : READING_BAD;
        /* Some clients send an empty line after a body. */
        if (head->text.length == 2 && has_ending(&head->text, "\r\n"))
            buf_truncate(&head->text, 0);
    }
}

void head_free(struct head *head)
{
    buf_free(&head->text);
    free(head->fields);
    *head = (struct head){0};
}

static int fold(char letter)
{
    return letter == '_' ? '-' : tolower((unsigned char)letter);
}

bool field_is(const struct field *field, const char *name)
{
    size_t at = 0;
    while (name[at] && fold(field->name[at]) == fold(name[at]))
        at++;
    return !name[at] && !field->name[at];
}

const char *head_find(const struct head *head, const char *name, size_t *count)
{
    const char *value = NULL;
    size_t found = 0;
    for (size_t i = 0; i < head->count; i++)
        if (field_is(&head->fields[i], name) && !found++)
            value = head->fields[i].value;
    if (count)
        *count = found;
    return value;
}

bool head_lists(const struct head *head, const char *name, const char *word)
{
    for (size_t i = 0; i < head->count; i++)
        for (const char *at = head->fields[i].value; field_is(&head->fields[i], name) && *at;) {
            size_t length = strcspn(at, ", \t");
            if (length == strlen(word) && strncasecmp(at, word, length) == 0)
                return true;
            at += length ? length : 1;
        }
    return false;
}

bool body_begin(struct body *body, const struct head *head)
{
    size_t count = 0;
    body->framing = head->status ? FRAMING_UNTIL_CLOSE : FRAMING_LENGTH;
    for (const struct field *field = head->fields; field < head->fields + head->count; field++) {
        bool chunks = field_is(field, "Transfer-Encoding");
        if (!chunks && !field_is(field, "Content-Length"))
            continue;
        size_t digits = strspn(field->value, DIGITS);
        if (count++ || strchr(field->name, '_') ||
            (chunks ? head->is_old || strcasecmp(field->value, "chunked") != 0
                    : !digits || digits > LENGTH_DIGITS_MAX || field->value[digits]))
            return false;
        body->framing = chunks ? FRAMING_CHUNKS : FRAMING_LENGTH;
        body->left = chunks ? 0 : strtoull(field->value, NULL, 10);
    }
    return true;
}

/* PIECE_NONE if the body goes on. */
static enum piece take_chunk_line(struct body *body)
{
    char *line = body->line.data;
    if (!has_ending(&body->line, "\r\n") || !cut_line(line))
        return PIECE_BAD;
    if (body->part == CHUNK_DATA_END) {
        body->part = CHUNK_SIZE;
        return line[0] ? PIECE_BAD : PIECE_NONE;
    }
    if (body->part == CHUNK_TRAILER) {
        if (!line[0])
            return PIECE_END;
        buf_format(&body->trailer, "%s\r\n", line);
        return body->trailer.length <= TRAILER_LENGTH_MAX && read_field(line, &(struct field){0}) ? PIECE_NONE
                                                                                                  : PIECE_BAD;
    }
    size_t digits = strspn(line, DIGITS "abcdefABCDEF");
    char after = line[digits + strspn(line + digits, " \t")];
    if (!digits || digits > LENGTH_DIGITS_MAX || (after && after != ';'))
        return PIECE_BAD;
    body->left = strtoull(line, NULL, 16);
    body->part = body->left ? CHUNK_DATA_END : CHUNK_TRAILER;
    return PIECE_NONE;
}

static enum piece read_chunk_lines(struct body *body, struct bytes *input)
{
    enum piece piece = PIECE_NONE;
    while (piece == PIECE_NONE && !body->left) {
        enum reading reading =
            add_line(&body->line, body->part == CHUNK_TRAILER ? TRAILER_LENGTH_MAX : CHUNK_LINE_MAX, input);
        if (reading != READING_DONE)
            return reading == READING_BAD ? PIECE_BAD : PIECE_NONE;
        piece = take_chunk_line(body);
        buf_truncate(&body->line, 0);
    }
    return piece;
}

/* RFC 6455, 5.2. A server's frames have no mask. */
static enum piece read_frame_header(struct body *body, struct bytes *input, struct bytes *piece)
{
    if (body->part != CHUNK_SIZE)
        buf_truncate(&body->line, 0);
    body->part = CHUNK_SIZE;
    while (input->length) {
        buf_add_char(&body->line, *take(input, 1).data);
        const uint8_t *header = (const uint8_t *)body->line.data;
        size_t length = header[1] == 127 ? 10 : header[1] == 126 ? 4 : 2;
        if (header[1] > 127)
            return PIECE_BAD;
        if (body->line.length < length)
            continue;
        body->left = length == 2 ? header[1] : 0;
        for (size_t i = 2; i < length; i++)
            body->left = body->left << 8 | header[i];
        body->part = CHUNK_DATA_END;
        *piece = (struct bytes){body->line.data, length};
        return PIECE_FRAME;
    }
    return PIECE_NONE;
}

enum piece body_next(struct body *body, struct bytes *input, struct bytes *piece)
{
    if (body->framing == FRAMING_UNTIL_CLOSE)
        body->left = input->length;
    if (!body->left && body->framing == FRAMING_LENGTH)
        return PIECE_END;
    if (!body->left && body->framing == FRAMING_WEBSOCKET)
        return read_frame_header(body, input, piece);
    enum piece found = body->framing == FRAMING_CHUNKS ? read_chunk_lines(body, input) : PIECE_NONE;
    if (found != PIECE_NONE)
        return found;
    *piece = take(input, body->left);
    body->left -= piece->length;
    return piece->length ? PIECE_DATA : PIECE_NONE;
}

void body_free(struct body *body)
{
    buf_free(&body->line);
    buf_free(&body->trailer);
    *body = (struct body){0};
}
