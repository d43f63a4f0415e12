#include "net/broker/confined/roots.h"

#include <endian.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/sha.h>
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"

#define JAVA_MAGIC 0xfeedfeed
#define JAVA_VERSION 2
#define JAVA_TRUSTED_CERTIFICATE 2

static void keep(struct roots *roots, const unsigned char *der, size_t length)
{
    for (size_t i = 0; i < roots->count; i++)
        if (roots->items[i].der.length == length && memcmp(roots->items[i].der.data, der, length) == 0)
            return;
    roots->items = xresize(roots->items, roots->count + 1, sizeof *roots->items);
    roots->items[roots->count] = (struct root){0};
    buf_add(&roots->items[roots->count++].der, der, length);
}

void roots_read(struct roots *roots, const struct buf *pem)
{
    const char *end = buf_text(pem) + pem->length, *start = "-----BEGIN " PEM_STRING_X509 "-----";
    for (const char *at = buf_text(pem); (at = memmem(at, (size_t)(end - at), start, strlen(start))); at++) {
        BIO *text = BIO_new_mem_buf(at, (int)(end - at));
        char *name = NULL, *header = NULL;
        unsigned char *der = NULL;
        long length;
        if (text && PEM_read_bio(text, &name, &header, &der, &length) && text_equal(name, PEM_STRING_X509))
            keep(roots, der, (size_t)length);
        OPENSSL_free(name);
        OPENSSL_free(header);
        OPENSSL_free(der);
        BIO_free(text);
    }
    ERR_clear_error();
}

static void add_number(struct buf *into, uint64_t number, size_t size)
{
    uint64_t big = htobe64(number);
    buf_add(into, (char *)&big + sizeof big - size, size);
}

static void add_java_entry(struct buf *into, size_t index, const struct buf *der)
{
    AUTO_FREE char *alias = xformat("root-%zu", index);
    add_number(into, JAVA_TRUSTED_CERTIFICATE, 4);
    add_number(into, strlen(alias), 2);
    buf_add_text(into, alias);
    add_number(into, 0, 8); /* its date */
    add_number(into, strlen("X.509"), 2);
    buf_add_text(into, "X.509");
    add_number(into, der->length, 4);
    buf_add(into, der->data, der->length);
}

/* A JKS file ends in the SHA-1 of its password as UTF-16, a fixed phrase, and its content. */
static bool seal_java_store(struct buf *store)
{
    AUTO_BUF struct buf sealed = {0};
    unsigned char digest[SHA_DIGEST_LENGTH];
    for (const char *letter = "changeit"; *letter; letter++)
        add_number(&sealed, (uint8_t)*letter, 2);
    buf_add_text(&sealed, "Mighty Aphrodite");
    buf_add(&sealed, store->data, store->length);
    if (!SHA1((unsigned char *)sealed.data, sealed.length, digest))
        return false;
    buf_add(store, digest, sizeof digest);
    return true;
}

bool roots_format(const struct roots *roots, X509 *own, struct buf *pem, struct buf *java_store)
{
    unsigned char *encoded = NULL;
    int length = i2d_X509(own, &encoded);
    const struct buf first = {(char *)encoded, (size_t)length};
    BIO *text = BIO_new(BIO_s_mem());
    bool done = text && length > 0;
    add_number(java_store, JAVA_MAGIC, 4);
    add_number(java_store, JAVA_VERSION, 4);
    add_number(java_store, roots->count + 1, 4);
    for (size_t i = 0; done && i <= roots->count; i++) {
        const struct buf *der = i ? &roots->items[i - 1].der : &first;
        add_java_entry(java_store, i, der);
        done = PEM_write_bio(text, PEM_STRING_X509, "", (unsigned char *)der->data, (long)der->length) > 0;
    }
    char *written;
    long size = done ? BIO_get_mem_data(text, &written) : 0;
    if (size > 0)
        buf_add(pem, written, (size_t)size);
    BIO_free(text);
    OPENSSL_free(encoded);
    return size > 0 && seal_java_store(java_store);
}

/* Loads those that hold the name, or all if that is NULL. Returns whether any was new. */
static bool load(struct roots *roots, X509_STORE *store, const X509_NAME *name)
{
    const unsigned char *wanted = NULL;
    size_t length = 0;
    bool any = false;
    if (name && !X509_NAME_get0_der(name, &wanted, &length))
        return false;
    for (struct root *root = roots->items; root < roots->items + roots->count; root++) {
        const unsigned char *der = (const unsigned char *)root->der.data;
        if (root->is_loaded || (name && !memmem(der, root->der.length, wanted, length)))
            continue;
        X509 *certificate = d2i_X509(NULL, &der, (long)root->der.length);
        root->is_loaded = true;
        any |= certificate && X509_STORE_add_cert(store, certificate);
        X509_free(certificate);
    }
    return any;
}

static bool would_pass(X509_STORE_CTX *context)
{
    X509_STORE_CTX *trial = X509_STORE_CTX_new();
    bool passes =
        trial &&
        X509_STORE_CTX_init(trial, X509_STORE_CTX_get0_store(context), X509_STORE_CTX_get0_cert(context),
                            X509_STORE_CTX_get0_untrusted(context)) &&
        X509_verify_cert(trial) > 0;
    X509_STORE_CTX_free(trial);
    return passes;
}

/* Parsing every root takes far longer than a handshake, so those that the chain names are tried first. */
int roots_verify(X509_STORE_CTX *context, void *roots)
{
    X509_STORE *store = X509_STORE_CTX_get0_store(context);
    STACK_OF(X509) *chain = X509_STORE_CTX_get0_untrusted(context);
    ERR_set_mark();
    for (int i = 0; i < sk_X509_num(chain); i++)
        load(roots, store, X509_get_issuer_name(sk_X509_value(chain, i)));
    if (!would_pass(context))
        load(roots, store, NULL);
    ERR_pop_to_mark();
    return X509_verify_cert(context) > 0;
}
