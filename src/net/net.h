/* Gives a network namespace, which has only its loopback, the reach that a config allows. Without namespaces
 * there is none, and the mediator brings each connection. */
#pragma once

#include "base/health.h"
#include "base/json.h"
#include "model/dialer.h"
#include "model/net_config.h"

struct broker;
struct net;

enum net_answer {
    NET_NOBODY, /* there is nobody to ask: the name is refused, and asked about again next time */
    NET_NO,
    NET_YES,
};

/* Any hook may be NULL. All are called on other threads than the one that attached. */
struct net_hooks {
    /* Adds an audit record, promptly, and takes over the reference to `details`. A connection that cannot be
     * recorded (a negative result) is refused. */
    int (*record)(void *context, const char *event, json_t *details);
    /* May commands reach this name, on ports 80 and 443, from now on? It may block, but returns once
     * `cancel_fd` is readable. One question at a time. The name is safe to show. */
    enum net_answer (*ask)(void *context, const char *name, int cancel_fd);
    /* May commands use a credential like this from now on? It may block. Both texts are safe to show. */
    enum net_answer (*confirm)(void *context, const char *subject, const char *access);
    void *context;
};

/* The text of /etc/resolv.conf inside the namespace. */
const char *net_resolver_file(bool open);

/* The config and the broker, which may be NULL, must outlive the result. slirp4netns is never taken from
 * within `writable`. On failure nothing is left running, unless the error is EOWNERDEAD: a helper's death
 * could not be confirmed. */
MUST_CHECK int net_attach(const struct net_config *config, struct broker *broker,
                          const struct net_hooks *hooks, const struct strv *writable, int namespace_fd,
                          struct net **net, struct error *error);
/* NULL unless the config is `without_namespaces`. It lives as long as the network. */
const struct dialer *net_dialer(const struct net *net);
/* Notes are numbered from 0. net_notes adds those that arose, or arose again, since the mark was taken. */
uint64_t net_mark(struct net *net);
void net_notes(struct net *net, uint64_t mark, struct strv *notes);
/* Adds NAME[:PORT] to the allow-list. */
MUST_CHECK int net_allow_host(struct net *net, const char *text, struct error *error);
/* Whether a helper's death could not be confirmed. */
bool net_has_fatal_error(struct net *net);
/* Delivers what commands already sent, within a short limit, and detaches. Accepts NULL. */
void net_close(struct net *net);

/* Runs each backend in scratch namespaces. Nothing leaves the machine. */
void net_diagnose(const struct net_config *config, const struct strv *writable, struct health_report *report);
