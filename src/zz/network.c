/* Refuses, until the network backends are linked. */
#pragma GCC diagnostic ignored "-Wunused-parameter"
#include "session/network.h"
int network_open(const struct policy *policy, const struct strv *writable, const struct net_hooks *hooks,
                 struct network **network, struct error *error)
{
    return 0;
}
const char *network_resolver_file(const struct policy *policy)
{
    return "nameserver 127.0.0.1\n";
}
int network_attach(struct network *network, int namespace_fd, struct error *error)
{
    return error_set(error, 38, "network", "not built yet");
}
uint64_t network_mark(struct network *network)
{
    return 0;
}
void network_notes(struct network *network, uint64_t mark, struct strv *notes)
{
}
bool network_poisoned(struct network *network)
{
    return false;
}
void network_close(struct network *network)
{
}
void network_diagnose(const struct policy *policy, const struct strv *writable, struct health_report *report)
{
}
