/* Decides from a request's head whether it may go on, and which secret it gets. */
#pragma once

#include "net/broker/confined/vault.h"

struct judgement {
    const struct binding *binding; /* whose rules allowed it */
    const struct field *carrier;   /* holds that binding's placeholder; NULL if the request has none */
    const char *graphql;           /* the rule that its body must meet, or NULL */
    bool is_push, is_websocket;
};

/* `site` is any binding to the host. NULL if the request may go on; otherwise the reason, to be freed. */
char *judge_request(const struct vault *vault, const struct binding *site, const struct head *head,
                    struct judgement *judgement);
