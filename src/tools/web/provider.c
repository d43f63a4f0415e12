#include "tools/web/provider.h"

#include <ctype.h>
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "tools/web/key.h"

#define RESULTS_MAX 30
#define TITLE_MAX 200
#define SUMMARY_MAX 500
#define ADDRESS_MAX 2000
#define ENGINES_MAX 10

static const struct provider providers[] = {
    {.name = "searxng",
     .title = "SearXNG",
     .path = "/search",
     .key_header = "Authorization: Bearer ",
     .pages_max = 100,
     .words_max = SIZE_MAX,
     .parameters = "format=json&pageno=",
     .first_page = 1,
     .control_signs = "!:<",
     .marker = "results",
     .summary_field = "content",
     .date_field = "publishedDate",
     .forbidden = "The operator must add json to search.formats in its settings.yml"},
    {.name = "brave",
     .title = "Brave Search",
     .default_url = "https://api.search.brave.com",
     .path = "/res/v1/web/search",
     .key_header = "X-Subscription-Token: ",
     .needs_key = true,
     .pages_max = 10,
     .words_max = 50,
     .parameters = "count=10&result_filter=web&text_decorations=false&offset=",
     .control_signs = "",
     .results_in = "web",
     .marker = "query",
     .summary_field = "description",
     .date_field = "age",
     .forbidden = "The operator should check the key and its plan"},
};

const struct provider *provider_find(const char *name)
{
    for (size_t i = 0; i < COUNT(providers); i++)
        if (text_equal(name, providers[i].name))
            return &providers[i];
    return NULL;
}

/* SearXNG splits a query at any Unicode white space. */
static bool is_blank(uint32_t code)
{
    return code <= ' ' || code == 0x85 || code == 0xa0 || code == 0x1680 ||
           (code >= 0x2000 && code <= 0x200a) || code == 0x2028 || code == 0x2029 || code == 0x202f ||
           code == 0x205f || code == 0x3000;
}

/* Collapses white space, and cuts the text after about `limit` bytes. To be freed. */
static char *one_line(const char *text, size_t limit)
{
    struct buf line = {0};
    bool gap = false;
    for (size_t left = strlen(text), size; left; text += size, left -= size) {
        uint32_t code = 0;
        size = utf8_decode(text, left, &code);
        size += !size;
        if (is_blank(code)) {
            gap = line.length > 0;
            continue;
        }
        if (line.length >= limit) {
            buf_add_text(&line, "...");
            break;
        }
        buf_add_text(&line, gap ? " " : "");
        buf_add(&line, text, size);
        gap = false;
    }
    return buf_take(&line);
}

static void add_query(struct buf *url, const struct provider *provider, const char *query)
{
    AUTO_FREE char *line = one_line(query, SIZE_MAX);
    AUTO_STRV struct strv words = {0};
    strv_split(&words, line, ' ');
    for (size_t i = 0; i < words.count; i++) {
        const char *quote = strchr(provider->control_signs, words.items[i][0]) ? "%22" : "";
        buf_format(url, "%s%s", i ? "%20" : "", quote);
        for (const unsigned char *at = (unsigned char *)words.items[i]; *at; at++)
            if (*at < 0x80 && isalnum(*at))
                buf_add_char(url, (char)*at);
            else
                buf_format(url, "%%%02X", *at);
        buf_add_text(url, quote);
    }
}

char *provider_url(const struct provider *provider, const char *base, const char *query, int page)
{
    struct buf url = {0};
    base = base ? base : provider->default_url;
    buf_add(&url, base, strcspn(base, "?#"));
    const char *own = base + url.length + (base[url.length] == '?');
    while (url.length && url.data[url.length - 1] == '/')
        buf_truncate(&url, url.length - 1);
    const char *authority = strstr(url.data, "://");
    if (!authority || !text_ends_with(authority + 3, provider->path))
        buf_add_text(&url, provider->path);
    buf_add_text(&url, "?q=");
    add_query(&url, provider, query);
    buf_format(&url, "&%s%d", provider->parameters, page - 1 + provider->first_page);
    if (own[0] && own[0] != '#')
        buf_format(&url, "&%.*s", (int)strcspn(own, "#"), own);
    return buf_take(&url);
}

