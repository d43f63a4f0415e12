/* A message to the ssh-agent, a list from it, and a host's key and signature. Nobody here has a host's
 * private key, so no binding may succeed, and a client without one gets no login. */
#include "fuzz.h"

#include <stdlib.h>

#include "net/broker/confined/agent_rules.h"

#define KEY "AAAAC3NzaC1lZDI1NTE5AAAAIGtra2tra2tra2tra2tra2tra2tra2tra2tra2tra2tr"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const struct broker_config config = {.targets = &(struct ssh_target){"git"}, .target_count = 1};
    AUTO_JSON json_t *hosts = json_pack("[[s]]", KEY);
    const struct agent_keys keys = {&config, hosts, json_array_get(hosts, 0), json_array_get(hosts, 0)};
    struct bytes message = {(const char *)data, size};
    for (int is_bound = 0; is_bound < 2; is_bound++) {
        AUTO(agent_client_free) struct agent_client client = {0};
        AUTO(agent_verdict_free) struct agent_verdict verdict;
        AUTO_BUF struct buf list = {0};
        if (is_bound) {
            buf_add_text(&client.session, "id");
            buf_add(&client.host_key, "\0\0\0\13ssh-ed25519\0\0\0 kkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkk", 51);
        }
        agent_filter_list(&keys, &client, message, &list);
        agent_judge(&keys, &client, message, &verdict);
        if (verdict.action == ACTION_BIND || (!is_bound && verdict.action == ACTION_LOGIN))
            abort();
    }
    struct bytes key = wire_string(&message), signature = wire_string(&message);
    if (message.data)
        ssh_verify(key, signature, message);
    return 0;
}
