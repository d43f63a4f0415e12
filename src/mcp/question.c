/* Confirmation by elicitation.
 *
 * A session asks by calling a function that blocks. Under the handshake revisions, that function sends a
 * request and waits for the response. The stateless revision has no server requests: there it answers the
 * call with `input_required` and parks its thread, and the client's retry lends the call a new id and wakes
 * it. The call is never started twice, so a question can come while a command runs, or after it.
 *
 * Either way a question is named by a random ticket that only this process knows and that the first answer
 * uses up. A retry must also repeat the tool and the arguments. */
#include <errno.h>
#include <sodium.h>
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "mcp/internal.h"
#include "mcp/keeper.h"

#define QUESTION_KEY "confirm"

static json_t *switch_schema(const char *title, bool on)
{
    return json_pack("{ss ss sb}", "type", "boolean", "title", title, "default", on);
}

/* `ok` is required because some clients accept a form without fields by themselves. */
static json_t *form(const struct question *question)
{
    AUTO_BUF struct buf message = {0};
    /* Claude Code shows two lines. */
    buf_format(&message, "Allow: %s?\n%s", question->access, question->subject);
    if (question->detail)
        buf_format(&message, "\n\n%s", question->detail);
    json_t *fields =
        json_pack("{so so*}", "ok", switch_schema("Allow", true), "remember",
                  question->session_choice ? switch_schema("For the rest of this session", false) : NULL);
    return json_pack("{so s{ss so s[s]}}", "message", json_bytes(message.data, message.length),
                     "requestedSchema", "type", "object", "properties", fields, "required", "ok");
}

static json_t *keeper_question(const struct mcp_call *call, const struct question *question)
{
    return json_pack("{so so so so sb}", "call", json_copy(call->route.id), "subject",
                     json_text(question->subject), "access", json_text(question->access), "detail",
                     json_text(question->detail), "session_choice", question->session_choice);
}

/* ANSWER_NOBODY for what is no answer at all. */
static enum answer read_answer(const json_t *result)
{
    const char *action = json_string_value(json_object_get(result, "action"));
    const json_t *content = json_object_get(result, "content");
    if (!action)
        return ANSWER_NOBODY;
    const json_t *ok = json_object_get(content, "ok");
    if (!text_equal(action, "accept") || (ok && !json_is_true(ok)))
        return ANSWER_NO;
    return json_is_true(json_object_get(content, "remember")) ? ANSWER_SESSION : ANSWER_ONCE;
}

static void issue_ticket(struct mcp_call *call)
{
    unsigned char random[TICKET_BYTES];
    randombytes_buf(random, sizeof random);
    sodium_bin2hex(call->ticket, sizeof call->ticket, random, sizeof random);
    call->answered = false;
    call->answer = ANSWER_NOBODY;
}

static struct mcp_call *find_ticket(const struct server *server, const json_t *ticket, bool modern)
{
    size_t length = json_string_length(ticket);
    if (length != 2 * TICKET_BYTES)
        return NULL;
    for (struct mcp_call *call = server->calls; call; call = call->next)
        if (call->route.modern == modern && !call->cancelled &&
            sodium_memcmp(call->ticket, json_string_value(ticket), length) == 0)
            return call;
    return NULL;
}

static void settle(struct mcp_call *call, enum answer answer)
{
    call->ticket[0] = '\0';
    call->answer = answer;
    call->answered = true;
    pthread_cond_broadcast(&call->server->answers);
}

static bool can_be_answered(const struct mcp_call *call)
{
    return !call->cancelled && !call->server->closing;
}

/* With the lock held. Returns whether an answer came; the ticket is void either way. */
static bool await_answer(struct mcp_call *call, int64_t deadline)
{
    struct server *server = call->server;
    const struct timespec until = {deadline / SECOND, deadline % SECOND * 1000};
    while (!call->answered && can_be_answered(call)) {
        if (!deadline)
            pthread_cond_wait(&server->answers, &server->lock);
        else if (pthread_cond_clockwait(&server->answers, &server->lock, CLOCK_MONOTONIC, &until) ==
                 ETIMEDOUT)
            break;
    }
    call->ticket[0] = '\0';
    return call->answered;
}

