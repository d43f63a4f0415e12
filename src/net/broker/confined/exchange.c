#include "net/broker/confined/exchange.h"

#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "net/broker/confined/graphql.h"

#define SHOWN_PATH_MAX 400
#define CHUNK_HEADER "000000\r\n"

char *exchange_describe(const struct exchange *exchange)
{
    const struct head *head = &exchange->request;
    struct buf text = {0};
    buf_format(&text, "%.20s ", head->method);
    for (const char *at = head->target; *at && *at != '?' && text.length < SHOWN_PATH_MAX; at++)
        buf_format(&text, (unsigned char)*at < 0x7f ? "%c" : "%%%02X", (unsigned char)*at);
    return buf_take(&text);
}

static char *make_note(const struct exchange *exchange, const char *outcome, const char *reason)
{
    bool is_read = exchange->request_state != REQUEST_HEAD;
    AUTO_FREE char *authority = binding_authority(exchange->site), *shown = text_visible(reason);
    AUTO_FREE char *request = is_read ? exchange_describe(exchange) : xstrdup("A request");
    return xformat("%s %s %s %s: %s.", request, is_read ? "on" : "to", authority, outcome, shown);
}

static void keep_note(struct exchange *exchange, enum broker_request_kind kind, char *note)
{
    free(exchange->note);
    exchange->note = note;
    exchange->note_kind = kind;
}

static void answer(struct exchange *exchange, unsigned status, const char *type, const struct buf *body)
{
    buf_format(exchange->to_client,
               "HTTP/1.1 %u %s\r\nContent-Type: %s\r\nContent-Length: %zu\r\nConnection: close\r\n\r\n",
               status,
               status == 200   ? "OK"
               : status == 403 ? "Forbidden"
                               : "Bad Gateway",
               type, body->length);
    if (!text_equal(exchange->request.method, "HEAD"))
        buf_add(exchange->to_client, body->data, body->length);
    exchange->ending = ENDING_CLEAN;
}

void exchange_fail(struct exchange *exchange, unsigned status, enum broker_request_kind kind,
                   const char *reason)
{
    AUTO_FREE char *note = make_note(exchange, status == 403 ? "was refused" : "failed", reason);
    AUTO_BUF struct buf body = {0};
    buf_format(&body, "stile: %s\n", note);
    if (exchange->response_state >= RESPONSE_BODY)
        exchange->ending = ENDING_BROKEN;
    else
        answer(exchange, status, "text/plain; charset=utf-8", &body);
    if (kind)
        keep_note(exchange, kind, TAKE(note));
}

static void reject_push(struct exchange *exchange)
{
    AUTO_BUF struct buf body = {0};
    push_add_rejection(&exchange->push, &body);
    answer(exchange, 200, "application/x-git-receive-pack-result", &body);
}

/* After a 403 to a push, git says "Everything up-to-date". It shows a rejection of each ref properly, once it
 * has sent all that it has. */
void exchange_refuse(struct exchange *exchange, enum broker_request_kind kind, const char *reason)
{
    const char *agent = head_find(&exchange->request, "User-Agent", NULL);
    struct push *push = &exchange->push;
    if (!push->wants_report || !agent || !text_after(agent, "git/")) {
        exchange_fail(exchange, 403, kind, reason);
        return;
    }
    if (kind)
        keep_note(exchange, kind, make_note(exchange, "was refused", reason));
    if (!push->refusal)
        push->refusal = xstrdup(reason);
    exchange->request_state = REQUEST_DROPPED;
    if (exchange->upload_ended)
        reject_push(exchange);
}

static void refuse(struct exchange *exchange, const char *reason)
{
    exchange_fail(exchange, 403, BROKER_REFUSED, reason);
}

static bool has_body(const struct exchange *exchange)
{
    return exchange->upload.left || exchange->upload.framing == FRAMING_CHUNKS;
}

static bool holds_body(const struct exchange *exchange)
{
    return exchange->judgement.is_push || exchange->judgement.graphql;
}

