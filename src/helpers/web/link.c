#include "helpers/web/link.h"

#include <ctype.h>
#include <curl/curl.h>
#include <stdbool.h>
#include <string.h>

#include "base/alloc.h"
#include "base/buf.h"
#include "helpers/web/protocol.h"

/* Like a browser, it ignores blanks at both ends and line breaks anywhere. */
static char *encode(const char *text)
{
    struct buf encoded = {0};
    const char *end = text + strlen(text);
    while (end > text && (unsigned char)end[-1] <= ' ')
        end--;
    for (; text < end; text++) {
        unsigned char byte = (unsigned char)*text;
        if (strchr("\t\r\n", byte) || (byte <= ' ' && !encoded.length))
            continue;
        if (byte <= ' ' || strchr("()<>|\"`", byte))
            buf_format(&encoded, "%%%02X", byte);
        else
            buf_add_char(&encoded, *text);
    }
    return buf_take(&encoded);
}

static bool has_scheme(const char *text)
{
    const char *at = text;
    while (isalpha((unsigned char)*at) || (at > text && *at && strchr("0123456789+-.", *at)))
        at++;
    return at > text && *at == ':';
}

static char *merge(const char *base, const char *relative)
{
    AUTO_FREE char *page = xstrndup(base, strcspn(base, relative[0] && relative[0] != '#' ? "?#" : "#"));
    if (!relative[0] || strchr("?#", relative[0]))
        return xformat("%s%s", page, relative);
    CURLU *url = curl_url();
    char *text = NULL;
    bool failed = curl_url_set(url, CURLUPART_URL, page, 0) ||
                  curl_url_set(url, CURLUPART_URL, relative, 0) || curl_url_get(url, CURLUPART_URL, &text, 0);
    char *merged = failed ? NULL : xstrdup(text);
    curl_free(text);
    curl_url_cleanup(url);
    return merged;
}

char *link_resolve(const char *base, const char *reference)
{
    static const char *const unwanted[] = {"javascript:", "vbscript:", "data:", "blob:"};
    AUTO_FREE char *encoded = encode(reference);
    for (size_t i = 0; i < COUNT(unwanted); i++)
        if (strncasecmp(encoded, unwanted[i], strlen(unwanted[i])) == 0)
            return NULL;
    if (strlen(encoded) > WEB_URL_MAX)
        return NULL;
    if (has_scheme(encoded))
        return TAKE(encoded);
    AUTO_FREE char *merged = merge(base, encoded);
    return merged ? encode(merged) : NULL;
}
