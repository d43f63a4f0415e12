/* What --ssh and --sign-commits need from the host: the agent, its keys, and the hosts' keys. OpenSSH's own
 * programs read them. */
#pragma once

#include "model/broker_config.h"
#include "model/view.h"
#include "policy/policy.h"
#include "workspace/workspace.h"

struct ssh_setup {
    char *agent; /* the operator's socket; NULL if ssh is not used */
    struct buf known_hosts, settings, git_settings;
};

/* Adds the lists of keys to the broker's document. The setup is to be freed whatever the result. */
MUST_CHECK int ssh_setup_make(const struct workspace *workspace, const struct credential_policy *policy,
                              const struct broker_config *config, json_t *document, struct ssh_setup *setup,
                              struct error *error);
void ssh_setup_add_view(const struct ssh_setup *setup, struct view *view);
void ssh_setup_free(struct ssh_setup *setup);