static void read_request(struct exchange *exchange, struct bytes *input)
{
    const struct head *head = &exchange->request;
    enum reading reading = head_read(&exchange->request, false, input);
    if (reading == READING_BAD)
        refuse(exchange,
               "it is not HTTP/1, or its head is malformed, longer than 64 KiB or has over 200 fields");
    if (reading != READING_DONE)
        return;
    exchange->request_state = REQUEST_WAITING;
    AUTO_FREE char *refusal =
        body_begin(&exchange->upload, head)
            ? judge_request(exchange->vault, exchange->site, head, &exchange->judgement)
            : xstrdup("its Content-Length or Transfer-Encoding is malformed or ambiguous");
    if (refusal) {
        refuse(exchange, refusal);
        return;
    }
    /* A server that ignores such a body takes it for the start of the next request, secret and all. */
    exchange->is_last = has_body(exchange) && !text_equal(head->method, "POST") &&
                        !text_equal(head->method, "PUT") && !text_equal(head->method, "PATCH");
    if (!holds_body(exchange))
        return;
    exchange->request_state = REQUEST_HELD;
    if (head_lists(head, "Expect", "100-continue"))
        buf_add_text(exchange->to_client, "HTTP/1.1 100 Continue\r\n\r\n");
}

static void check_push(struct exchange *exchange)
{
    struct push *push = &exchange->push;
    bool is_probe = text_equal(buf_text(&exchange->held), "0000") && exchange->held.length == 4;
    /* Before a large push, git tries its credential with an empty one. */
    if (is_probe && !exchange->upload_ended)
        return;
    enum reading reading = push_read(push, &exchange->vault->config, &exchange->held);
    if (reading == READING_BAD)
        refuse(exchange, push->refusal);
    else if (reading == READING_DONE && push->refusal)
        exchange_refuse(exchange, BROKER_REFUSED, push->refusal);
    else if (reading == READING_DONE && (push->refs.count || is_probe))
        exchange->request_state = REQUEST_WAITING;
    else if (reading == READING_DONE || exchange->upload_ended)
        refuse(exchange, "it is not a push that stile can read");
}

static void check_held(struct exchange *exchange)
{
    if (exchange->judgement.is_push) {
        check_push(exchange);
    } else if (exchange->upload_ended) {
        AUTO_FREE char *refusal = graphql_refusal(&exchange->held, exchange->judgement.graphql);
        exchange->request_state = REQUEST_WAITING;
        if (refusal)
            refuse(exchange, refusal);
    }
    if (!exchange->ending && exchange->request_state == REQUEST_HELD && exchange->held.length > HELD_BODY_MAX)
        refuse(exchange, "the part of its body that must be checked is longer than 256 KiB");
}

static void begin_next(struct exchange *exchange)
{
    bool goes_on = exchange->request_state == REQUEST_SENT && !exchange->is_last &&
                   exchange->download.framing <= FRAMING_CHUNKS;
    exchange_free(exchange);
    *exchange = (struct exchange){exchange->vault,
                                  exchange->site,
                                  exchange->to_client,
                                  exchange->to_server,
                                  goes_on ? ENDING_NONE : ENDING_CLEAN,
                                  exchange->note_kind,
                                  exchange->note};
}

static void send_body(struct exchange *exchange, struct bytes piece)
{
    bool chunks = exchange->upload.framing == FRAMING_CHUNKS;
    if (piece.length && chunks)
        buf_format(exchange->to_server, "%zx\r\n", piece.length);
    if (piece.length)
        buf_add(exchange->to_server, piece.data, piece.length);
    if (piece.length && chunks)
        buf_add_text(exchange->to_server, "\r\n");
    if (exchange->upload_ended && chunks)
        buf_add_text(exchange->to_server, "0\r\n\r\n");
    if (exchange->upload_ended)
        exchange->request_state = REQUEST_SENT;
}

/* False if more input is needed. */
static bool read_upload(struct exchange *exchange, struct bytes *input)
{
    struct bytes piece = {""};
    enum piece kind = body_next(&exchange->upload, input, &piece);
    exchange->upload_ended = kind == PIECE_END;
    if (kind == PIECE_NONE)
        return false;
    if (kind == PIECE_BAD || exchange->upload.trailer.length) {
        refuse(exchange, "its chunks are malformed, or followed by trailers");
    } else if (exchange->request_state == REQUEST_HELD) {
        buf_add(&exchange->held, piece.data, piece.length);
        check_held(exchange);
    } else if (exchange->request_state == REQUEST_BODY) {
        send_body(exchange, piece);
        if (exchange->upload_ended && exchange->response_state == RESPONSE_ENDED)
            begin_next(exchange);
    } else if (exchange->upload_ended) {
        reject_push(exchange);
    }
    return true;
}

void exchange_from_client(struct exchange *exchange, struct bytes *input)
{
    for (bool goes_on = true; goes_on && !exchange->ending;) {
        enum request_state state = exchange->request_state;
        if (state == REQUEST_RAW && input->length) {
            buf_add(exchange->to_server, input->data, input->length);
            input->length = 0;
        }
        if (state == REQUEST_HEAD && input->length)
            read_request(exchange, input);
        else
            goes_on = (state == REQUEST_HELD || state == REQUEST_BODY || state == REQUEST_DROPPED) &&
                      read_upload(exchange, input);
    }
    if (exchange->ending)
        input->length = 0;
}

