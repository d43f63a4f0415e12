/* One connection to a host that has a secret: TLS with the client, TLS with the real server, and an exchange
 * between them. The two handshakes run side by side, but no request is written until the server is verified.
 */
#include "net/broker/confined/state.h"

#include <errno.h>
#include <openssl/err.h>
#include <sys/socket.h>

#include "base/alloc.h"
#include "net/broker/confined/exchange.h"

#define FEW_CONNECTIONS 8
#define SMALL_BATCH (128 * KIB)
#define ROUNDS_PER_TURN 8

struct tunnel {
    struct broker_state *state;
    struct tls client, server;
    struct exchange exchange;
    struct buf pending; /* from the client, and not yet taken */
    struct waiter waiter;
    bool is_verified, has_sent, must_not_notify;
};

static size_t index_of(const struct tunnel *tunnel, const struct binding *binding)
{
    return (size_t)(binding - tunnel->state->vault.config.bindings);
}

static void end_tunnel(struct tunnel *tunnel)
{
    struct broker_state *state = tunnel->state;
    channel_forget(&tunnel->waiter);
    loop_discard(&state->loop, &tunnel->client.source);
    loop_discard(&state->loop, &tunnel->server.source);
    tls_free(&tunnel->client);
    tls_free(&tunnel->server);
    exchange_free(&tunnel->exchange);
    buf_free(&tunnel->pending);
    state->connections--;
    free(tunnel);
}

static const char *explain_client(unsigned long failure)
{
    switch (ERR_GET_REASON(failure)) {
    case SSL_R_HTTP_REQUEST:
    case SSL_R_WRONG_VERSION_NUMBER:
        return "it is not TLS, and a secret is never sent in cleartext";
    case SSL_R_NO_APPLICATION_PROTOCOL:
        return "the client does not speak HTTP/1.1, which is all that the broker reads";
    case SSL_R_CALLBACK_FAILED:
        return "its TLS server name is another host's";
    case SSL_R_TLSV1_ALERT_UNKNOWN_CA:
    case SSL_R_SSLV3_ALERT_BAD_CERTIFICATE:
    case SSL_R_SSLV3_ALERT_CERTIFICATE_UNKNOWN:
    case SSL_R_DECRYPTION_FAILED_OR_BAD_RECORD_MAC:
        return "the client does not trust the session's CA. Point it at the file that $SSL_CERT_FILE names "
               "inside";
    default:
        return ERR_reason_error_string(failure) ? ERR_reason_error_string(failure)
                                                : "its TLS handshake failed";
    }
}

static void report_client(struct tunnel *tunnel)
{
    const struct binding *site = tunnel->exchange.site;
    AUTO_FREE char *note = xformat("The connection to %s:%u was refused: %s.", site->host.text, site->port,
                                   explain_client(tunnel->client.failure));
    channel_tell(&tunnel->state->channel, (struct message){BROKER_REFUSED, index_of(tunnel, site), note});
}

static void fail_unverified(struct tunnel *tunnel)
{
    long verdict = SSL_get_verify_result(tunnel->server.ssl);
    const char *problem = tunnel->server.failure ? ERR_reason_error_string(tunnel->server.failure) : NULL;
    AUTO_FREE char *reason =
        verdict == X509_V_OK ? xformat("the TLS handshake with the server failed (%s), so nothing was sent",
                                       problem ? problem : "it closed the connection")
                             : xformat("the server's certificate cannot be verified (%s), so nothing was "
                                       "sent. For a CA of your own, "
                                       "set SSL_CERT_FILE where stile is started",
                                       X509_verify_cert_error_string(verdict));
    exchange_fail(&tunnel->exchange, 502, BROKER_FAILED, reason);
}