static void send_unlocked(struct server *server, json_t *message)
{
    pthread_mutex_unlock(&server->lock);
    wire_send(server, message);
    pthread_mutex_lock(&server->lock);
}

static void ask_by_request(struct mcp_call *call, const struct question *question)
{
    issue_ticket(call);
    AUTO_FREE char *id = xstrdup(call->ticket);
    send_unlocked(call->server, call->keeper
                                    ? wire_message(id, KEEPER_QUESTION, keeper_question(call, question))
                                    : wire_message(id, "elicitation/create", form(question)));
    if (!await_answer(call, 0))
        send_unlocked(call->server,
                      wire_message(NULL, "notifications/cancelled", json_pack("{ss}", "requestId", id)));
}

static void abandon(struct mcp_call *call)
{
    call->abandoned = true;
    call_cancel(call);
}

static void make_room_to_park(struct server *server)
{
    size_t count = 0;
    struct mcp_call *oldest = NULL;
    for (struct mcp_call *call = server->calls; call; call = call->next) {
        if (!call->parked || call->cancelled)
            continue;
        count++;
        if (!oldest || call->parked < oldest->parked)
            oldest = call;
    }
    if (count >= CALLS_PARKED_MAX)
        abandon(oldest);
}

static void ask_by_parking(struct mcp_call *call, const struct question *question)
{
    struct server *server = call->server;
    issue_ticket(call);
    make_room_to_park(server);
    call->parked = clock_now();
    int64_t deadline = call->parked + PARKED_LIFETIME;
    struct route route = {TAKE(call->route.id), TAKE(call->route.batch), true};
    json_t *result =
        json_pack("{ss s{s{ss so}} ss}", "resultType", "input_required", "inputRequests", QUESTION_KEY,
                  "method", "elicitation/create", "params", form(question), "requestState", call->ticket);
    pthread_mutex_unlock(&server->lock);
    wire_result(server, &route, result);
    pthread_mutex_lock(&server->lock);
    if (!await_answer(call, deadline))
        abandon(call);
}

enum answer question_ask(void *context, const struct question *question)
{
    struct mcp_call *call = context;
    struct server *server = call->server;
    enum answer answer = ANSWER_NOBODY;
    pthread_mutex_lock(&server->lock);
    /* A command may reach for several hosts at once, but a call has room for one question. */
    while (call->asking)
        pthread_cond_wait(&server->answers, &server->lock);
    call->asking = true;
    while (answer == ANSWER_NOBODY && can_be_answered(call) && call->can_ask_again) {
        (call->route.modern ? ask_by_parking : ask_by_request)(call, question);
        answer = call->cancelled ? ANSWER_NOBODY : call->answer;
        /* Only a retry that left out the answer is asked again. */
        if (!call->route.modern)
            break;
    }
    call->asking = false;
    pthread_cond_broadcast(&server->answers);
    pthread_mutex_unlock(&server->lock);
    return answer == ANSWER_SESSION && !question->session_choice ? ANSWER_ONCE : answer;
}

void question_answer(struct server *server, const json_t *id, const json_t *result)
{
    pthread_mutex_lock(&server->lock);
    struct mcp_call *call = find_ticket(server, id, false);
    if (call)
        settle(call, read_answer(result));
    pthread_mutex_unlock(&server->lock);
}

void question_resume(struct server *server, struct request_message *request)
{
    const json_t *params = request->params;
    const char *fault = NULL;
    pthread_mutex_lock(&server->lock);
    struct mcp_call *call = find_ticket(server, json_object_get(params, "requestState"), true);
    if (!call) {
        fault = "requestState is unknown, used or expired: make the call again without it";
    } else if (!json_equal(call->tool, json_object_get(params, "name")) ||
               !json_equal(call->arguments, json_object_get(params, "arguments"))) {
        fault = "requestState belongs to a call with another tool or other arguments";
    } else {
        call_attach(call, request);
        settle(call, read_answer(json_object_get(json_object_get(params, "inputResponses"), QUESTION_KEY)));
    }
    pthread_mutex_unlock(&server->lock);
    if (fault)
        wire_error(server, &request->route, RPC_PARAMS, NULL, "%s", fault);
}
