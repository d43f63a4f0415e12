/* Puts one question at a time to the operator, on a thread of its own, and keeps the answers. */
#pragma once

#include "net/context.h"

struct asker;

/* `answered` runs on the loop's thread, once for each name that was queued. */
MUST_CHECK int asker_open(struct net_context *context, const struct net_hooks *hooks,
                          void (*answered)(void *owner, const struct host_name *name), void *owner,
                          struct asker **asker, struct error *error);
/* NET_NOBODY if there has been no answer. Accepts a NULL asker. */
enum net_answer asker_recall(const struct asker *asker, const struct host_name *name);
/* False if too many names are waiting, or have been asked about. A name that is waiting is not added again.
 */
bool asker_queue(struct asker *asker, const struct host_name *name);
/* Withdraws the open question. Accepts NULL. */
void asker_close(struct asker *asker);
