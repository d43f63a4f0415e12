/* The session's certificate authority. Its key is never written anywhere, and is gone once the leaves are
 * signed. */
#pragma once

#include <openssl/x509.h>

#include "model/broker_config.h"

struct authority {
    X509 *root;    /* may sign only for the bound hosts */
    X509 **leaves; /* one for each binding */
    EVP_PKEY *leaf_key;
};

MUST_CHECK bool authority_make(const struct broker_config *config, struct authority *authority);
