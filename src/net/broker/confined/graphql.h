/* Finds the mutations in a GraphQL request. */
#pragma once

#include "base/buf.h"

#define GRAPHQL_DEPTH_MAX 128

/* NULL if the JSON body holds only queries, and mutations that `rule` ("GRAPHQL /PATH NAME...") lists.
 * Otherwise the reason, to be freed. */
char *graphql_refusal(const struct buf *body, const char *rule);