/* To be freed. */
static char *without_markup(const char *text)
{
    static const char *const markup[][2] = {{"<strong>", ""}, {"</strong>", ""}, {"&amp;", "&"},
                                            {"&lt;", "<"},    {"&gt;", ">"},     {"&quot;", "\""},
                                            {"&#x27;", "'"},  {"&#39;", "'"}};
    struct buf clean = {0};
    while (*text) {
        size_t i = 0;
        while (i < COUNT(markup) && !text_after(text, markup[i][0]))
            i++;
        if (i < COUNT(markup)) {
            buf_add_text(&clean, markup[i][1]);
            text += strlen(markup[i][0]);
        } else {
            buf_add_char(&clean, *text++);
        }
    }
    return buf_take(&clean);
}

/* A provider's text as one plain line, without the key. Removing markup can both alter a key and join the
 * parts of one, so the key is looked for before and after. To be freed. */
static char *plain(const char *text, const char *key, size_t limit)
{
    AUTO_FREE char *marked = without_key(text, key);
    AUTO_FREE char *bare = without_markup(marked);
    AUTO_FREE char *clean = without_key(bare, key);
    return one_line(clean, limit);
}

/* Brave gives a value for each of its limits; the wait is that of the longest one that ran out. A limit of 0
 * is none. */
static long seconds_to_wait(const json_t *headers)
{
    long wait = strtol(web_string(headers, "retry-after"), NULL, 10);
    const char *left = web_string(headers, "x-ratelimit-remaining"),
               *reset = web_string(headers, "x-ratelimit-reset");
    const char *limit = web_string(headers, "x-ratelimit-limit");
    while (*left && *reset) {
        long seconds = strtol(reset, NULL, 10);
        if (strtol(left, NULL, 10) == 0 && seconds > wait && (!*limit || strtol(limit, NULL, 10)))
            wait = seconds;
        limit += strcspn(limit, ",");
        limit += *limit != '\0';
        left += strcspn(left, ","), reset += strcspn(reset, ",");
        left += *left != '\0', reset += *reset != '\0';
    }
    return wait;
}

static void report_error(const struct provider *provider, const struct web_response *response,
                         const json_t *answer, const char *key, struct result *result)
{
    const json_t *error = json_object_get(answer, "error");
    AUTO_FREE char *detail = plain(
        json_is_string(error) ? json_string_value(error) : web_string(error, "detail"), key, SUMMARY_MAX);
    int status = response->status;
    long wait = seconds_to_wait(response->headers);
    if (status == 429 && wait > 0)
        result_refuse(result, STATUS_FAILED, "%s's rate limit was reached (HTTP 429): try again in %ld s",
                      provider->title, wait);
    else if (status == 429)
        result_refuse(result, STATUS_FAILED, "%s's rate limit was reached (HTTP 429): try again later",
                      provider->title);
    else if (status == 401 || strstr(web_string(error, "code"), "TOKEN"))
        result_refuse(
            result, STATUS_FAILED,
            "%s rejected the key (HTTP %d). The operator should check search.key_file or search.key_variable",
            provider->title, status);
    else if (status == 403)
        result_refuse(result, STATUS_FAILED, "%s refused the request (HTTP 403). %s", provider->title,
                      provider->forbidden);
    else if (status / 100 == 3)
        result_refuse(result, STATUS_FAILED,
                      "%s answered with a redirect (HTTP %d), which is not followed. The operator should "
                      "check search.url",
                      provider->title, status);
    else if (status == 200 && !detail[0])
        result_refuse(result, STATUS_FAILED,
                      "the answer is not %s's JSON. The operator should check search.url", provider->title);
    else
        result_refuse(result, STATUS_FAILED, "%s failed (HTTP %d)%s%s", provider->title, status,
                      detail[0] ? ": " : "", detail);
}

