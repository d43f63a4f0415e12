/* stile-fetch: one GET, with its redirects. It has no network of its own: for each hop it asks the tool for a
 * connection, which is where the rules are applied. See protocol.h. */
#include <curl/curl.h>
#include <locale.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/json.h"
#include "base/size.h"
#include "base/text.h"
#include "helpers/web/bridge.h"
#include "helpers/web/protocol.h"
#include "model/certificates.h"

#define HEADERS_MAX (256 * KIB)
#define HEADER_VALUE_MAX 256

struct transfer {
    CURL *curl;
    CURLU *url;
    CURLSH *cookies; /* some servers redirect until they get theirs back */
    struct curl_slist *headers;
    struct bridge bridge;
    size_t limit, body_size, header_size;
    bool follows, redirected;
    bool is_plain; /* the server names a Content-Encoding that is none */
    json_t *report;
};

static int fail(struct transfer *transfer, const char *fault, char *owned_message)
{
    json_object_set_new(transfer->report, "fault", json_string(fault));
    json_object_set_new(transfer->report, "message", json_text(owned_message));
    free(owned_message);
    return -1;
}

static int tell(const json_t *message)
{
    AUTO_BUF struct buf text = {0};
    json_add_compact(&text, message);
    return fd_send(STDIN_FILENO, text.data, text.length, NULL, 0);
}

/* To be freed; NULL if the URL has no such part. */
static char *url_part(CURLU *url, CURLUPart part, unsigned flags)
{
    char *text = NULL;
    char *copy = curl_url_get(url, part, &text, flags) == CURLUE_OK ? xstrdup(text) : NULL;
    curl_free(text);
    return copy;
}

/* As a browser does: a backslash in the path is a slash, and what a request may not hold is escaped. A host
 * stays as it is. */
static void respell(const char *text, struct buf *into)
{
    size_t query = strcspn(text, "?#");
    const char *slashes = text + strcspn(text, "/\\");
    bool has_host =
        strspn(slashes, "/\\") >= 2 && (slashes == text || slashes[-1] == ':') && slashes < text + query;
    const char *path = has_host ? slashes + 2 + strcspn(slashes + 2, "/\\?#") : text;
    for (const char *at = text; *at; at++)
        if (*at == '\\' && at < text + query)
            buf_add_char(into, '/');
        else if (at >= path &&
                 ((unsigned char)*at <= ' ' || (unsigned char)*at >= 0x7f || strchr("\"<>", *at)))
            buf_format(into, "%%%02X", (unsigned char)*at);
        else
            buf_add_char(into, *at);
}

/* `text` may be relative to the last hop. */
static int aim_at(struct transfer *transfer, const char *text, bool first)
{
    AUTO_BUF struct buf encoded = {0};
    respell(text, &encoded);
    const char *subject = first ? "the URL" : "the redirect's address", *fault = first ? "invalid" : "failed";
    CURLUcode code = curl_url_set(transfer->url, CURLUPART_URL, buf_text(&encoded), CURLU_NON_SUPPORT_SCHEME);
    if (code != CURLUE_OK)
        return fail(transfer, fault, xformat("%s is not valid: %s", subject, curl_url_strerror(code)));
    AUTO_FREE char *scheme = url_part(transfer->url, CURLUPART_SCHEME, 0);
    AUTO_FREE char *whole = url_part(transfer->url, CURLUPART_URL, 0);
    if (!text_equal(scheme, "http") && !text_equal(scheme, "https"))
        return fail(transfer, "refused", xformat("%s is neither http nor https: %.200s", subject, text));
    if (!whole || strlen(whole) > WEB_URL_MAX)
        return fail(transfer, fault, xformat("%s is longer than %d bytes", subject, WEB_URL_MAX));
    json_object_set_new(transfer->report, "url", json_text(whole));
    json_object_set_new(transfer->report, "redirected", json_boolean(!first));
    return 0;
}

