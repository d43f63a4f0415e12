/* What differs between search providers. Pure functions. */
#pragma once

#include "tools/web/get.h"

struct provider {
    const char *name, *title;
    const char *default_url; /* NULL: the operator must give one */
    const char *path;        /* added to a URL that does not end with it */
    const char *key_header;
    bool needs_key;
    int pages_max;
    size_t words_max;
    const char *parameters;    /* fixed ones, ending with the name of the page's */
    int first_page;            /* what the provider calls page 1 */
    const char *control_signs; /* a word that starts with one would steer the provider */
    const char *results_in;    /* the member that holds `results`, or NULL for the top */
    const char *marker;        /* a member that every answer has */
    const char *summary_field, *date_field;
    const char *forbidden; /* the likely cause of HTTP 403 */
};

/* NULL for an unknown name. */
const struct provider *provider_find(const char *name);
/* The request's URL, to be freed. `base` may be NULL for the default. */
char *provider_url(const struct provider *provider, const char *base, const char *query, int page);
/* Fills the result from a response of any status. `key`, if not NULL, appears nowhere in it. */
void provider_answer(const struct provider *provider, const struct web_response *response, const char *key,
                     int page, struct result *result);
