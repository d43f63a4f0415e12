/* What the broker's connections share. */
#pragma once

#include "net/broker/confined/agent_rules.h"
#include "net/broker/confined/channel.h"
#include "net/broker/confined/tls.h"
#include "net/broker/confined/vault.h"

#define STREAM_EVENTS (EPOLLIN | EPOLLOUT | EPOLLET)

struct broker_state {
    struct loop loop;
    struct channel channel;
    struct vault vault;
    struct tls_setup tls;
    struct agent_keys keys;
    size_t connections;
    /* Each is empty whenever no connection is being served. */
    struct buf to_client, to_server;
    char *arrived; /* TLS_BATCH bytes */
};

/* Both take over the sockets, which the caller has counted. */
void tunnel_open(struct broker_state *state, size_t binding, int client, int server);
void agent_open(struct broker_state *state, int client, int agent);
