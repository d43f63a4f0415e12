#include "cli/named/protocol.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/text.h"
#include "session/git_variables.h"
#include "view/editors.h"
#include "view/registries.h"
#include "workspace/environment.h"

#define MAGIC "stile\0s"
/* The descriptors travel with the start of a message, which is short enough to be sent in one piece. */
#define FIRST_PIECE (2 * KIB)
#define READ_PIECE (256 * KIB)
#define NUMBER_DIGITS_MAX 18
#define EXIT_CODE_MAX 255

const char *const protocol_terminal_variables[] = {"TERM", "COLORTERM", "NO_COLOR", "COLUMNS", "LINES", NULL};

int protocol_send(int socket, enum protocol_kind kind, const struct buf *body, const int *fds, size_t count)
{
    if (body->length > PROTOCOL_BODY_MAX)
        return -EMSGSIZE;
    struct {
        struct protocol_header header;
        char start[FIRST_PIECE];
    } first;
    size_t length = MIN(body->length, sizeof first.start);
    first.header = (struct protocol_header){MAGIC, PROTOCOL_VERSION, kind, (uint32_t)body->length};
    memcpy(first.start, buf_text(body), length);
    int r = fd_send(socket, &first, sizeof first.header + length, fds, count);
    return r < 0 ? r : fd_write_all(socket, buf_text(body) + length, body->length - length);
}

static int read_exactly(int socket, char *bytes, size_t length)
{
    for (size_t done = 0; done < length;) {
        ssize_t got = TEMP_FAILURE_RETRY(read(socket, bytes + done, length - done));
        if (got <= 0)
            return got == 0 || errno == ECONNRESET ? -EPIPE : -errno;
        done += (size_t)got;
    }
    return 0;
}

int protocol_receive(int socket, struct protocol_message *message)
{
    struct protocol_header *header = &message->header;
    message->fd_count = PROTOCOL_FDS_MAX;
    ssize_t got = fd_receive(socket, header, sizeof *header, message->fds, &message->fd_count);
    if (got <= 0)
        return got == 0 || got == -ECONNRESET ? -EPIPE : (int)got;
    int r = read_exactly(socket, (char *)header + got, sizeof *header - (size_t)got);
    header->version[sizeof header->version - 1] = '\0';
    if (r < 0 || memcmp(header->magic, MAGIC, sizeof header->magic) != 0)
        return r < 0 ? r : -EBADMSG;
    if (!text_equal(header->version, PROTOCOL_VERSION))
        return -EPROTONOSUPPORT;
    if (header->length > PROTOCOL_BODY_MAX)
        return -EMSGSIZE;
    /* Memory follows the bytes that arrive, not the length that is claimed. */
    while (message->body.length < header->length) {
        size_t piece = MIN(header->length - message->body.length, READ_PIECE);
        if ((r = read_exactly(socket, buf_reserve(&message->body, piece), piece)) < 0)
            return r;
        buf_commit(&message->body, piece);
    }
    return 0;
}

void protocol_message_free(struct protocol_message *message)
{
    while (message->fd_count)
        fd_close(&message->fds[--message->fd_count]);
    buf_free(&message->body);
}

/* Where a field's value lies: one of the three is set. A NULL text is not sent. */
struct field {
    char letter;
    const char **text;
    int64_t *number; /* never negative */
    struct strv *list;
};

static void add_field(struct buf *body, char letter, const char *text)
{
    buf_add_char(body, letter);
    buf_add(body, text, strlen(text) + 1);
}

static void encode(const struct field *fields, struct buf *body)
{
    for (const struct field *field = fields; field->letter; field++) {
        if (field->text && *field->text) {
            add_field(body, field->letter, *field->text);
        } else if (field->number) {
            buf_format(body, "%c%" PRId64, field->letter, *field->number);
            buf_add_char(body, '\0');
        } else if (field->list) {
            STRV_FOREACH (item, field->list)
                add_field(body, field->letter, item);
        }
    }
}

static bool decode_field(const struct field *field, const char *value)
{
    if (field->text) {
        bool first = !*field->text;
        *field->text = value;
        return first;
    }
    if (field->list) {
        strv_add(field->list, value);
        return true;
    }
    size_t digits = strspn(value, "0123456789");
    if (!field->number || !digits || digits > NUMBER_DIGITS_MAX || value[digits])
        return false;
    *field->number = strtoll(value, NULL, 10);
    return true;
}

static bool decode(const struct buf *body, const struct field *fields)
{
    if (!body->length || body->data[body->length - 1])
        return false;
    for (size_t at = 0, count = 0; at < body->length; at += strlen(body->data + at) + 1) {
        const struct field *field = fields;
        while (field->letter && field->letter != body->data[at])
            field++;
        if (!field->letter || ++count > PROTOCOL_FIELDS_MAX || !decode_field(field, body->data + at + 1))
            return false;
    }
    return true;
}

