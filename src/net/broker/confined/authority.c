#include "net/broker/confined/authority.h"

#include <openssl/x509v3.h>

#include "base/alloc.h"

#define DAY (24L * 60 * 60)
/* Clients refuse a longer life than 398 days. */
#define VALID_DAYS 396
#define SERIAL_BITS 127

struct extension {
    int name;
    const char *value;
};

static bool set_serial(X509 *certificate)
{
    BIGNUM *number = BN_new();
    bool done = number && BN_rand(number, SERIAL_BITS, BN_RAND_TOP_ONE, BN_RAND_BOTTOM_ANY) &&
                BN_to_ASN1_INTEGER(number, X509_get_serialNumber(certificate));
    BN_free(number);
    return done;
}

static bool extend(X509 *certificate, X509 *issuer, const struct extension *extension)
{
    X509V3_CTX context = {0};
    X509V3_set_ctx(&context, issuer, certificate, NULL, NULL, 0);
    X509_EXTENSION *made = X509V3_EXT_nconf_nid(NULL, &context, extension->name, extension->value);
    bool done = made && X509_add_ext(certificate, made, -1);
    X509_EXTENSION_free(made);
    return done;
}

/* Without an issuer it signs itself. The extensions end with a zeroed one. */
static X509 *issue(const char *name, EVP_PKEY *key, X509 *issuer, EVP_PKEY *issuer_key,
                   const struct extension *more)
{
    /* Python 3.13 demands both identifiers. */
    static const struct extension identifiers[] = {{NID_subject_key_identifier, "hash"},
                                                   {NID_authority_key_identifier, "keyid:always"}};
    X509 *made = X509_new();
    issuer = issuer ? issuer : made;
    bool done = made && X509_set_version(made, X509_VERSION_3) && set_serial(made) &&
                X509_gmtime_adj(X509_getm_notBefore(made), -DAY) &&
                X509_gmtime_adj(X509_getm_notAfter(made), VALID_DAYS * DAY) &&
                X509_NAME_add_entry_by_txt(X509_get_subject_name(made), "O", MBSTRING_ASC,
                                           (const unsigned char *)name, -1, -1, 0) &&
                X509_set_issuer_name(made, X509_get_subject_name(issuer)) && X509_set_pubkey(made, key) &&
                extend(made, issuer, &identifiers[0]) && extend(made, issuer, &identifiers[1]);
    for (; done && more->name; more++)
        done = extend(made, issuer, more);
    if (done && X509_sign(made, issuer_key, EVP_sha256()))
        return made;
    X509_free(made);
    return NULL;
}

static X509 *issue_root(const struct broker_config *config, EVP_PKEY *key)
{
    AUTO_BUF struct buf constraints = {0};
    /* Not marked critical: mbed TLS, which Debian's cargo uses, would drop the whole certificate. */
    for (size_t i = 0; i < config->binding_count; i++)
        buf_format(&constraints, "%spermitted;DNS:%s", i ? "," : "", config->bindings[i].host.text);
    return issue("stile session authority", key, NULL, key,
                 (const struct extension[]){{NID_basic_constraints, "critical,CA:TRUE,pathlen:0"},
                                            {NID_key_usage, "critical,keyCertSign,cRLSign"},
                                            {NID_name_constraints, constraints.data},
                                            {0}});
}

bool authority_make(const struct broker_config *config, struct authority *authority)
{
    EVP_PKEY *key = EVP_EC_gen("P-256");
    authority->leaf_key = EVP_EC_gen("P-256");
    authority->leaves = xalloc(config->binding_count * sizeof(X509 *));
    bool done = key && authority->leaf_key && (authority->root = issue_root(config, key));
    for (size_t i = 0; done && i < config->binding_count; i++) {
        AUTO_FREE char *name = xformat("DNS:%s", config->bindings[i].host.text);
        authority->leaves[i] = issue("stile broker", authority->leaf_key, authority->root, key,
                                     (const struct extension[]){{NID_basic_constraints, "critical,CA:FALSE"},
                                                                {NID_key_usage, "critical,digitalSignature"},
                                                                {NID_ext_key_usage, "serverAuth"},
                                                                {NID_subject_alt_name, name},
                                                                {0}});
        done = authority->leaves[i] != NULL;
    }
    EVP_PKEY_free(key);
    return done;
}
