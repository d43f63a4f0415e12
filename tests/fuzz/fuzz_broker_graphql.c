/* A GraphQL document. One that is allowed is refused once a mutation that is not listed follows it. */
#include "fuzz.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "base/json.h"
#include "net/broker/confined/graphql.h"

static bool is_allowed(const struct buf *document)
{
    AUTO_JSON json_t *request = json_pack("{so}", "query", json_bytes(document->data, document->length));
    AUTO_BUF struct buf body = {0};
    json_add_compact(&body, request);
    AUTO_FREE char *refusal = graphql_refusal(&body, "GRAPHQL /graphql createPullRequest");
    return !refusal;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_BUF struct buf document = {0};
    buf_add(&document, data, size);
    if (!is_allowed(&document))
        return 0;
    buf_add_text(&document, "\nmutation { updateRef }");
    if (is_allowed(&document))
        abort();
    return 0;
}