/* Nothing may be compressed, or a secret in it could not be masked. */
static bool is_dropped(const struct exchange *exchange, const struct field *field)
{
    return field_is(field, "Accept-Encoding") || field_is(field, "Sec-WebSocket-Extensions") ||
           field_is(field, "TE") || (holds_body(exchange) && field_is(field, "Expect")) ||
           (exchange->is_last && field_is(field, "Connection"));
}

void exchange_proceed(struct exchange *exchange)
{
    const struct head *head = &exchange->request;
    const struct judgement *judgement = &exchange->judgement;
    const struct kept_secret *secret = &exchange->vault->secrets[judgement->binding->secret];
    struct buf *into = exchange->to_server;
    if (judgement->carrier && !secret->value) {
        exchange_fail(exchange, 502, BROKER_FAILED, "its secret's source gave no value that can be used");
        return;
    }
    buf_format(into, "%s %s HTTP/1.%d\r\n", head->method, head->target, !head->is_old);
    for (const struct field *field = head->fields; field < head->fields + head->count; field++) {
        if (is_dropped(exchange, field))
            continue;
        buf_format(into, "%s: ", field->name);
        if (field != judgement->carrier || !vault_swap(secret, field->value, into))
            buf_add_text(into, field->value);
        buf_add_text(into, "\r\n");
    }
    buf_format(into, "Accept-Encoding: identity\r\n%s\r\n", exchange->is_last ? "Connection: close\r\n" : "");
    exchange->request_state = REQUEST_BODY;
    exchange->response_state = RESPONSE_HEAD;
    exchange->upload_ended = exchange->upload_ended || !has_body(exchange);
    send_body(exchange, (struct bytes){exchange->held.data, exchange->held.length});
    buf_free(&exchange->held);
}

void exchange_free(struct exchange *exchange)
{
    head_free(&exchange->request);
    head_free(&exchange->response);
    body_free(&exchange->upload);
    body_free(&exchange->download);
    buf_free(&exchange->held);
    buf_free(&exchange->mask.held);
    push_free(&exchange->push);
}

static void add_masked(struct exchange *exchange, struct bytes bytes, bool last)
{
    struct mask *mask = &exchange->mask;
    mask->vault = exchange->vault;
    mask->site = exchange->site;
    bool had_masked = mask->has_masked;
    mask_add(mask, bytes, last, exchange->to_client);
    if (mask->has_masked && !had_masked)
        keep_note(exchange, BROKER_MASKED,
                  make_note(exchange, "was answered with the secret itself", "stile masked it"));
}

static void pass_data(struct exchange *exchange, struct bytes piece, bool last)
{
    struct buf *into = exchange->to_client;
    size_t start = into->length, header = strlen(CHUNK_HEADER);
    if (exchange->download.framing != FRAMING_CHUNKS) {
        add_masked(exchange, piece, last);
        return;
    }
    /* The size is known only afterwards. A piece is far shorter than six digits allow. */
    buf_add_text(into, CHUNK_HEADER);
    add_masked(exchange, piece, last);
    size_t size = into->length - start - header;
    char digits[24];
    memcpy(into->data + start, digits, (size_t)snprintf(digits, sizeof digits, "%06zx", size));
    if (size)
        buf_add_text(into, "\r\n");
    else
        buf_truncate(into, start);
}

/* Names and framing stay as they are, or the client would misread the rest. */
static void pass_field(struct exchange *exchange, const struct field *field)
{
    buf_format(exchange->to_client, "%s: ", field->name);
    if (field_is(field, "Content-Length") || field_is(field, "Transfer-Encoding") ||
        field_is(field, "Content-Encoding") || field_is(field, "Connection") || field_is(field, "Upgrade"))
        buf_add_text(exchange->to_client, field->value);
    else
        add_masked(exchange, (struct bytes){field->value, strlen(field->value)}, true);
    buf_add_text(exchange->to_client, "\r\n");
}

static void pass_trailer(struct exchange *exchange, struct bytes rest)
{
    while (rest.length) {
        const char *end = memchr(rest.data, '\n', rest.length);
        size_t line = end ? (size_t)(end + 1 - rest.data) : rest.length;
        const char *colon = memchr(rest.data, ':', line);
        size_t name = colon ? (size_t)(colon - rest.data) : 0;
        buf_add(exchange->to_client, rest.data, name);
        add_masked(exchange, (struct bytes){rest.data + name, line - name}, true);
        rest = (struct bytes){rest.data + line, rest.length - line};
    }
}