#define REQUEST_FIELDS(request)                                     \
    ((const struct field[]){{'d', &(request)->directory},           \
                            {'w', &(request)->written},             \
                            {'t', &(request)->tool},                \
                            {'j', &(request)->arguments},           \
                            {'s', &(request)->script},              \
                            {'a', .list = &(request)->argv},        \
                            {'e', .list = &(request)->environment}, \
                            {'T', .number = &(request)->timeout},   \
                            {'C', .number = &(request)->capture},   \
                            {'U', .number = &(request)->umask},     \
                            {'X', .number = &(request)->explain},   \
                            {0}})

void protocol_encode_request(const struct protocol_request *request, struct buf *body)
{
    struct protocol_request copy = *request;
    encode(REQUEST_FIELDS(&copy), body);
}

static bool may_pass(const char *assignment)
{
    static const char *const git_settings[] = {"GIT_CONFIG_COUNT", "GIT_CONFIG_KEY_*", "GIT_CONFIG_VALUE_*",
                                               NULL};
    AUTO_FREE char *name = xstrndup(assignment, strcspn(assignment, "="));
    return strchr(assignment, '=') &&
           (environment_is_per_call(name) || registries_know_variable(name) || editors_have_variable(name) ||
            git_variables_have(name) || text_matches_any(name, git_settings));
}

bool protocol_decode_request(const struct buf *body, struct protocol_request *request)
{
    if (!decode(body, REQUEST_FIELDS(request)))
        return false;
    STRV_FOREACH (assignment, &request->environment)
        if (!may_pass(assignment))
            return false;
    int forms = !!request->tool + !!request->script + !!request->argv.count;
    return forms == 1 && !request->tool == !request->arguments && request->umask <= ACCESSPERMS &&
           (!request->directory || request->directory[0] == '/');
}

void protocol_request_free(struct protocol_request *request)
{
    strv_free(&request->argv);
    strv_free(&request->environment);
}

#define QUESTION_FIELDS(question, choice)                \
    ((const struct field[]){{'s', &(question)->subject}, \
                            {'a', &(question)->access},  \
                            {'d', &(question)->detail},  \
                            {'S', .number = (choice)},   \
                            {0}})

enum {
    CHOICE_OFFERED = 1 << 0,
    CHOICE_LASTS = 1 << 1
};

void protocol_encode_question(const struct question *question, struct buf *body)
{
    struct question copy = *question;
    int64_t choice = (question->session_choice ? CHOICE_OFFERED : 0) | (question->lasts ? CHOICE_LASTS : 0);
    encode(QUESTION_FIELDS(&copy, &choice), body);
}

bool protocol_decode_question(const struct buf *body, struct question *question)
{
    int64_t choice = 0;
    bool valid = decode(body, QUESTION_FIELDS(question, &choice));
    question->session_choice = choice & CHOICE_OFFERED;
    question->lasts = choice & CHOICE_LASTS;
    return valid && question->subject && question->access;
}

void protocol_encode_pair(int64_t first, int64_t second, struct buf *body)
{
    encode((const struct field[]){{'1', .number = &first}, {'2', .number = &second}, {0}}, body);
}

bool protocol_decode_pair(const struct buf *body, int64_t *first, int64_t *second)
{
    *first = *second = -1;
    return decode(body, (const struct field[]){{'1', .number = first}, {'2', .number = second}, {0}}) &&
           *first >= 0 && *second >= 0;
}

struct reply_fields {
    int64_t status, ran, exit_code, signal;
    const char *reason, *object;
};

#define REPLY_FIELDS(own, result)                               \
    ((const struct field[]){{'S', .number = &(own)->status},    \
                            {'R', .number = &(own)->ran},       \
                            {'X', .number = &(own)->exit_code}, \
                            {'K', .number = &(own)->signal},    \
                            {'r', &(own)->reason},              \
                            {'j', &(own)->object},              \
                            {'n', .list = &(result)->notes},    \
                            {'w', .list = &(result)->waived},   \
                            {0}})

void protocol_encode_reply(const struct result *result, bool with_object, struct buf *body)
{
    AUTO_BUF struct buf text = {0};
    AUTO_JSON json_t *object = with_object ? result_json(result) : NULL;
    if (object)
        json_add_compact(&text, object);
    struct result copy = *result;
    struct reply_fields own = {result->status, result->ran,    MAX(result->exit_code, 0),
                               result->signal, result->reason, text.data};
    encode(REPLY_FIELDS(&own, &copy), body);
}

bool protocol_decode_reply(const struct buf *body, struct protocol_reply *reply)
{
    struct reply_fields own = {0};
    struct result *result = &reply->result;
    if (!decode(body, REPLY_FIELDS(&own, result)) || own.status > STATUS_FAILED ||
        own.exit_code > EXIT_CODE_MAX || own.signal >= NSIG)
        return false;
    result->status = (enum status)own.status;
    result->ran = own.ran;
    result->exit_code = own.signal ? -1 : (int)own.exit_code;
    result->signal = (int)own.signal;
    result->reason = own.reason ? xstrdup(own.reason) : NULL;
    reply->object = own.object ? xstrdup(own.object) : NULL;
    return true;
}

void protocol_reply_free(struct protocol_reply *reply)
{
    result_free(&reply->result);
    free(TAKE(reply->object));
}
