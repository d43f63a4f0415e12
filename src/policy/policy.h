/* The operator's settings. Paths are absolute and clean, but links in them are not resolved. */
#pragma once

#include "base/json.h"
#include "model/limits.h"

enum mode {
    MODE_SAFE,
    MODE_ASK,
    MODE_AUTO,
};

/* Bits of a capability set. */
enum capability {
    CAP_FILESYSTEM_READ = 1 << 0,
    CAP_SHELL_COMPLEX = 1 << 1,
    CAP_WORKSPACE_WRITE = 1 << 2,
    CAP_GIT_WRITE = 1 << 3,
    CAP_HOST_READ = 1 << 4,
    CAP_NETWORK = 1 << 5,
    CAP_SECRETS = 1 << 6,
    CAP_REMOTE_WRITE = 1 << 7,
    CAP_SSH = 1 << 8,
};

enum surface {
    SURFACE_CODING,
    SURFACE_RESEARCH,
};

enum choice {
    CHOICE_DEFAULT,
    CHOICE_ON,
    CHOICE_OFF,
};

struct rules;

struct network_policy {
    struct strv hosts, addresses;    /* NAME[:PORT] and CIDR, as written */
    struct strv publish, host_ports; /* decimal port numbers */
    const char *proxy_exceptions;    /* as in NO_PROXY, or NULL */
    bool has_proxy_variable;         /* the caller's environment names a proxy */
    char *proxy;                     /* the operator's own HTTP proxy, or NULL */
    bool may_grow;  /* the operator can allow hosts while it runs, so it is attached even with none */
    bool open, off; /* `off` overrides all the rest, and the web tools */
};

struct credential_policy {
    json_t *secrets; /* entries as in model/broker_config.h; NULL if there are none */
    struct strv push, push_delete;
    struct strv ssh, ssh_keys;
    bool sign_commits;
};

struct search_policy {
    char *provider; /* "searxng", "brave" or NULL */
    char *url, *key_file, *key_variable;
};

struct policy {
    enum mode mode;
    char *workspace;
    struct strv add_dirs, read, hide, writable;
    struct strv protect; /* paths or globs, as written: relative ones are beneath the workspace */
    struct strv env;     /* NAME or NAME=VALUE */
    unsigned granted, revoked;
    struct rules *rules; /* NULL if there are none */
    struct network_policy network;
    struct credential_policy credentials;
    struct search_policy search;
    enum surface surface;
    bool web;
    struct limits limits;
    enum choice checkpoint;
    char *mount_at;
    bool stage, repo, mediate, no_host_caches;
    uint64_t checkpoint_budget, audit_budget, home_budget; /* bytes, or LIMIT_DEFAULT */
    bool mode_was_chosen, workspace_was_named;             /* otherwise they are the defaults */
    const char *login_shell; /* that /etc/passwd names inside, in the place of bash; or NULL */
    bool mode_lowered;       /* by the workspace's own file, so that no flag raises it */
    bool waive_cgroup, waive_landlock, waive_namespaces, require_unix_sockets;
    struct strv files; /* every policy file that was loaded, or would be if it existed */
    char *home;        /* the caller's HOME */
};

/* Whether any network flag is set and not overridden. */
static inline bool policy_has_network(const struct policy *policy)
{
    const struct network_policy *network = &policy->network;
    return !network->off &&
           (network->open || network->may_grow || network->hosts.count || network->publish.count ||
            network->host_ports.count || policy->credentials.secrets || policy->credentials.ssh.count);
}

/* These take out what the operator listed, and keep the proxy and the addresses. */
void policy_drop_network(struct policy *policy);
void policy_drop_secrets(struct policy *policy);
void policy_free(struct policy *policy);