static int ask_for_connection(struct transfer *transfer)
{
    AUTO_FREE char *host = url_part(transfer->url, CURLUPART_HOST, CURLU_PUNYCODE);
    AUTO_FREE char *port = url_part(transfer->url, CURLUPART_PORT, CURLU_DEFAULT_PORT);
    if (!host || !port)
        return fail(transfer, "invalid", xstrdup("the URL's host name is not valid"));
    AUTO_JSON json_t *request =
        json_pack("{so si sO}", "host", json_text(host), "port", (int)strtol(port, NULL, 10), "url",
                  json_object_get(transfer->report, "url"));
    char answer[8];
    size_t count = 1;
    int stream = -1;
    if (tell(request) < 0 || fd_receive(STDIN_FILENO, answer, sizeof answer, &stream, &count) <= 0 || !count)
        return fail(transfer, "refused", xstrdup("the connection was refused"));
    int r = bridge_open(&transfer->bridge, stream);
    return r < 0 ? fail(transfer, "failed", xformat("cannot make a local socket: %s", strerror(-r))) : 0;
}

static const char *header(const struct transfer *transfer, const char *name)
{
    struct curl_header *found;
    return curl_easy_header(transfer->curl, name, 0, CURLH_HEADER, -1, &found) == CURLHE_OK ? found->value
                                                                                            : NULL;
}

static long status_of(const struct transfer *transfer)
{
    long status = 0;
    curl_easy_getinfo(transfer->curl, CURLINFO_RESPONSE_CODE, &status);
    return status;
}

/* Stops at the end of a redirect's headers: its body may be endless, and nobody reads it. */
static size_t take_header(char *bytes, size_t size, size_t count, void *context)
{
    struct transfer *transfer = context;
    long status = status_of(transfer);
    transfer->header_size += size * count;
    transfer->redirected = transfer->follows && (bytes[0] == '\r' || bytes[0] == '\n') &&
                           ((status >= 301 && status <= 303) || status == 307 || status == 308) &&
                           header(transfer, "location");
    return transfer->redirected || transfer->header_size > HEADERS_MAX ? 0 : count;
}

static size_t take_body(char *bytes, size_t size, size_t count, void *context)
{
    struct transfer *transfer = context;
    transfer->body_size += size * count;
    return transfer->body_size > transfer->limit || fd_write_all(STDOUT_FILENO, bytes, size * count) < 0
               ? 0
               : count;
}

static bool configure(struct transfer *transfer, char *detail)
{
    CURL *curl = transfer->curl;
    const char *roots = access(OPERATOR_CERTIFICATES("SSL_CERT_FILE"), R_OK) == 0
                            ? OPERATOR_CERTIFICATES("SSL_CERT_FILE")
                            : OPERATOR_CERTIFICATES("CURL_CA_BUNDLE");
    return !((access(roots, R_OK) == 0 && curl_easy_setopt(curl, CURLOPT_CAINFO, roots)) ||
             curl_easy_setopt(curl, CURLOPT_CURLU, transfer->url) ||
             curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https") ||
             curl_easy_setopt(curl, CURLOPT_PROXY, "") ||
             curl_easy_setopt(curl, CURLOPT_ABSTRACT_UNIX_SOCKET, transfer->bridge.name) ||
             curl_easy_setopt(curl, CURLOPT_SSLVERSION, (long)CURL_SSLVERSION_TLSv1_2) ||
             curl_easy_setopt(curl, CURLOPT_USERAGENT, "stile/" STILE_VERSION) ||
             curl_easy_setopt(curl, CURLOPT_HTTPHEADER, transfer->headers) ||
             curl_easy_setopt(curl, CURLOPT_ACCEPT_ENCODING, transfer->is_plain ? NULL : "") ||
             curl_easy_setopt(curl, CURLOPT_SHARE, transfer->cookies) ||
             curl_easy_setopt(curl, CURLOPT_COOKIEFILE, "") ||
             curl_easy_setopt(curl, CURLOPT_MAXFILESIZE_LARGE, (curl_off_t)transfer->limit) ||
             curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, take_header) ||
             curl_easy_setopt(curl, CURLOPT_HEADERDATA, transfer) ||
             curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, take_body) ||
             curl_easy_setopt(curl, CURLOPT_WRITEDATA, transfer) ||
             curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, detail));
}

static void report_response(struct transfer *transfer)
{
    static const char *const wanted[] = {"content-type", "retry-after", "x-ratelimit-limit",
                                         "x-ratelimit-remaining", "x-ratelimit-reset"};
    json_t *headers = json_object();
    for (size_t i = 0; i < COUNT(wanted); i++) {
        const char *value = header(transfer, wanted[i]);
        if (value)
            json_object_set_new(headers, wanted[i], json_bytes(value, strnlen(value, HEADER_VALUE_MAX)));
    }
    bool framed = header(transfer, "content-length") || header(transfer, "transfer-encoding");
    json_object_update_new(transfer->report, json_pack("{si sb so}", "status", (int)status_of(transfer),
                                                       "framed", framed, "headers", headers));
}

