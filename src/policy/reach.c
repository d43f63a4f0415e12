#include "policy/reach.h"

int policy_reach(const struct policy *policy, struct net_config *config, struct error *error)
{
    const struct network_policy *given = &policy->network;
    const struct {
        const struct strv *values;
        int (*add)(struct net_config *config, const char *text, struct error *error);
    } lists[] = {
        {&given->hosts, net_config_allow_host},
        {&given->addresses, net_config_allow_address},
        {&given->publish, net_config_publish},
        {&given->host_ports, net_config_host_port},
    };
    if (given->off)
        return 0;
    config->open = given->open;
    int result = given->proxy ? net_config_proxy(config, given->proxy, error) : 0;
    for (size_t i = 0; i < COUNT(lists); i++)
        for (size_t j = 0; j < lists[i].values->count && result == 0; j++)
            result = lists[i].add(config, lists[i].values->items[j], error);
    if (result < 0)
        net_config_free(config);
    return result;
}
