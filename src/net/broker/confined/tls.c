#include "net/broker/confined/tls.h"

#include <errno.h>
#include <openssl/err.h>
#include <openssl/x509v3.h>
#include <string.h>
#include <sys/socket.h>

#include "base/text.h"

#define HTTP1 "\x08http/1.1"
#define QUICKEST_FIRST "TLS_AES_128_GCM_SHA256:TLS_AES_256_GCM_SHA384:TLS_CHACHA20_POLY1305_SHA256"
#define READ_AHEAD (64 * KIB)

/* Records are gathered, so that one system call sends many. */
static int gather(BIO *bio, const char *bytes, int length)
{
    buf_add(BIO_get_data(bio), bytes, (size_t)length);
    return length;
}

static long control(BIO *bio, int command, long number, void *pointer)
{
    (void)bio, (void)number, (void)pointer;
    return command == BIO_CTRL_FLUSH;
}

static int choose_protocol(SSL *ssl, const unsigned char **chosen, unsigned char *length,
                           const unsigned char *offered, unsigned size, void *unused)
{
    (void)ssl, (void)unused;
    bool agreed =
        size && SSL_select_next_proto((unsigned char **)chosen, length, (const unsigned char *)HTTP1,
                                      strlen(HTTP1), offered, size) == OPENSSL_NPN_NEGOTIATED;
    return agreed ? SSL_TLSEXT_ERR_OK : SSL_TLSEXT_ERR_ALERT_FATAL;
}

static int check_server_name(SSL *ssl, int *alert, void *unused)
{
    const struct tls *tls = SSL_get_app_data(ssl);
    const char *given = SSL_get_servername(ssl, TLSEXT_NAMETYPE_host_name);
    struct host_name name;
    (void)unused;
    *alert = SSL_AD_UNRECOGNIZED_NAME;
    return !given || (host_name_parse(given, strlen(given), &name) && text_equal(name.text, tls->host))
               ? SSL_TLSEXT_ERR_OK
               : SSL_TLSEXT_ERR_ALERT_FATAL;
}

static SSL_CTX *make_context(const SSL_METHOD *method)
{
    SSL_CTX *context = SSL_CTX_new(method);
    if (!context || !SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION) ||
        !SSL_CTX_set_ciphersuites(context, QUICKEST_FIRST))
        return NULL;
    SSL_CTX_set_security_level(context, 2);
    SSL_CTX_set_options(context,
                        SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_TICKET | SSL_OP_CIPHER_SERVER_PREFERENCE);
    SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS | SSL_MODE_NO_AUTO_CHAIN);
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_read_ahead(context, 1);
    SSL_CTX_set_default_read_buffer_len(context, READ_AHEAD);
    return context;
}

bool tls_prepare(struct tls_setup *setup)
{
    setup->inward = make_context(TLS_server_method());
    setup->outward = make_context(TLS_client_method());
    setup->gathering = BIO_meth_new(BIO_get_new_index() | BIO_TYPE_SOURCE_SINK, "gathering");
    if (!setup->inward || !setup->outward || !setup->gathering)
        return false;
    SSL_CTX_set_alpn_select_cb(setup->inward, choose_protocol, NULL);
    SSL_CTX_set_tlsext_servername_callback(setup->inward, check_server_name);
    SSL_CTX_set_verify(setup->outward, SSL_VERIFY_PEER, NULL);
    SSL_CTX_set_cert_verify_callback(setup->outward, roots_verify, &setup->roots);
    return BIO_meth_set_write(setup->gathering, gather) && BIO_meth_set_ctrl(setup->gathering, control) &&
           SSL_CTX_set_num_tickets(setup->inward, 0) &&
           SSL_CTX_set_alpn_protos(setup->outward, (const unsigned char *)HTTP1, strlen(HTTP1)) == 0;
}

