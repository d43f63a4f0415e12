/* A session's network: the policy's settings, attached once to the session's network namespace. */
#pragma once

#include "base/health.h"
#include "credentials/credentials.h"
#include "net/net.h"
#include "policy/policy.h"

struct network;

/* Makes no system call. The policy, `writable` (what a call can write) and the credentials, which may be
 * NULL, must outlive the network; the hooks are copied. `ask` is used in ask mode only. */
MUST_CHECK int network_open(const struct policy *policy, const struct strv *writable,
                            const struct net_hooks *hooks, const struct credentials *credentials,
                            struct network **network, struct error *error);
/* The sandbox's /etc/resolv.conf. */
const char *network_resolver_file(const struct policy *policy);
/* Call it before releasing any command that holds the network capability, from any thread. The first call
 * attaches; later ones repeat its result. The descriptor stays the caller's. */
MUST_CHECK int network_attach(struct network *network, int namespace_fd, struct error *error);
/* If the policy allows no host and does not forbid the network, attaches one that refuses every name, and so
 * tells which were wanted. */
MUST_CHECK int network_attach_empty(struct network *network, int namespace_fd, struct error *error);
/* For commands without namespaces, whose `namespace_fd` is -1. NULL for others, and before it is attached. */
const struct dialer *network_dialer(const struct network *network);
bool network_is_attached(const struct network *network);
/* A mark to take when a call begins, and the notes that arose since, to collect once its command has ended.
 */
struct network_mark {
    uint64_t net, broker;
};
struct network_mark network_mark(struct network *network);
void network_notes(struct network *network, struct network_mark mark, struct strv *notes);
/* Whether the policy's allow-list has it. */
bool network_lists(const struct network *network, const char *name, uint16_t port);
/* Adds NAME[:PORT] to the allow-list of a network that is attached. */
MUST_CHECK int network_allow_host(struct network *network, const char *text, struct error *error);
/* Whether a helper's death could not be confirmed: the session must start nothing more. */
bool network_has_fatal_error(struct network *network);
/* Call it once the commands are dead. No hook runs afterwards. Accepts NULL. */
void network_close(struct network *network);

void network_diagnose(const struct policy *policy, const struct strv *writable, struct health_report *report);
