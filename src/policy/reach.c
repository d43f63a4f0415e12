#include "policy/reach.h"

#include <errno.h>
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "policy/decide.h"

json_t *policy_credentials(const struct policy *policy, bool usable)
{
    const struct credential_policy *given = &policy->credentials;
    json_t *document = json_object();
    if (given->secrets && (!usable || policy_can_give(policy, CAP_SECRETS)))
        json_object_set_new(document, "secrets", json_deep_copy(given->secrets));
    if (!usable || policy_can_give(policy, CAP_REMOTE_WRITE)) {
        json_object_set_new(document, "allow_push", json_texts(&given->push));
        json_object_set_new(document, "allow_push_delete", json_texts(&given->push_delete));
    }
    if (!usable || (policy_can_give(policy, CAP_SSH) && policy_can_give(policy, CAP_NETWORK)))
        json_object_set_new(document, "ssh", json_texts(&given->ssh));
    return document;
}

static int allow_place(struct net_config *config, const struct host_name *host, uint16_t port,
                       struct error *error)
{
    AUTO_FREE char *text = xformat("%s:%u", host->text, port);
    return text_equal(host->text, LOOPBACK_NAME) ? net_config_host_port(config, strchr(text, ':') + 1, error)
                                                 : net_config_allow_host(config, text, error);
}

static int allow_credential_hosts(const struct policy *policy, struct net_config *config, struct error *error)
{
    AUTO_BROKER_CONFIG struct broker_config bound = {0};
    AUTO_JSON json_t *document = policy_credentials(policy, false);
    int r = broker_config_read(document, &bound, error);
    for (size_t i = 0; r == 0 && i < bound.binding_count; i++)
        r = allow_place(config, &bound.bindings[i].host, bound.bindings[i].port, error);
    for (size_t i = 0; r == 0 && i < bound.target_count; i++)
        r = allow_place(config, &bound.targets[i].host, bound.targets[i].port, error);
    return r;
}

int policy_reach(const struct policy *policy, struct net_config *config, struct error *error)
{
    const struct network_policy *given = &policy->network;
    const struct {
        const struct strv *values;
        int (*add)(struct net_config *config, const char *text, struct error *error);
    } lists[] = {
        {&given->hosts, net_config_allow_destination},
        {&given->addresses, net_config_allow_address},
        {&given->publish, net_config_publish},
        {&given->host_ports, net_config_host_port},
    };
    config->without_namespaces = policy->waive_namespaces;
    if (given->off)
        return 0;
    config->open = given->open;
    config->proxy_exceptions = given->proxy_exceptions;
    config->ignores_a_proxy = given->has_proxy_variable && !given->proxy;
    int result = given->proxy ? net_config_proxy(config, given->proxy, error) : 0;
    for (size_t i = 0; i < COUNT(lists); i++)
        for (size_t j = 0; j < lists[i].values->count && result == 0; j++)
            result = lists[i].add(config, lists[i].values->items[j], error);
    if (result == 0 && (policy->credentials.secrets || policy->credentials.ssh.count))
        result = allow_credential_hosts(policy, config, error);
    if (result == 0 && config->open && config->direct_count) {
        (void)error_set(error, EINVAL, "read host",
                        "on the open network, an address cannot be held to its ports");
        result = error_remedy(error, "Use --allow-address for it, which allows all of them");
    }
    if (result < 0)
        net_config_free(config);
    return result;
}
