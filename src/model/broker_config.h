/* What the broker is to do, parsed. Pure functions. The supervisor and the broker read the same document:
 *
 *   {"secrets": [ENTRY...], "allow_push": [GLOB...], "allow_push_delete": [GLOB...], "ssh": [TARGET...]}
 *
 * An entry is NAME@HOST[:PORT], or an object as docs/credentials.md describes. No value of a secret is in it.
 */
#pragma once

#include "base/json.h"
#include "model/net_config.h"

#define SECRETS_MAX 64
#define BINDINGS_MAX 200
#define PORT_SSH 22
/* As a binding's host: a port of the host's loopback. */
#define LOOPBACK_NAME "localhost"

enum source_kind {
    SOURCE_DEFAULT, /* the variable of the secret's own name */
    SOURCE_VARIABLE,
    SOURCE_FILE,
    SOURCE_COMMAND,
};

struct secret {
    char *name;
    enum source_kind kind;
    struct strv source; /* a variable's name, a path, or a command's words */
    char *advice;       /* for when its command fails, or NULL */
    int64_t lifetime;   /* of a file's or a command's value */
};

/* Where one secret may be sent. */
struct binding {
    size_t secret;
    struct host_name host;
    uint16_t port;
    struct strv headers;
    struct strv allow, deny; /* "METHOD /PATH", or "GRAPHQL /PATH MUTATION..." */
    const char *preset;      /* its name, or NULL */
    char *user;              /* that git sends beside the placeholder */
    bool other_credentials;
    bool other_requests; /* one without the placeholder passes unjudged */
    bool is_cleartext;   /* plain HTTP, which the operator has asked for by name */
};

struct ssh_target {
    char *user; /* NULL for any */
    struct host_name host;
    uint16_t port;
};

struct broker_config {
    struct secret *secrets;
    struct binding *bindings;
    struct ssh_target *targets;
    size_t secret_count, binding_count, target_count;
    struct strv push, push_delete;
};

/* The config is to be freed whatever the result. */
MUST_CHECK int broker_config_read(const json_t *document, struct broker_config *config, struct error *error);
MUST_CHECK int broker_config_add_secret(struct broker_config *config, const json_t *entry,
                                        struct error *error);
/* [USER@]HOST[:PORT] */
MUST_CHECK int broker_config_add_ssh(struct broker_config *config, const char *text, struct error *error);
MUST_CHECK int broker_config_check_ref(const char *glob, struct error *error);
void broker_config_free(struct broker_config *config);
#define AUTO_BROKER_CONFIG AUTO(broker_config_free)

/* The first binding to this host and port, or -1. */
int broker_config_find(const struct broker_config *config, const char *host, uint16_t port);
bool binding_is_for(const struct binding *binding, const char *host, uint16_t port);
/* HOST, or HOST:PORT for another port than 443. To be freed. */
char *binding_authority(const struct binding *binding);