static void end_response(struct exchange *exchange)
{
    const struct buf *trailer = &exchange->download.trailer;
    pass_data(exchange, (struct bytes){0}, true);
    if (exchange->download.framing == FRAMING_CHUNKS) {
        buf_add_text(exchange->to_client, "0\r\n");
        pass_trailer(exchange, (struct bytes){trailer->data, trailer->length});
        buf_add_text(exchange->to_client, "\r\n");
    }
    /* A server may accept an upload before it has read it, and the client then sends the rest. */
    if (exchange->is_success && exchange->request_state == REQUEST_BODY)
        exchange->response_state = RESPONSE_ENDED;
    else
        begin_next(exchange);
}

static void pass_head(struct exchange *exchange)
{
    const struct head *head = &exchange->response;
    struct buf *into = exchange->to_client;
    buf_format(into, "HTTP/1.%d %u ", !head->is_old, head->status);
    add_masked(exchange, (struct bytes){head->reason, strlen(head->reason)}, true);
    buf_add_text(into, "\r\n");
    const struct judgement *judgement = &exchange->judgement;
    /* With a cookie that the secret earned, a request that is not judged could do all that the secret can. */
    bool drops_cookies = judgement->carrier && judgement->binding->other_requests;
    /* Another way to the host would lead past the broker, and so fail. */
    for (const struct field *field = head->fields; field < head->fields + head->count; field++)
        if (!field_is(field, "Alt-Svc") && !(drops_cookies && field_is(field, "Set-Cookie")))
            pass_field(exchange, field);
    buf_format(into, "%s\r\n", exchange->is_last && head->status >= 200 ? "Connection: close\r\n" : "");
}

static void read_response(struct exchange *exchange, struct bytes *input)
{
    struct head *head = &exchange->response;
    enum reading reading = head_read(head, true, input);
    if (reading == READING_MORE)
        return;
    bool upgrades = head->status == 101;
    bool is_empty = head->status < 200 || head->status == 204 || head->status == 304 ||
                    text_equal(exchange->request.method, "HEAD");
    if (reading == READING_BAD || (!is_empty && !body_begin(&exchange->download, head)) ||
        (upgrades && (!exchange->judgement.is_websocket || exchange->request_state != REQUEST_SENT ||
                      !head_lists(head, "Upgrade", "websocket")))) {
        exchange_fail(exchange, 502, BROKER_FAILED, "the server's answer is malformed or ambiguous");
        return;
    }
    pass_head(exchange);
    exchange->is_success = head->status / 100 == 2;
    if (upgrades) {
        exchange->download.framing = FRAMING_WEBSOCKET;
        exchange->request_state = REQUEST_RAW;
    }
    if (upgrades || head->status >= 200)
        exchange->response_state = RESPONSE_BODY;
    head_free(head);
}

/* False if more input is needed. */
static bool read_download(struct exchange *exchange, struct bytes *input)
{
    struct body *body = &exchange->download;
    struct bytes piece;
    enum piece kind = body_next(body, input, &piece);
    if (kind == PIECE_DATA)
        pass_data(exchange, piece, body->framing == FRAMING_WEBSOCKET && !body->left);
    else if (kind == PIECE_FRAME)
        buf_add(exchange->to_client, piece.data, piece.length);
    else if (kind == PIECE_END)
        end_response(exchange);
    else if (kind == PIECE_BAD)
        exchange_fail(exchange, 502, BROKER_FAILED, "the body of the server's answer is malformed");
    return kind != PIECE_NONE;
}

void exchange_from_server(struct exchange *exchange, struct bytes input)
{
    for (bool goes_on = true; goes_on && !exchange->ending;) {
        if (exchange->response_state == RESPONSE_BODY)
            goes_on = read_download(exchange, &input);
        else if (!input.length)
            goes_on = false;
        else if (exchange->response_state == RESPONSE_HEAD)
            read_response(exchange, &input);
        else
            exchange->ending = ENDING_CLEAN; /* such as a 408, before it closes an idle connection */
    }
}

/* Whatever is cut short here, the client finds cut short too, as it would unconfined. */
void exchange_server_closed(struct exchange *exchange)
{
    if (!exchange->ending && exchange->response_state == RESPONSE_BODY)
        pass_data(exchange, (struct bytes){0}, true);
    if (!exchange->ending)
        exchange->ending = ENDING_CLEAN;
}
