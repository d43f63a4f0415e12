#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/text.h"
#include "tools/web/provider.h"
#include "tools/web/web.h"

#define STEP "search"
#define SECONDS 20
#define ANSWER_MAX (2 * MIB)
#define KEY_MAX (4 * KIB)
#define BLANKS " \t\r\n"

static const struct parameter parameters[] = {
    {"query", PARAMETER_STRING, "What to search for.", .required = true, .minimum = 1, .maximum = 400},
    {"page", PARAMETER_INTEGER, "The page of results, from 1.", .minimum = 1, .maximum = 100},
    {0},
};

static int read_key(const struct search_policy *search, char **key, struct error *error)
{
    AUTO_BUF struct buf text = {0};
    const char *source = search->key_file ? search->key_file : search->key_variable;
    int r = search->key_file ? file_read(AT_FDCWD, source, KEY_MAX, &text) : 0;
    /* Neither name is repeated here: it could be the key itself, pasted in the wrong place. */
    if (r < 0)
        return error_from(error, r, STEP, "cannot read the file that search.key_file names");
    const char *start = search->key_file ? buf_text(&text) : getenv(source);
    if (!start)
        return error_set(error, ENOENT, STEP, "the variable that search.key_variable names is not set");
    start += text_after(start, "\xef\xbb\xbf") ? 3 : 0;
    start += strspn(start, BLANKS);
    size_t length = 0;
    while (start[length] > ' ' && start[length] < '\x7f')
        length++;
    if (!length || length > KEY_MAX || start[length + strspn(start + length, BLANKS)] ||
        strlen(buf_text(&text)) != text.length)
        return error_set(error, EINVAL, STEP, "%s must hold the key alone: one word of ASCII", source);
    *key = xstrndup(start, length);
    return 0;
}

int search_prepare(const struct search_policy *search, char **key, struct error *error)
{
    const struct provider *provider = provider_find(search->provider);
    const char *url = search->url;
    if (!provider)
        return error_set(error, EINVAL, STEP, "search.provider must be \"searxng\" or \"brave\"");
    if (url ? !text_after(url, "http://") && !text_after(url, "https://") : !provider->default_url)
        return error_set(error, EINVAL, STEP, "search.url must be the http or https address of %s",
                         provider->title);
    if (search->key_file || search->key_variable)
        return read_key(search, key, error);
    if (provider->needs_key)
        return error_set(error, EINVAL, STEP, "%s needs search.key_file or search.key_variable",
                         provider->title);
    *key = NULL;
    return 0;
}

static int describe(const struct tool_call *call, struct tool_intent *intent, struct error *error)
{
    const struct provider *provider = provider_find(call->policy->search.provider);
    const char *query = argument_string(call, "query");
    size_t words = 0;
    for (const char *at = query; *(at += strspn(at, BLANKS)); at += strcspn(at, BLANKS))
        words++;
    if (!words)
        return error_set(error, EINVAL, "query", "it is blank");
    if (provider && words > provider->words_max)
        return error_set(error, EINVAL, "query", "%s takes at most %zu words", provider->title,
                         provider->words_max);
    if (provider && argument_integer(call, "page", 1) > provider->pages_max)
        return error_set(error, EINVAL, "page", "%s has at most %d pages", provider->title,
                         provider->pages_max);
    intent->summary = xformat("search_internet %s", query);
    return 0;
}

static void run(struct tool_call *call)
{
    const struct search_policy *search = &call->policy->search;
    AUTO_FREE char *key = NULL;
    struct error error;
    if (search_prepare(search, &key, &error) < 0) {
        result_fail(call->result, STATUS_FAILED, &error);
        return;
    }
    const struct provider *provider = provider_find(search->provider);
    int page = (int)argument_integer(call, "page", 1);
    AUTO_FREE char *url = provider_url(provider, search->url, argument_string(call, "query"), page);
    AUTO_STRV struct strv headers = {0};
    strv_add(&headers, "Accept: application/json");
    strv_add(&headers, "Cache-Control: no-cache");
    if (key)
        strv_format(&headers, "%s%s", provider->key_header, key);
    /* No redirect is followed: it would carry the key to another host. */
    struct web_request request = {url, &headers, .limit = ANSWER_MAX,
                                  .reach = search->url ? REACH_OPERATOR : REACH_PUBLIC};
    struct timed_call web = timed_call_start(call, SECONDS);
    AUTO(web_response_free) struct web_response response = {0};
    if (web_get(&web, &request, &response)) {
        provider_answer(provider, &response, key, page, call->result);
        return;
    }
    AUTO_FREE char *cause = TAKE(call->result->reason);
    result_refuse(call->result, call->result->status, "asking %s: %s", provider->title,
                  !cause || (key && strstr(cause, key)) ? "its answer is broken" : cause);
}

const struct tool search_internet_tool = {
    .name = "search_internet",
    .title = "Search the internet",
    .description =
        "Search the web. Gives titles, addresses and short summaries; read a result with fetch_url.",
    .offer = OFFER_WEB,
    .parameters = parameters,
    .read_only = true,
    .idempotent = true,
    .open_world = true,
    .describe = describe,
    .run = run,
};
