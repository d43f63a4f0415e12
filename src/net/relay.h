/* Accepts connections on listeners, dials what each listener stands for, records that, and hands both sockets
 * to the gate. It never reads from a client. */
#pragma once

#include "net/context.h"
#include "net/gate/protocol.h"

enum target_kind {
    TARGET_ADDRESS,   /* from the sandbox to an allowed address, which its name spells */
    TARGET_NAME,      /* from the sandbox to an allowed name */
    TARGET_HOST_PORT, /* from the sandbox to the host's loopback */
    TARGET_PUBLISHED, /* from the host to the sandbox's loopback */
};

struct target {
    enum target_kind kind;
    struct host_name name;
    uint16_t port;
};

struct net_relay;

struct net_relay *relay_open(struct net_context *context);
/* Binds a new socket, which it takes over, to `address` and the target's port. Without namespaces the socket
 * is -1, and connections come through relay_admit. */
MUST_CHECK int relay_listen(struct net_relay *relay, int socket, const struct address *address,
                            const struct target *target, struct error *error);
/* Takes over a client as if the listener at that address had accepted it. With -1 it only asks: -EAGAIN at
 * the limit on connections. -ENOENT if there is no such listener. */
MUST_CHECK int relay_admit(struct net_relay *relay, const struct address *address, uint16_t port, int client);
/* Whether so many more listeners would leave enough descriptors for connections and for the supervisor. */
bool relay_has_room(const struct net_relay *relay, size_t listeners);
/* Closes the listeners for a name. Their connections live on. */
void relay_forget(struct net_relay *relay, const struct host_name *name);
/* Does what is due, and returns when to call it next (0: no need). Call it after each turn of the loop. */
int64_t relay_tick(struct net_relay *relay);
/* Whether a connection that was accepted after `since` is still being dialled. */
bool relay_is_dialling(const struct net_relay *relay, int64_t since);
/* Takes the gate's ENDED, and reports a refusal. False if the gate was given no such connection. */
bool relay_end_carried(struct net_relay *relay, const struct gate_request *ended);
/* Whether the gate holds any connection. */
bool relay_is_carrying(const struct net_relay *relay);
/* Closes every listener for good, and resets every connection that the gate has not been given. */
void relay_stop(struct net_relay *relay);
void relay_close(struct net_relay *relay);
