/* fetch_url and search_internet. Neither tool parses a page or speaks HTTP itself: confined helpers do. */
#pragma once

#include "base/health.h"
#include "tools/tool.h"

extern const struct tool fetch_url_tool, search_internet_tool;

/* For `stile doctor`: the helpers, pdftotext and the search provider. It contacts nobody. */
void web_diagnose(const struct policy *policy, const struct strv *writable, struct health_report *report);

/* Checks the search settings and reads the key, which is NULL if none is set. To be freed. */
MUST_CHECK int search_prepare(const struct search_policy *search, char **key, struct error *error);
