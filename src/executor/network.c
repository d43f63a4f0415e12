#include "executor/network.h"

#include <errno.h>
#include <pthread.h>

#include "base/alloc.h"
#include "policy/reach.h"

struct network {
    struct net_config config;
    struct net_hooks hooks;
    const struct strv *writable;
    const struct credentials *credentials;
    bool wanted, is_off;
    pthread_mutex_t attaching; /* over `failure` */
    struct error failure;
    _Atomic bool has_fatal_error;
    struct net *_Atomic net; /* set once */
};

int network_open(const struct policy *policy, const struct strv *writable, const struct net_hooks *hooks,
                 const struct credentials *credentials, struct network **network, struct error *error)
{
    struct net_config config = {0};
    int result = policy_reach(policy, &config, error);
    if (result < 0)
        return result;
    struct network *made = xalloc(sizeof *made);
    made->config = config;
    made->hooks = *hooks;
    if (policy->mode != MODE_ASK || !policy_has_network(policy))
        made->hooks.ask = NULL;
    made->writable = writable;
    made->credentials = credentials;
    made->is_off = policy->network.off;
    made->wanted = policy_has_network(policy);
    pthread_mutex_init(&made->attaching, NULL);
    *network = made;
    return 0;
}

const char *network_resolver_file(const struct policy *policy)
{
    return net_resolver_file(policy->network.open && !policy->network.off);
}

static int attach(struct network *network, int namespace_fd, struct error *error)
{
    struct net *net = NULL;
    if (network->net)
        return 0;
    pthread_mutex_lock(&network->attaching);
    if (!network->net && !network->failure.code) {
        struct error failure = {0};
        if (net_attach(&network->config, credentials_broker(network->credentials), &network->hooks,
                       network->writable, namespace_fd, &net, &failure) < 0)
            network->failure = failure;
        network->has_fatal_error = network->failure.code == EOWNERDEAD;
        network->net = net;
    }
    if (!network->net)
        *error = network->failure;
    pthread_mutex_unlock(&network->attaching);
    return network->net ? 0 : error_negative(error->code);
}

int network_attach(struct network *network, int namespace_fd, struct error *error)
{
    return network->wanted ? attach(network, namespace_fd, error) : 0;
}

int network_attach_empty(struct network *network, int namespace_fd, struct error *error)
{
    return network->wanted || network->is_off ? 0 : attach(network, namespace_fd, error);
}

const struct dialer *network_dialer(const struct network *network)
{
    return network->net ? net_dialer(network->net) : NULL;
}

bool network_is_attached(const struct network *network)
{
    return network->net;
}

struct network_mark network_mark(struct network *network)
{
    struct net_journal *journal = credentials_journal(network->credentials);
    return (struct network_mark){network->net ? net_mark(network->net) : 0,
                                 journal ? net_journal_mark(journal) : 0};
}

void network_notes(struct network *network, struct network_mark mark, struct strv *notes)
{
    if (network->net)
        net_notes(network->net, mark.net, notes);
    if (!network->credentials)
        return;
    broker_catch_up(credentials_broker(network->credentials));
    net_journal_notes(credentials_journal(network->credentials), mark.broker, notes);
}

bool network_lists(const struct network *network, const char *name, uint16_t port)
{
    return net_config_lists(&network->config, name, port);
}

int network_allow_host(struct network *network, const char *text, struct error *error)
{
    if (network->net)
        return net_allow_host(network->net, text, error);
    (void)error_set(error, ENETDOWN, "allow", "its policy turns the network off");
    return error_remedy(
        error, "Start it again with --allow-host %s, and without --no-network or --revoke network", text);
}

bool network_has_fatal_error(struct network *network)
{
    return network->has_fatal_error || (network->net && net_has_fatal_error(network->net)) ||
           broker_has_fatal_error(credentials_broker(network->credentials));
}

void network_close(struct network *network)
{
    if (!network)
        return;
    net_close(network->net);
    net_config_free(&network->config);
    pthread_mutex_destroy(&network->attaching);
    free(network);
}

void network_diagnose(const struct policy *policy, const struct strv *writable, struct health_report *report)
{
    AUTO_NET_CONFIG struct net_config config = {0};
    struct error error;
    if (policy_reach(policy, &config, &error) < 0)
        report->add(report, "network", HEALTH_FAILED, error.cause, error.remedy[0] ? error.remedy : NULL);
    else
        net_diagnose(&config, writable, report);
}