bool tls_open(struct tls *tls, const struct tls_setup *setup, X509 *leaf)
{
    SSL *ssl = tls->ssl = SSL_new(leaf ? setup->inward : setup->outward);
    BIO *out = ssl ? BIO_new(setup->gathering) : NULL;
    if (!out)
        return false;
    BIO_set_data(out, &tls->unsent);
    BIO_set_init(out, 1);
    SSL_set0_wbio(ssl, out);
    if (!SSL_set_rfd(ssl, tls->source.fd) || !SSL_set_app_data(ssl, tls))
        return false;
    if (leaf) {
        SSL_set_accept_state(ssl);
        return SSL_use_certificate(ssl, leaf) && SSL_use_PrivateKey(ssl, setup->authority.leaf_key);
    }
    SSL_set_connect_state(ssl);
    SSL_set_hostflags(ssl, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
    return SSL_set_tlsext_host_name(ssl, tls->host) && SSL_set1_host(ssl, tls->host);
}

static void note_outcome(struct tls *tls, int result)
{
    int kind = SSL_get_error(tls->ssl, result);
    unsigned long failure = ERR_peek_error();
    ERR_clear_error();
    if (kind == SSL_ERROR_WANT_READ)
        return;
    bool is_cut = ERR_GET_REASON(failure) == SSL_R_UNEXPECTED_EOF_WHILE_READING;
    tls->failure = kind == SSL_ERROR_SSL && !is_cut ? failure : 0;
    tls->state = tls->state != TLS_OPEN          ? TLS_FAILED
                 : kind == SSL_ERROR_ZERO_RETURN ? TLS_NOTIFIED
                 : is_cut                        ? TLS_CLOSED
                                                 : TLS_FAILED;
}

void tls_shake_hands(struct tls *tls)
{
    if (tls->state != TLS_HANDSHAKE)
        return;
    int result = SSL_do_handshake(tls->ssl);
    if (result == 1)
        tls->state = TLS_OPEN;
    else
        note_outcome(tls, result);
}

static size_t read_cleartext(struct tls *tls, char *into, size_t size)
{
    ssize_t got = tls->state == TLS_OPEN ? recv(tls->source.fd, into, size, 0) : 0;
    if (tls->state == TLS_OPEN && got <= 0 && (!got || errno != EAGAIN))
        tls->state = got ? TLS_FAILED : TLS_CLOSED;
    return got > 0 ? (size_t)got : 0;
}

size_t tls_read(struct tls *tls, char *into, size_t size)
{
    if (!tls->ssl)
        return read_cleartext(tls, into, size);
    size_t length = 0, unsent = tls->unsent.length;
    while (tls->state == TLS_OPEN && length < size) {
        int got = SSL_read(tls->ssl, into + length, (int)(size - length));
        if (got <= 0) {
            note_outcome(tls, got);
            break;
        }
        length += (size_t)got;
    }
    /* OpenSSL answers a plain close with an alert, which the peer would take for a failure. */
    if (tls->state == TLS_CLOSED)
        buf_truncate(&tls->unsent, unsent);
    return length;
}

bool tls_write(struct tls *tls, struct buf *plain)
{
    if (plain && plain->length && !tls->ssl)
        buf_add(&tls->unsent, plain->data, plain->length);
    if (plain && plain->length && tls->ssl && !tls->is_deaf &&
        SSL_write(tls->ssl, plain->data, (int)plain->length) <= 0) {
        ERR_clear_error();
        tls->is_deaf = true;
    }
    if (plain)
        buf_truncate(plain, 0);
    while (!tls->is_deaf && tls->sent < tls->unsent.length) {
        ssize_t sent =
            send(tls->source.fd, tls->unsent.data + tls->sent, tls->unsent.length - tls->sent, MSG_NOSIGNAL);
        if (sent < 0 && errno == EAGAIN)
            return false;
        tls->is_deaf = sent < 0;
        tls->sent += sent < 0 ? 0 : (size_t)sent;
    }
    buf_free(&tls->unsent);
    tls->sent = 0;
    return true;
}

bool tls_finish(struct tls *tls, bool notify)
{
    static const struct linger deliver_rest = {0};
    if (notify && tls->ssl && !tls->is_deaf && !(SSL_get_shutdown(tls->ssl) & SSL_SENT_SHUTDOWN) &&
        SSL_shutdown(tls->ssl) < 0)
        ERR_clear_error();
    if (!tls_write(tls, NULL))
        return false;
    if (!tls->is_deaf &&
        setsockopt(tls->source.fd, SOL_SOCKET, SO_LINGER, &deliver_rest, sizeof deliver_rest) == 0)
        shutdown(tls->source.fd, SHUT_WR);
    tls->is_deaf = true;
    return true;
}

void tls_free(struct tls *tls)
{
    SSL_free(tls->ssl);
    buf_free(&tls->unsent);
    tls->ssl = NULL;
}
