/* One client's connection to the operator's ssh-agent. It has one message under way at a time. */
#include "net/broker/confined/state.h"

#include <errno.h>
#include <sys/socket.h>

#include "base/alloc.h"

#define ROUNDS_PER_TURN 16

struct agent_end {
    struct source source;
    struct buf in, out; /* each at most one message, with its length */
};

struct agent_link {
    struct broker_state *state;
    struct agent_end client, agent;
    struct agent_client known;
    enum agent_action action; /* that the agent is to answer; ACTION_REFUSE while there is none */
    struct waiter waiter;
};

static void end_link(struct agent_link *link)
{
    struct agent_end *ends[] = {&link->client, &link->agent};
    for (size_t i = 0; i < COUNT(ends); i++) {
        loop_discard(&link->state->loop, &ends[i]->source);
        buf_free(&ends[i]->in);
        buf_free(&ends[i]->out);
    }
    channel_forget(&link->waiter);
    agent_client_free(&link->known);
    link->state->connections--;
    free(link);
}

static enum reading send_rest(struct agent_end *end)
{
    while (end->out.length) {
        ssize_t sent = send(end->source.fd, end->out.data, end->out.length, MSG_NOSIGNAL);
        if (sent < 0)
            return errno == EAGAIN ? READING_MORE : READING_BAD;
        buf_consume(&end->out, (size_t)sent);
    }
    return READING_DONE;
}

static enum reading receive(struct agent_end *end, struct bytes *message)
{
    for (;;) {
        *message = (struct bytes){end->in.data, end->in.length};
        size_t length = wire_number(message, 4), missing = 4 + length - end->in.length;
        if (length > AGENT_MESSAGE_MAX)
            return READING_BAD;
        if (!missing)
            return READING_DONE;
        ssize_t got = recv(end->source.fd, buf_reserve(&end->in, missing), missing, 0);
        if (got <= 0)
            return got < 0 && errno == EAGAIN ? READING_MORE : READING_BAD;
        buf_commit(&end->in, (size_t)got);
    }
}

static void reply(struct agent_link *link, struct bytes message)
{
    wire_add_number(&link->client.out, (uint32_t)message.length);
    buf_add(&link->client.out, message.data, message.length);
    buf_free(&link->client.in);
    link->action = ACTION_REFUSE;
}

static void pass_on(struct agent_link *link, const char *refusal)
{
    if (refusal)
        reply(link, (struct bytes){&(char){AGENT_FAILURE}, 1});
    else
        buf_add(&link->agent.out, link->client.in.data, link->client.in.length);
}

static void take_request(struct agent_link *link, struct bytes message)
{
    struct channel *channel = &link->state->channel;
    AUTO(agent_verdict_free) struct agent_verdict verdict;
    agent_judge(&link->state->keys, &link->known, message, &verdict);
    link->action = verdict.action;
    AUTO_FREE char *note =
        verdict.refusal ? xformat("A use of the ssh-agent was refused: %s.", verdict.refusal) : NULL;
    if (note)
        channel_tell(channel, (struct message){BROKER_REFUSED, NO_BINDING, note});
    if (verdict.action == ACTION_LOGIN || verdict.action == ACTION_SIGN)
        channel_ask(channel, &link->waiter,
                    (struct message){verdict.action == ACTION_LOGIN ? BROKER_LOGIN : BROKER_SIGN,
                                     verdict.target, verdict.user, verdict.fingerprint});
    else
        pass_on(link, verdict.action == ACTION_REFUSE ? "" : NULL);
}

/* The agent is told of a binding for the sake of keys that have constraints of their own. One that does not
 * know the message refuses it, which changes nothing. */
static void take_reply(struct agent_link *link, struct bytes message)
{
    AUTO_BUF struct buf own = {0};
    if (link->action == ACTION_LIST)
        agent_filter_list(&link->state->keys, &link->known, message, &own);
    if (link->action == ACTION_BIND)
        buf_add_char(&own, AGENT_SUCCESS);
    reply(link, own.length ? (struct bytes){own.data, own.length} : message);
    buf_free(&link->agent.in);
}

static void pump(void *owner, uint32_t events)
{
    struct agent_link *link = owner;
    enum reading reading = READING_DONE;
    (void)events;
    for (int i = 0; i < ROUNDS_PER_TURN && reading == READING_DONE && !link->waiter.number; i++) {
        struct agent_end *end = link->action == ACTION_REFUSE ? &link->client : &link->agent;
        struct bytes message;
        if ((reading = send_rest(end)) == READING_DONE && (reading = receive(end, &message)) == READING_DONE)
            (end == &link->client ? take_request : take_reply)(link, message);
    }
    if (reading == READING_BAD)
        end_link(link);
    else if (reading == READING_DONE && !link->waiter.number)
        loop_rearm(&link->state->loop, &link->client.source, STREAM_EVENTS);
}

static void take_answer(void *owner, const char *refusal)
{
    pass_on(owner, refusal);
    pump(owner, 0);
}

void agent_open(struct broker_state *state, int client, int agent)
{
    struct agent_link *link = xalloc(sizeof *link);
    struct error ignored;
    *link = (struct agent_link){state,
                                {{client, pump, link}},
                                {{agent, pump, link}},
                                .waiter = {.answered = take_answer, .owner = link}};
    if (loop_add(&state->loop, &link->client.source, STREAM_EVENTS, &ignored) < 0 ||
        loop_add(&state->loop, &link->agent.source, STREAM_EVENTS, &ignored) < 0)
        end_link(link);
}
