/* The supervisor's end of the broker: starts the process, serves it on a thread, and ends it at its first
 * message that is not permitted. See protocol.h. */
#pragma once

#include "model/broker_config.h"
#include "net/broker/protocol.h"
#include "net/journal.h"

struct broker;

struct broker_settings {
    const struct broker_config *config; /* both must outlive the broker */
    struct net_journal *journal;
    int files[BROKER_FD_COUNT - BROKER_CONFIG_FD]; /* they stay the caller's */
    /* These run on the broker's thread, one at a time, and may block. `decide` takes a REQUEST, LOGIN or
     * SIGN, and returns NULL or the reason for refusing it, to be freed. */
    char *(*decide)(void *owner, const struct broker_request *request);
    void (*unfit)(void *owner, size_t secret, const char *why);
    void *owner;
    bool without_namespaces;
};

/* Returns once it is confined. It is killed when the calling thread ends. */
MUST_CHECK int broker_start(const struct broker_settings *settings, struct broker **broker,
                            struct error *error);
/* Hands it the file that holds a secret's value. */
MUST_CHECK int broker_give(struct broker *broker, size_t secret, int fd, struct error *error);
/* After that, and before broker_serve. `text` is the placeholder, or after -EINVAL why the value is of no
 * use. It is to be freed. */
MUST_CHECK int broker_await_placeholder(struct broker *broker, size_t secret, char **text,
                                        struct error *error);
/* Starts the thread. It takes over `listener`, which may be -1, and joins each client of it to the socket
 * `agent`. */
MUST_CHECK int broker_serve(struct broker *broker, int listener, const char *agent, struct error *error);

/* The rest is for any thread, and accepts NULL. */

const struct broker_config *broker_config(const struct broker *broker);
/* The first binding to the host, or -1 if its connections are not the broker's. */
int broker_find(const struct broker *broker, const char *host, uint16_t port);
/* Fails once the process has gone. It is not restarted. */
MUST_CHECK int broker_check(const struct broker *broker, struct error *error);
/* The sockets stay the caller's. */
MUST_CHECK int broker_carry(struct broker *broker, size_t binding, int client, int server,
                            struct error *error);
/* Returns once the journal has all that commands did before now, or after a short limit. */
void broker_catch_up(struct broker *broker);
/* `decide` brackets a long wait with these, so that broker_catch_up does not wait for it. */
void broker_begin_wait(struct broker *broker);
void broker_end_wait(struct broker *broker);
/* Readable once the broker is being closed. */
int broker_closing_fd(const struct broker *broker);
/* Whether its death could not be confirmed. */
bool broker_has_fatal_error(const struct broker *broker);
void broker_close(struct broker *broker);
