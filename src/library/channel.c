/* Requests to the keeper (see mcp/keeper.h). The library has no thread of its own: those that wait for a
 * response take turns to read, and each leaves what it read with the exchange that it is for. */
#include <errno.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "library/internal.h"
#include "mcp/keeper.h"

#define INPUT_BYTES_MAX (256 * MIB)
#define INPUT_PIECE MIB
#define READ_BYTES (64 * KIB)
#define ENCODING (JSON_COMPACT | JSON_REAL_PRECISION(12))

struct stile_question {
    const json_t *fields;
};

char *channel_encode(const json_t *value)
{
    size_t length = json_dumpb(value, NULL, 0, ENCODING);
    char *text = length ? malloc(length + 1) : NULL;
    if (text && json_dumpb(value, text, length, ENCODING) == length) {
        text[length] = '\0';
        return text;
    }
    free(text);
    return NULL;
}

/* With the send lock held; takes over the message, which may be NULL. A keeper that missed a message may wait
 * for it for ever, so a failure ends the session: the next read reports it. */
static void send_message(stile_session *session, json_t *message)
{
    char *line = message ? channel_encode(message) : NULL;
    size_t length = line ? strlen(line) + 1 : 0, done = 0;
    if (line)
        line[length - 1] = '\n';
    for (ssize_t sent = 0; done < length && sent >= 0; done += sent > 0 ? (size_t)sent : 0)
        sent = TEMP_FAILURE_RETRY(send(session->keeper.socket, line + done, length - done, MSG_NOSIGNAL));
    if (!line || done < length)
        shutdown(session->keeper.socket, SHUT_RDWR);
    free(line);
    json_decref(message);
}

static bool read_more(stile_session *session, struct error_text *error)
{
    if (session->input_capacity - session->input_length < READ_BYTES) {
        size_t capacity = 2 * session->input_length + READ_BYTES;
        char *grown = session->input_length < INPUT_BYTES_MAX ? realloc(session->input, capacity) : NULL;
        if (!grown) {
            message_set(error, -ENOMEM, true, "cannot hold the keeper's message");
            return false;
        }
        session->input = grown;
        session->input_capacity = capacity;
    }
    ssize_t got =
        TEMP_FAILURE_RETRY(read(session->keeper.socket, session->input + session->input_length, READ_BYTES));
    if (got <= 0) {
        keeper_last_words(&session->keeper, error);
        return false;
    }
    session->input_length += (size_t)got;
    return true;
}

static json_t *read_message(stile_session *session, struct error_text *error)
{
    size_t searched = 0;
    const char *end = NULL;
    while (searched == session->input_length ||
           !(end = memchr(session->input + searched, '\n', session->input_length - searched))) {
        searched = session->input_length;
        if (!read_more(session, error))
            return NULL;
    }
    size_t length = (size_t)(end - session->input);
    json_t *message = json_loadb(session->input, length, 0, NULL);
    if (!message)
        message_set(error, 0, false, "cannot understand the keeper, which said: %.*s",
                    length < 200 ? (int)length : 200, session->input);
    session->input_length -= length + 1;
    memmove(session->input, end + 1, session->input_length);
    return message;
}

static void deliver(stile_session *session, json_t *message)
{
    const char *method = json_string_value(json_object_get(message, "method"));
    bool asks = method && strcmp(method, KEEPER_QUESTION) == 0;
    bool is_output = method && strcmp(method, KEEPER_OUTPUT) == 0;
    if (method && !asks && !is_output)
        return;
    json_int_t id = json_integer_value(method ? json_object_get(json_object_get(message, "params"), "call")
                                              : json_object_get(message, "id"));
    for (struct exchange *exchange = session->exchanges; exchange; exchange = exchange->next) {
        json_t **place = asks ? &exchange->question : &exchange->response;
        if (exchange->id == id && is_output) {
            exchange->outputs = exchange->outputs ? exchange->outputs : json_array();
            exchange->lost_output |=
                json_array_append(exchange->outputs, json_object_get(message, "params")) < 0;
        } else if (exchange->id == id) {
            json_decref(*place);
            *place = json_incref(message);
        }
    }
}

/* Entered and left with the lock held. */
static void read_for_all(stile_session *session)
{
    struct error_text error;
    session->reading = true;
    pthread_mutex_unlock(&session->lock);
    AUTO_JSON json_t *message = read_message(session, &error);
    pthread_mutex_lock(&session->lock);
    session->reading = false;
    if (message) {
        deliver(session, message);
    } else {
        session->broken = true;
        session->why_broken = error;
        /* No result can be received any more, so the running calls must be ended. */
        shutdown(session->keeper.socket, SHUT_RDWR);
    }
    pthread_cond_broadcast(&session->changed);
}

static json_t *reply_json(stile_approver approver, void *context, const json_t *request)
{
    json_t *id = json_object_get(request, "id");
    if (!approver)
        return json_pack("{ss sO s{si ss}}", "jsonrpc", "2.0", "id", id, "error", "code", -32601, "message",
                         "there is no approver");
    stile_answer answer = approver(context, &(stile_question){json_object_get(request, "params")});
    return json_pack("{ss sO s{ss s{sb sb}}}", "jsonrpc", "2.0", "id", id, "result", "action", "accept",
                     "content", "ok", answer == STILE_ALLOW_ONCE || answer == STILE_ALLOW_SESSION, "remember",
                     answer == STILE_ALLOW_SESSION);
}