static void ask(struct tunnel *tunnel)
{
    const struct exchange *exchange = &tunnel->exchange;
    AUTO_FREE char *request = exchange_describe(exchange), *refs = strv_join(&exchange->push.refs, " ");
    unsigned flags = (exchange->judgement.carrier ? USES_SECRET : 0) | (refs[0] ? MOVES_REFS : 0);
    channel_ask(&tunnel->state->channel, &tunnel->waiter,
                (struct message){BROKER_REQUEST, index_of(tunnel, exchange->judgement.binding), request, refs,
                                 flags});
}

static bool has_ended(const struct tls *tls)
{
    return tls->state > TLS_OPEN;
}

/* Each returns whether it moved anything. */

static bool pump_down(struct tunnel *tunnel)
{
    struct exchange *exchange = &tunnel->exchange;
    if (!tunnel->is_verified || tunnel->client.state == TLS_HANDSHAKE || tunnel->client.unsent.length)
        return false;
    /* A large batch wakes the client less often. But each tunnel may have to hold one for a slow client. */
    size_t batch = tunnel->state->connections > FEW_CONNECTIONS ? SMALL_BATCH : TLS_BATCH;
    size_t length = tls_read(&tunnel->server, tunnel->state->arrived, batch);
    exchange_from_server(exchange, (struct bytes){tunnel->state->arrived, length});
    if (length || !has_ended(&tunnel->server))
        return length;
    tunnel->must_not_notify =
        tunnel->server.state != TLS_NOTIFIED && exchange->response_state != RESPONSE_NONE;
    if (tunnel->server.state == TLS_FAILED && exchange->response_state != RESPONSE_NONE)
        exchange->ending = ENDING_BROKEN;
    else if (tunnel->waiter.number && !tunnel->has_sent)
        exchange_fail(exchange, 502, BROKER_FAILED,
                      "the server closed the connection before it was sent. Try again");
    exchange_server_closed(exchange);
    return true;
}

static bool pump_up(struct tunnel *tunnel)
{
    struct exchange *exchange = &tunnel->exchange;
    struct buf *pending = &tunnel->pending;
    if (tunnel->server.unsent.length || tunnel->client.state == TLS_HANDSHAKE)
        return false;
    bool is_fresh = !pending->length;
    size_t length =
        is_fresh ? tls_read(&tunnel->client, tunnel->state->arrived, SMALL_BATCH) : pending->length;
    struct bytes input = {is_fresh ? tunnel->state->arrived : pending->data, length};
    exchange_from_client(exchange, &input);
    if (!input.length)
        buf_free(pending);
    else if (is_fresh)
        buf_add(pending, input.data, input.length);
    else
        buf_consume(pending, length - input.length);
    return input.length < length;
}

/* A client that has sent a whole request may close its side, and wait for the answer. */
static void follow_client(struct tunnel *tunnel)
{
    struct exchange *exchange = &tunnel->exchange;
    enum request_state state = exchange->request_state;
    /* A server that never completes its handshake must not keep the connection once the client has gone. */
    bool is_abandoned = has_ended(&tunnel->client) && tunnel->server.state == TLS_HANDSHAKE;
    if (tunnel->client.state == TLS_FAILED || tunnel->client.is_deaf || is_abandoned)
        exchange->ending = ENDING_BROKEN;
    else if (!has_ended(&tunnel->client) || tunnel->pending.length || state == REQUEST_WAITING)
        return;
    else if (state == REQUEST_SENT || state == REQUEST_RAW)
        tls_finish(&tunnel->server, tunnel->client.state == TLS_NOTIFIED);
    else if (!tunnel->server.unsent.length)
        exchange->ending = ENDING_CLEAN;
}

/* The note goes first, so that it is there when the command ends. */
static void deliver(struct tunnel *tunnel)
{
    struct exchange *exchange = &tunnel->exchange;
    AUTO_FREE char *note = TAKE(exchange->note);
    if (note)
        channel_tell(&tunnel->state->channel,
                     (struct message){exchange->note_kind, index_of(tunnel, exchange->site), note});
    tls_write(&tunnel->client, exchange->to_client);
    tls_write(&tunnel->server, exchange->to_server);
}

