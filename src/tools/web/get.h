/* One HTTP GET under the policy's network rules. */
#pragma once

#include "tools/helper.h"

enum web_reach {
    REACH_POLICY,   /* the model chose the URL: the allow-list and the address rules hold */
    REACH_PUBLIC,   /* stile's own default: the address rules hold */
    REACH_OPERATOR, /* the operator wrote the URL, so it may be a local server */
};

struct web_request {
    const char *url;
    const struct strv *headers; /* "Name: value" */
    unsigned redirects;         /* the most to follow; with 0, a redirect is the response */
    size_t limit;               /* of the body, decompressed */
    enum web_reach reach;
};

struct web_response {
    int status;
    const char *url;       /* after redirects */
    const json_t *headers; /* a few, by lower-case name */
    struct buf body;
    json_t *report; /* owns `url` and `headers` */
};

/* True for a whole response of any status. Otherwise the call's result says why. Free it either way. */
MUST_CHECK bool web_get(const struct timed_call *web, const struct web_request *request,
                        struct web_response *response);
void web_response_free(struct web_response *response);
