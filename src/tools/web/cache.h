/* Long documents, kept for an hour in the workspace's state folder so that later slices need no download. An
 * entry serves only calls with the network settings that fetched it. */
#pragma once

#include "tools/web/document.h"

/* Fills the zeroed document, or returns false. */
bool web_cache_load(const struct tool_call *call, const char *url, struct document *document);
/* Also drops expired entries, and the oldest ones past the budget. */
MUST_CHECK int web_cache_store(const struct tool_call *call, const char *url,
                               const struct document *document);
void web_cache_forget(const struct tool_call *call, const char *url);