static bool run_round(struct tunnel *tunnel)
{
    struct exchange *exchange = &tunnel->exchange;
    bool was_shaking = tunnel->client.state == TLS_HANDSHAKE;
    tls_shake_hands(&tunnel->server);
    tunnel->is_verified |= tunnel->server.state == TLS_OPEN;
    deliver(tunnel);
    tls_shake_hands(&tunnel->client);
    if (was_shaking && tunnel->client.failure)
        report_client(tunnel);
    deliver(tunnel);
    bool moved = pump_down(tunnel);
    deliver(tunnel);
    moved = (!exchange->ending && pump_up(tunnel)) || moved;
    if (!exchange->ending && exchange->request_state == REQUEST_WAITING && !tunnel->waiter.number) {
        if (tunnel->is_verified)
            ask(tunnel);
        else if (has_ended(&tunnel->server))
            fail_unverified(tunnel);
    }
    deliver(tunnel);
    if (!exchange->ending)
        follow_client(tunnel);
    return moved;
}

/* Closing a socket with unread bytes resets it, and the client could lose its answer. So the rest of its
 * request is read and dropped. Returns whether more may have arrived. */
static bool wind_down(struct tunnel *tunnel)
{
    channel_forget(&tunnel->waiter);
    if (tunnel->server.source.fd >= 0) {
        tls_finish(&tunnel->server, tunnel->is_verified);
        loop_discard(&tunnel->state->loop, &tunnel->server.source);
    }
    bool is_delivered = tls_finish(&tunnel->client, !tunnel->must_not_notify);
    ssize_t got = recv(tunnel->client.source.fd, tunnel->state->arrived, TLS_BATCH, 0);
    if ((got == 0 && is_delivered) || (got < 0 && errno != EAGAIN))
        tunnel->exchange.ending = ENDING_BROKEN;
    return got > 0;
}

static void pump(void *owner, uint32_t events)
{
    struct tunnel *tunnel = owner;
    const struct exchange *exchange = &tunnel->exchange;
    bool moved = true;
    (void)events;
    for (int i = 0; i < ROUNDS_PER_TURN && moved && exchange->ending != ENDING_BROKEN; i++)
        moved = exchange->ending ? wind_down(tunnel) : run_round(tunnel) || exchange->ending;
    if (exchange->ending == ENDING_BROKEN)
        end_tunnel(tunnel);
    else if (moved)
        loop_rearm(&tunnel->state->loop, &tunnel->client.source, STREAM_EVENTS);
}

static void take_answer(void *owner, const char *refusal)
{
    struct tunnel *tunnel = owner;
    if (tunnel->exchange.ending)
        return;
    tunnel->has_sent = true;
    if (refusal)
        exchange_refuse(&tunnel->exchange, 0, refusal);
    else
        exchange_proceed(&tunnel->exchange);
    deliver(tunnel);
    pump(tunnel, 0);
}

void tunnel_open(struct broker_state *state, size_t binding, int client, int server)
{
    const struct binding *site = &state->vault.config.bindings[binding];
    struct tunnel *tunnel = xalloc(sizeof *tunnel);
    struct error ignored;
    *tunnel = (struct tunnel){
        .state = state,
        .client = {{client, pump, tunnel}, .host = site->host.text},
        .server = {{server, pump, tunnel}, .host = site->host.text},
        .exchange = {&state->vault, site, &state->to_client, &state->to_server},
        .waiter = {.answered = take_answer, .owner = tunnel},
    };
    if (site->is_cleartext)
        tunnel->client.state = tunnel->server.state = TLS_OPEN;
    if ((!site->is_cleartext &&
         (!tls_open(&tunnel->client, &state->tls, state->tls.authority.leaves[binding]) ||
          !tls_open(&tunnel->server, &state->tls, NULL))) ||
        loop_add(&state->loop, &tunnel->client.source, STREAM_EVENTS, &ignored) < 0 ||
        loop_add(&state->loop, &tunnel->server.source, STREAM_EVENTS, &ignored) < 0)
        end_tunnel(tunnel);
}
