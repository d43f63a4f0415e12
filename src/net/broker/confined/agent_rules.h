/* What of the ssh-agent protocol reaches the operator's agent. See OpenSSH's PROTOCOL.agent. No I/O. */
#pragma once

#include "model/broker_config.h"
#include "net/broker/confined/ssh_wire.h"

#define AGENT_MESSAGE_MAX (256 * KIB)

enum {
    AGENT_FAILURE = 5,
    AGENT_SUCCESS = 6,
};

/* Every key is in base64. See BROKER_CONFIG_FD. */
struct agent_keys {
    const struct broker_config *config;
    const json_t *hosts, *login, *signing;
};

/* One client's connection. A zeroed one is new. */
struct agent_client {
    bool has_tried_binding;
    struct buf host_key, session; /* empty unless it is bound to an allowed host */
};

enum agent_action {
    ACTION_REFUSE,
    ACTION_LIST,
    ACTION_BIND,
    ACTION_LOGIN,
    ACTION_SIGN,
};

struct agent_verdict {
    enum agent_action action;
    const char *refusal; /* NULL if it is not worth a note */
    size_t target;       /* of a login */
    char *user, *fingerprint;
};

/* Messages are without their length. */
void agent_judge(const struct agent_keys *keys, struct agent_client *client, struct bytes message,
                 struct agent_verdict *verdict);
/* Appends the agent's list, with only the keys that this client may use. */
void agent_filter_list(const struct agent_keys *keys, const struct agent_client *client, struct bytes message,
                       struct buf *into);
void agent_verdict_free(struct agent_verdict *verdict);
void agent_client_free(struct agent_client *client);
