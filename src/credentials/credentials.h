/* A session's secrets and ssh keys: starts the broker, hands it the values, and tells commands what they need
 * to use it. Every function but the first accepts NULL. */
#pragma once

#include "model/view.h"
#include "net/broker/broker.h"
#include "policy/policy.h"
#include "workspace/workspace.h"

struct credentials;

/* Leaves NULL if the policy lets no call use any. Either way, the secrets' variables are wiped from this
 * process, so no other thread may be running. The policy and the workspace must outlive the result. */
MUST_CHECK int credentials_open(const struct policy *policy, const struct workspace *workspace,
                                const struct net_hooks *hooks, struct credentials **credentials,
                                struct error *error);
/* Once the commands are dead, and the network is closed. */
void credentials_close(struct credentials *credentials);

const struct broker_config *credentials_config(const struct credentials *credentials);
struct broker *credentials_broker(const struct credentials *credentials);
struct net_journal *credentials_journal(const struct credentials *credentials);
/* Adds to the system's entries, to the other entries of every command, and to its variables. */
void credentials_add_system(const struct credentials *credentials, struct view *system);
void credentials_add_base(const struct credentials *credentials, struct view *base, struct strv *environment);
/* Sets a variable for each secret. */
void credentials_list_placeholders(const struct credentials *credentials, struct strv *environment);
void credentials_list_enforced(const struct credentials *credentials, struct strv *enforced);
void credentials_diagnose(const struct credentials *credentials, struct health_report *report);