static void hang_up(struct transfer *transfer)
{
    curl_easy_cleanup(TAKE(transfer->curl));
    bridge_close(&transfer->bridge);
}

/* Returns 1 after a redirect, and 0 after the last hop. */
static int hop(struct transfer *transfer)
{
    char detail[CURL_ERROR_SIZE] = "";
    hang_up(transfer);
    if (ask_for_connection(transfer) < 0)
        return -1;
    transfer->curl = curl_easy_init();
    transfer->redirected = false;
    if (!transfer->curl || !configure(transfer, detail))
        return fail(transfer, "failed", xstrdup("this libcurl lacks an option that stile needs"));
    CURLcode code = curl_easy_perform(transfer->curl);
    curl_easy_setopt(transfer->curl, CURLOPT_ERRORBUFFER, NULL);
    if (transfer->redirected)
        return aim_at(transfer, header(transfer, "location"), false) < 0 ? -1 : 1;
    static const char *const compressions[] = {"*gzip*", "*deflate*", "*br*", "*zstd*", "*compress*", NULL};
    if (code == CURLE_BAD_CONTENT_ENCODING && !transfer->is_plain && !transfer->body_size &&
        !text_matches_any(header(transfer, "content-encoding") ?: "gzip", compressions)) {
        transfer->is_plain = true;
        return hop(transfer);
    }
    report_response(transfer);
    if (code == CURLE_FILESIZE_EXCEEDED || transfer->body_size > transfer->limit)
        return fail(transfer, "failed",
                    xformat("the response is larger than the limit of %s%s",
                            size_format(transfer->limit).text,
                            header(transfer, "content-encoding") ? " once decompressed" : ""));
    if (transfer->header_size > HEADERS_MAX)
        return fail(transfer, "failed",
                    xformat("the response's headers are larger than %s", size_format(HEADERS_MAX).text));
    return code ? fail(transfer, "failed", xstrdup(detail[0] ? detail : curl_easy_strerror(code))) : 0;
}

static void fetch(struct transfer *transfer, const json_t *request)
{
    size_t index;
    json_t *line;
    json_array_foreach (json_object_get(request, "headers"), index, line)
        transfer->headers = curl_slist_append(transfer->headers, json_string_value(line));
    transfer->limit = (size_t)json_integer_value(json_object_get(request, "limit"));
    json_int_t allowed = json_integer_value(json_object_get(request, "redirects"));
    transfer->follows = allowed > 0;
    if (aim_at(transfer, json_string_value(json_object_get(request, "url")), true) < 0)
        return;
    for (json_int_t redirects = 1; hop(transfer) > 0; redirects++)
        if (redirects > allowed) {
            fail(transfer, "failed", xformat("more than %lld redirects: probably a redirect loop", allowed));
            return;
        }
}

int main(void)
{
    AUTO_FREE char *message = xalloc(WEB_MESSAGE_MAX);
    size_t no_fds = 0;
    ssize_t length = fd_receive(STDIN_FILENO, message, WEB_MESSAGE_MAX, NULL, &no_fds);
    AUTO_JSON json_t *request = length > 0 ? json_loadb(message, (size_t)length, 0, NULL) : NULL;
    if (!json_is_string(json_object_get(request, "url")) || curl_global_init(CURL_GLOBAL_DEFAULT)) {
        fputs("stile-fetch is started by stile, and is of no use alone\n", stderr);
        return 2;
    }
    signal(SIGPIPE, SIG_IGN);
    setlocale(LC_CTYPE, "C.UTF-8"); /* for international host names */
    AUTO_JSON json_t *report = json_object();
    struct transfer transfer = {.url = curl_url(), .cookies = curl_share_init(), .report = report};
    curl_share_setopt(transfer.cookies, CURLSHOPT_SHARE, CURL_LOCK_DATA_COOKIE);
    fetch(&transfer, request);
    hang_up(&transfer);
    curl_share_cleanup(transfer.cookies);
    curl_url_cleanup(transfer.url);
    curl_slist_free_all(transfer.headers);
    return tell(report) < 0;
}
