/* A response as text for a model. */
#pragma once

#include "tools/web/get.h"

/* Starts each page of a PDF after the first. No other form feed is left in its text. */
#define PAGE_BREAK '\f'

struct document {
    struct buf text; /* valid UTF-8, without NULs */
    json_t *facts;   /* url, http_status, content_type, and total_pages for a PDF */
    struct strv notes;
};

/* Only what goes in a document's `facts`, without converting the body. */
json_t *document_facts(const struct web_response *response);
/* Converts the body in a sandbox, or describes one that is not text. False with the call's result set. */
MUST_CHECK bool document_make(const struct timed_call *web, const struct web_response *response,
                              struct document *document);
/* Adds to a document that has its `facts`. */
MUST_CHECK bool document_read_pdf(const struct timed_call *web, const struct buf *bytes,
                                  struct document *document);
void document_free(struct document *document);
