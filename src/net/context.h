/* What the parts on the network's thread share. */
#pragma once

#include "net/journal.h"
#include "net/loop.h"
#include "net/namespace.h"

struct net_context {
    const struct net_config *config;
    struct namespace sandbox;
    struct loop loop;
    struct net_journal *journal;
    struct broker *broker; /* NULL without credentials */
    struct gate
        *gate; /* NULL on an open network without forwarded ports or secrets, where it would have no work */
};