static size_t list_results(const struct provider *provider, const json_t *results, const char *key,
                           struct buf *text)
{
    size_t index, count = 0;
    json_t *item;
    json_array_foreach (results, index, item) {
        AUTO_FREE char *url = plain(web_string(item, "url"), key, ADDRESS_MAX);
        AUTO_FREE char *title = plain(web_string(item, "title"), key, TITLE_MAX);
        AUTO_FREE char *date = plain(web_string(item, provider->date_field), key, TITLE_MAX);
        AUTO_FREE char *summary = plain(web_string(item, provider->summary_field), key, SUMMARY_MAX);
        if (!url[0] || ++count > RESULTS_MAX)
            continue;
        buf_format(text, "%zu. %s%s%s%s\n   %s\n", count, title[0] ? title : "(no title)",
                   date[0] ? " (" : "", date, date[0] ? ")" : "", url);
        if (summary[0])
            buf_format(text, "   %s\n", summary);
    }
    return count;
}

/* SearXNG gives its infoboxes and answers apart. These are they in the form of results. */
static json_t *direct_answers(const json_t *answer)
{
    json_t *results = json_array(), *item;
    size_t index;
    json_array_foreach (json_object_get(answer, "answers"), index, item)
        json_array_append_new(
            results, json_pack("{ss ss ss}", "title", "Answer", "content",
                               json_string_value(item) ?: web_string(item, "answer"), "url",
                               web_string(item, "url")[0] ? web_string(item, "url") : "(no address)"));
    json_array_foreach (json_object_get(answer, "infoboxes"), index, item) {
        const char *url = web_string(json_array_get(json_object_get(item, "urls"), 0), "url");
        json_array_append_new(results, json_pack("{ss ss ss}", "title", web_string(item, "infobox"),
                                                 "content", web_string(item, "content"), "url",
                                                 url[0] ? url : web_string(item, "id")));
    }
    return results;
}

/* SearXNG answers 200 even when its engines failed. To be freed. */
static char *failed_engines(const json_t *answer, const char *key)
{
    AUTO_STRV struct strv engines = {0};
    size_t index;
    json_t *pair;
    const char *name, *cause;
    json_array_foreach (json_object_get(answer, "unresponsive_engines"), index, pair)
        if (index < ENGINES_MAX && json_unpack(pair, "[ss]", &name, &cause) == 0) {
            AUTO_FREE char *both = xformat("%s (%s)", name, cause);
            strv_add_owned(&engines, plain(both, key, TITLE_MAX));
        }
    return strv_join(&engines, ", ");
}

void provider_answer(const struct provider *provider, const struct web_response *response, const char *key,
                     int page, struct result *result)
{
    AUTO_JSON json_t *answer =
        json_loadb(buf_text(&response->body), response->body.length, JSON_DECODE_INT_AS_REAL, NULL);
    const json_t *holder = provider->results_in ? json_object_get(answer, provider->results_in) : answer;
    if (response->status != 200 ||
        !(json_object_get(answer, provider->marker) || json_object_get(holder, "results"))) {
        report_error(provider, response, answer, key, result);
        return;
    }
    AUTO_JSON json_t *results = page == 1 ? direct_answers(answer) : json_array();
    json_array_extend(results, json_object_get(holder, "results"));
    size_t count = list_results(provider, results, key, &result->text);
    AUTO_FREE char *engines = failed_engines(answer, key);
    if (!count && engines[0]) {
        result_refuse(result, STATUS_FAILED, "no results, but these engines did not answer: %s", engines);
        return;
    }
    if (!count)
        buf_add_text(&result->text, page > 1 ? "No more results.\n" : "No results.\n");
    if (count > RESULTS_MAX)
        strv_format(&result->notes, "These are the first %d of this page's %zu results.", RESULTS_MAX, count);
    if (engines[0])
        strv_format(&result->notes, "These engines did not answer: %s.", engines);
    const json_t *more = json_object_get(json_object_get(answer, "query"), "more_results_available");
    bool continues = count && !json_is_false(more) && page < provider->pages_max;
    if (continues)
        strv_format(&result->notes, "For more results, call again with page=%d.", page + 1);
    else if (count)
        strv_add(&result->notes, "This is the last page.");
    result_set(result, "next", continues ? json_pack("{si}", "page", page + 1) : json_null());
    result->status = STATUS_OK;
}
