/* Where named sessions are found: `sessions/` in the state directory, which no call sees. A session has a
 * socket NAME.sock and a record NAME.json. It holds a lock on the record for as long as it lives, so any
 * version of stile can list and stop it. */
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "base/json.h"

/* Fails unless the name is 1 to 64 letters, digits, dots, dashes and underscores, and starts with one of the
 * first two. Every function here checks that. */
MUST_CHECK int registry_check_name(const char *name, struct error *error);
/* Returns a socket that is connected to a session of this user. */
MUST_CHECK int registry_connect(const char *name, struct error *error);
bool registry_peer_is_owner(int socket);

/* A name, as the session that has it holds it. */
struct registration {
    const char *name;
    int folder, record, listener;
};

/* Takes the name. The registration is to be released either way. */
MUST_CHECK int registry_claim(const char *name, struct registration *registration, struct error *error);
/* Starts to listen. `record` is what registry_list gives for it. */
MUST_CHECK int registry_publish(struct registration *registration, const json_t *record, struct error *error);
/* False once its socket or its record was deleted, so that nobody could reach or stop it. */
bool registry_is_published(const struct registration *registration);
/* No further client can connect, and accept fails once those that wait have been taken. */
void registry_withdraw(struct registration *registration);
void registry_release(struct registration *registration);

/* Appends the record of each session that is running, by name, with its `name` and `pid`. */
MUST_CHECK int registry_list(json_t *records, struct error *error);
/* Returns a pidfd of the session's process. */
MUST_CHECK int registry_find_process(const char *name, struct error *error);
/* Removes what sessions that were killed left behind. */
void registry_forget_dead(void);
