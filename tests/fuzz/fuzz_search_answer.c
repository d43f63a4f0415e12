/* The input is a provider's answer, its rate-limit headers, a query and a range of pages. */
#include "fuzz.h"

#include <string.h>

#include "base/alloc.h"
#include "tools/web/provider.h"
#include "tools/web/slice.h"

#define KEY "k3y"

static void try_provider(const char *name, const struct web_response *response)
{
    AUTO(result_free) struct result result = {0};
    provider_answer(provider_find(name), response, KEY, 1, &result);
    if (strstr(buf_text(&result.text), KEY) || (result.status != STATUS_OK && strstr(result.reason, KEY)))
        abort();
    AUTO_FREE char *url = provider_url(provider_find(name), "http://h.test", response->body.data, 1);
    if (strpbrk(url, " \r\n#"))
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const int statuses[] = {200, 200, 422, 429};
    AUTO(web_response_free) struct web_response response = {.status = statuses[size % COUNT(statuses)]};
    buf_add(&response.body, data, size);
    response.headers = response.report =
        json_pack("{so so}", "x-ratelimit-remaining", json_text(response.body.data), "x-ratelimit-reset",
                  json_text(response.body.data));
    try_provider("searxng", &response);
    try_provider("brave", &response);
    struct position position;
    if (slice_parse_pages(response.body.data, &position, &(struct error){0}) == 0 &&
        (!position.first_page || position.last_page < position.first_page))
        abort();
    return 0;
}
