#include "view/settings_filter.h"

#include <string.h>

#include "audit/redact.h"
#include "base/alloc.h"
#include "base/strv.h"
#include "base/text.h"

#define BLANKS " \t\r"

char *settings_screen(const char *value)
{
    AUTO_BUF struct buf bare = {0};
    struct buf clean = {0};
    for (const char *scheme; (scheme = strstr(value, "://"));) {
        const char *host = scheme + strlen("://"), *at = memrchr(host, '@', strcspn(host, "/" BLANKS));
        buf_add(&bare, value, (size_t)(host - value));
        value = at ? at + 1 : host;
    }
    buf_add_text(&bare, value);
    redact_text(&clean, buf_text(&bare), bare.length);
    return buf_take(&clean);
}

/* Without its comment and the blanks at its end. To be freed. */
static char *strip(const char *line)
{
    size_t length = 0;
    while (line[length] &&
           !(strchr("#;", line[length]) && (!length || strchr(BLANKS "\"']", line[length - 1]))))
        length++;
    while (length && strchr(BLANKS, line[length - 1]))
        length--;
    return xstrndup(line, length);
}

/* The text up to one of `ends`, without quotes, brackets and blanks. To be freed. */
static char *take_name(const char *text, const char *ends)
{
    struct buf name = {0};
    for (const char *end = text + strcspn(text, ends); text < end; text++)
        if (!strchr(BLANKS "\"'[", *text))
            buf_add_char(&name, *text);
    return buf_take(&name);
}

struct filter {
    enum settings_syntax syntax;
    const char *const *keys;
    struct buf kept;
    char *section, *header; /* the header waits for its section's first kept line */
    bool has_key, is_kept;
    size_t indent;
    const char *closer; /* what ends a list or string that goes on */
};

static bool goes_on(struct filter *filter, const char *line)
{
    if (!filter->closer)
        return filter->syntax == SYNTAX_INDENTED && filter->has_key && strspn(line, BLANKS) > filter->indent;
    if (text_ends_with(line, filter->closer))
        filter->closer = NULL;
    return true;
}

static const char *find_closer(const char *value)
{
    static const char *const pairs[][2] = {{"[", "]"}, {"\"\"\"", "\"\"\""}, {"'''", "'''"}};
    for (size_t i = 0; i < COUNT(pairs); i++) {
        const char *rest = text_after(value + strspn(value, BLANKS), pairs[i][0]);
        if (rest && !text_ends_with(rest, pairs[i][1]))
            return pairs[i][1];
    }
    return NULL;
}

static void begin_key(struct filter *filter, const char *line)
{
    const char *signs = filter->syntax == SYNTAX_INDENTED ? "=:" : "=", *sign = strpbrk(line, signs);
    AUTO_FREE char *key = take_name(line, signs);
    AUTO_FREE char *name = filter->section ? xformat("%s.%s", filter->section, key) : xstrdup(key);
    filter->has_key = sign;
    filter->is_kept = sign && text_matches_any(name, filter->keys);
    filter->indent = strspn(line, BLANKS);
    filter->closer = sign && filter->syntax == SYNTAX_PLAIN ? find_closer(sign + 1) : NULL;
}

static void take_line(struct filter *filter, const char *line)
{
    if (!goes_on(filter, line)) {
        if (line[strspn(line, BLANKS)] == '[') {
            free(filter->section);
            free(filter->header);
            filter->section = take_name(line, "]");
            filter->header = settings_screen(line);
            filter->has_key = false;
            return;
        }
        begin_key(filter, line);
    }
    if (!filter->is_kept)
        return;
    AUTO_FREE char *header = TAKE(filter->header), *screened = settings_screen(line);
    buf_format(&filter->kept, "%s%s%s\n", header ? header : "", header ? "\n" : "", screened);
}

char *settings_filter(const char *text, enum settings_syntax syntax, const char *const *keys)
{
    struct filter filter = {syntax, keys};
    AUTO_STRV struct strv lines = {0};
    strv_split(&lines, text_after(text, "\xef\xbb\xbf") ?: text, '\n');
    STRV_FOREACH (whole, &lines) {
        AUTO_FREE char *line = strip(whole);
        if (line[0])
            take_line(&filter, line);
    }
    free(filter.section);
    free(filter.header);
    return buf_take(&filter.kept);
}