/* Entered and left with the lock held. */
static void answer_question(stile_session *session, struct exchange *exchange)
{
    AUTO_JSON json_t *request = exchange->question;
    stile_approver approver = session->approver;
    void *context = session->approver_context;
    exchange->question = NULL;
    pthread_mutex_unlock(&session->lock);
    json_t *reply = reply_json(approver, context, request);
    pthread_mutex_lock(&session->send_lock);
    send_message(session, reply);
    pthread_mutex_unlock(&session->send_lock);
    pthread_mutex_lock(&session->lock);
}

/* Entered and left with the lock held. */
static void pass_outputs(stile_session *session, struct exchange *exchange)
{
    AUTO_JSON json_t *outputs = exchange->outputs;
    bool lost = false;
    exchange->outputs = NULL;
    pthread_mutex_unlock(&session->lock);
    for (size_t i = 0; !lost && i < json_array_size(outputs); i++) {
        const json_t *output = json_array_get(outputs, i), *data = json_object_get(output, "data");
        size_t length = json_string_length(data);
        unsigned char *bytes = malloc(length + 1);
        lost = !bytes || sodium_base642bin(bytes, length, json_string_value(data), length, NULL, &length,
                                           NULL, sodium_base64_VARIANT_ORIGINAL) < 0;
        if (!lost && exchange->receiver)
            exchange->receiver(exchange->receiver_context,
                               (int)json_integer_value(json_object_get(output, "stream")), bytes, length);
        free(bytes);
    }
    pthread_mutex_lock(&session->lock);
    exchange->lost_output |= lost;
}

static void await_response(stile_session *session, struct exchange *exchange)
{
    while (exchange->outputs || (!exchange->response && !session->broken)) {
        if (exchange->outputs)
            pass_outputs(session, exchange);
        else if (exchange->question)
            answer_question(session, exchange);
        else if (session->reading)
            pthread_cond_wait(&session->changed, &session->lock);
        else
            read_for_all(session);
    }
}

/* With the send lock held. */
static void send_input(stile_session *session, const struct exchange *exchange)
{
    for (size_t done = 0; done < exchange->input_length; done += INPUT_PIECE) {
        size_t length =
            exchange->input_length - done < INPUT_PIECE ? exchange->input_length - done : INPUT_PIECE;
        size_t size = sodium_base64_encoded_len(length, sodium_base64_VARIANT_ORIGINAL);
        char *data = malloc(size);
        if (data)
            sodium_bin2base64(data, size, exchange->input + done, length, sodium_base64_VARIANT_ORIGINAL);
        send_message(session, json_pack("{ss ss s{ss}}", "jsonrpc", "2.0", "method", KEEPER_INPUT, "params",
                                        "data", data));
        free(data);
    }
}

static int send_request(stile_session *session, struct exchange *exchange, const char *method, json_t *params)
{
    json_t *request =
        json_pack("{ss sI ss so}", "jsonrpc", "2.0", "id", exchange->id, "method", method, "params", params);
    pthread_mutex_lock(&session->send_lock);
    int code = exchange->cancelled ? -ECANCELED : 0;
    if (code == 0) {
        send_input(session, exchange);
        send_message(session, request);
    } else {
        json_decref(request);
    }
    exchange->sent = code == 0;
    pthread_mutex_unlock(&session->send_lock);
    return code;
}

int channel_exchange(stile_session *session, struct exchange *exchange, const char *method, json_t *params,
                     json_t **response, struct error_text *error)
{
    pthread_mutex_lock(&session->lock);
    exchange->id = ++session->last_id;
    exchange->next = session->exchanges;
    session->exchanges = exchange;
    pthread_mutex_unlock(&session->lock);

    int code = send_request(session, exchange, method, params);

    pthread_mutex_lock(&session->lock);
    if (code == 0)
        await_response(session, exchange);
    if (code == 0 && !exchange->response)
        code = message_set(error, -EIO, false, "%s", session->why_broken.text);
    struct exchange **link = &session->exchanges;
    while (*link != exchange)
        link = &(*link)->next;
    *link = exchange->next;
    pthread_mutex_unlock(&session->lock);
    json_decref(exchange->question);
    *response = exchange->response;
    return code;
}

/* The keeper ignores this for a call that has ended, and no id is used twice. */
void channel_cancel(stile_session *session, struct exchange *exchange)
{
    pthread_mutex_lock(&session->send_lock);
    if (exchange->sent && !exchange->cancelled)
        send_message(session, json_pack("{ss ss s{sI}}", "jsonrpc", "2.0", "method",
                                        "notifications/cancelled", "params", "requestId", exchange->id));
    exchange->cancelled = true;
    pthread_mutex_unlock(&session->send_lock);
}

static const char *question_text(const stile_question *question, const char *name)
{
    const char *text = json_string_value(json_object_get(question->fields, name));
    return text ? text : "";
}

const char *stile_question_subject(const stile_question *question)
{
    return question_text(question, "subject");
}

const char *stile_question_access(const stile_question *question)
{
    return question_text(question, "access");
}

const char *stile_question_detail(const stile_question *question)
{
    return question_text(question, "detail");
}

int stile_question_offers_session(const stile_question *question)
{
    return json_is_true(json_object_get(question->fields, "session_choice"));
}
