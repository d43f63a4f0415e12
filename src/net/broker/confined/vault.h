/* The secrets' values and their placeholders. */
#pragma once

#include "model/broker_config.h"
#include "net/broker/confined/http.h"

struct kept_secret {
    char *value;       /* NULL while there is none that can be used */
    char *placeholder; /* stays when the value changes */
    struct strv forms; /* of the value and of the one before it, as a server might repeat them */
    size_t current_forms;
};

struct vault {
    struct broker_config config;
    struct kept_secret secrets[SECRETS_MAX];
};

/* Takes a secret's new value, as its source gave it. Returns NULL, or why it cannot be used. */
const char *vault_keep(struct vault *vault, size_t secret, struct bytes given);
void vault_free(struct vault *vault);

/* Whether a header's value is the placeholder: alone, after a scheme such as Bearer, or as either half of
 * Basic. If so, and `swapped` is not NULL, that receives the value with the secret in its place. */
bool vault_swap(const struct kept_secret *secret, const char *value, struct buf *swapped);
/* The index of a secret whose placeholder is anywhere in the text, or in its Basic credentials; -1 if there
 * is none.
 */
int vault_find_placeholder(const struct vault *vault, const char *text);
