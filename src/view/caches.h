/* The host's package caches, under a private layer that takes a command's writes. */
#pragma once

#include "view/ecosystems.h"
#include "view/search.h"

/* After the toolchains. Adds a VIEW_CACHE entry for each cache, its tool's name to `tools`, and to
 * `environment` what leads the tools there. Without `from_host` it adds only what keeps an install inside
 * usable on the host. */
void caches_add(struct view_search *search, bool from_host, struct strv *environment, struct strv *tools);
/* Where the tool itself would look, to be freed. */
char *cache_locate(const struct workspace *workspace, const struct cache *cache);
