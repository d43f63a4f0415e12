/* What the files of this folder share. */
#pragma once

#include "credentials/credentials.h"
#include "credentials/folder.h"
#include "credentials/ssh.h"

struct credentials {
    /* Fixed by credentials_open. */
    const struct policy *policy;
    const struct workspace *workspace;
    struct net_hooks hooks;
    struct net_journal *journal;
    struct broker_config config;
    struct strv placeholders; /* one for each secret */
    struct session_folder folder;
    struct ssh_setup ssh;
    struct broker *broker;

    /* The broker's thread alone uses these. */
    int64_t fresh_until[SECRETS_MAX]; /* for a file's or a command's value */
    struct strv approved, declined;   /* what the operator was asked */
};

/* uses.c: the broker's two handlers. */

char *credentials_decide(void *owner, const struct broker_request *request);
void credentials_note_unfit(void *owner, size_t secret, const char *why);
