/* Instances that are made before they are needed and destroyed after their call has returned, on a thread of
 * their own. Only a warm session has that thread; in any other, all happens at once. */
#pragma once

#include "executor/instance.h"

struct pool;

struct pool *pool_new(struct session *session);
/* Every instance has been returned. Accepts NULL. */
void pool_free(struct pool *pool);

/* An instance that fits the request: a spare, a shared view, or a new one. */
MUST_CHECK int pool_take(struct pool *pool, const struct instance_request *request,
                         struct instance **instance, struct error *error);
void pool_return(struct pool *pool, struct instance *instance);
