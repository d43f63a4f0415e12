#include "net/broker/confined/ssh_wire.h"

#include <endian.h>
#include <openssl/core_names.h>
#include <openssl/ec.h>
#include <openssl/err.h>
#include <openssl/evp.h>
#include <openssl/param_build.h>
#include <string.h>

#define RSA_BYTES_MAX 2049

static const struct algorithm {
    const char *signature, *key; /* as ssh names them */
    const char *family, *digest, *curve;
} algorithms[] = {
    {"ssh-ed25519", "ssh-ed25519", "ED25519"},
    {"ecdsa-sha2-nistp256", "ecdsa-sha2-nistp256", "EC", "SHA256", "P-256"},
    {"ecdsa-sha2-nistp384", "ecdsa-sha2-nistp384", "EC", "SHA384", "P-384"},
    {"ecdsa-sha2-nistp521", "ecdsa-sha2-nistp521", "EC", "SHA512", "P-521"},
    {"rsa-sha2-256", "ssh-rsa", "RSA", "SHA256"},
    {"rsa-sha2-512", "ssh-rsa", "RSA", "SHA512"},
};

static struct bytes take(struct bytes *input, size_t length)
{
    if (!input->data || input->length < length)
        return *input = (struct bytes){0};
    struct bytes front = {input->data, length};
    *input = (struct bytes){input->data + length, input->length - length};
    return front;
}

uint32_t wire_number(struct bytes *input, size_t size)
{
    struct bytes digits = take(input, size);
    uint32_t number = 0;
    for (size_t i = 0; i < digits.length; i++)
        number = number << 8 | (uint8_t)digits.data[i];
    return number;
}

struct bytes wire_string(struct bytes *input)
{
    return take(input, wire_number(input, 4));
}

bool bytes_equal(struct bytes one, struct bytes other)
{
    return one.data && other.data && one.length == other.length &&
           memcmp(one.data, other.data, one.length) == 0;
}

bool bytes_are(struct bytes bytes, const char *text)
{
    return bytes_equal(bytes, (struct bytes){text, strlen(text)});
}

void wire_add_number(struct buf *into, uint32_t number)
{
    uint32_t big = htobe32(number);
    buf_add(into, &big, sizeof big);
}

static BIGNUM *read_integer(struct bytes *input)
{
    struct bytes digits = wire_string(input);
    return digits.data && digits.length <= RSA_BYTES_MAX
               ? BN_bin2bn((const unsigned char *)digits.data, (int)digits.length, NULL)
               : NULL;
}

/* `rest` follows the key's type. */
static EVP_PKEY *read_key(const struct algorithm *algorithm, struct bytes rest)
{
    OSSL_PARAM_BLD *build = OSSL_PARAM_BLD_new();
    BIGNUM *exponent = NULL, *modulus = NULL;
    bool fine = build != NULL;
    if (algorithm->curve)
        fine = fine && wire_string(&rest).data &&
               OSSL_PARAM_BLD_push_utf8_string(build, OSSL_PKEY_PARAM_GROUP_NAME, algorithm->curve, 0);
    if (algorithm->digest && !algorithm->curve) {
        fine = fine && (exponent = read_integer(&rest)) && (modulus = read_integer(&rest)) &&
               OSSL_PARAM_BLD_push_BN(build, OSSL_PKEY_PARAM_RSA_E, exponent) &&
               OSSL_PARAM_BLD_push_BN(build, OSSL_PKEY_PARAM_RSA_N, modulus);
    } else {
        struct bytes point = wire_string(&rest);
        fine = fine && point.length &&
               OSSL_PARAM_BLD_push_octet_string(build, OSSL_PKEY_PARAM_PUB_KEY, point.data, point.length);
    }
    OSSL_PARAM *parameters = fine && wire_is_at_end(rest) ? OSSL_PARAM_BLD_to_param(build) : NULL;
    EVP_PKEY_CTX *context = parameters ? EVP_PKEY_CTX_new_from_name(NULL, algorithm->family, NULL) : NULL;
    EVP_PKEY *key = NULL;
    if (context && EVP_PKEY_fromdata_init(context) > 0)
        EVP_PKEY_fromdata(context, &key, EVP_PKEY_PUBLIC_KEY, parameters);
    EVP_PKEY_CTX_free(context);
    OSSL_PARAM_free(parameters);
    OSSL_PARAM_BLD_free(build);
    BN_free(exponent);
    BN_free(modulus);
    return key;
}

/* ssh sends the two numbers of an ECDSA signature, and OpenSSL wants them as DER. */
static void add_as_der(struct buf *into, struct bytes numbers)
{
    ECDSA_SIG *pair = ECDSA_SIG_new();
    BIGNUM *r = read_integer(&numbers), *s = read_integer(&numbers);
    unsigned char *der = NULL;
    int length = 0;
    if (pair && r && s && wire_is_at_end(numbers) && ECDSA_SIG_set0(pair, r, s)) {
        length = i2d_ECDSA_SIG(pair, &der);
    } else {
        BN_free(r);
        BN_free(s);
    }
    if (length > 0)
        buf_add(into, der, (size_t)length);
    OPENSSL_free(der);
    ECDSA_SIG_free(pair);
}

bool ssh_verify(struct bytes key, struct bytes signature, struct bytes data)
{
    struct bytes type = wire_string(&key), name = wire_string(&signature), value = wire_string(&signature);
    const struct algorithm *algorithm = algorithms;
    while (algorithm < algorithms + COUNT(algorithms) &&
           !(bytes_are(name, algorithm->signature) && bytes_are(type, algorithm->key)))
        algorithm++;
    if (algorithm == algorithms + COUNT(algorithms) || !wire_is_at_end(signature))
        return false;
    AUTO_BUF struct buf encoded = {0};
    if (algorithm->curve)
        add_as_der(&encoded, value);
    else
        buf_add(&encoded, value.data, value.length);
    EVP_PKEY *public = read_key(algorithm, key);
    EVP_MD_CTX *context = EVP_MD_CTX_new();
    bool holds = public && context && encoded.length &&
                 EVP_DigestVerifyInit_ex(context, NULL, algorithm->digest, NULL, NULL, public, NULL) == 1 &&
                 EVP_DigestVerify(context, (unsigned char *)encoded.data, encoded.length,
                                  (const unsigned char *)data.data, data.length) == 1;
    EVP_MD_CTX_free(context);
    EVP_PKEY_free(public);
    ERR_clear_error();
    return holds;
}
