/* The one reader of what the broker sends. A pure function. */
#pragma once

#include "model/broker_config.h"
#include "net/broker/protocol.h"

/* False unless the first `length` bytes of `request` are one that is permitted: its index is in range for its
 * kind, and both texts are printable and ended. */
MUST_CHECK bool broker_request_is_valid(const struct broker_request *request, size_t length,
                                        const struct broker_config *config);
