#include "view/settings_filter.h"

#include <string.h>

#include "audit/redact.h"
#include "base/alloc.h"
#include "base/strv.h"
#include "base/text.h"

#define BLANKS " \t\r"
/* An inline table that lies deeper, or has a longer key, is dropped. */
#define TABLE_DEPTH_MAX 3
#define TABLE_KEY_MAX 128

/* The '@' that ends the login of the URL whose host starts here, or NULL. */
static const char *find_login(const char *host)
{
    return memrchr(host, '@', strcspn(host, "/\n\"<" BLANKS));
}

bool text_has_login(const char *text)
{
    for (const char *scheme = text; (scheme = strstr(scheme, "://")); scheme++) {
        const char *host = scheme + strlen("://"), *at = find_login(host);
        bool is_ssh = scheme - text >= 3 && text_after(scheme - 3, "ssh");
        if (at && (!is_ssh || memchr(host, ':', (size_t)(at - host))))
            return true;
    }
    return strcasestr(text, "extraheader");
}

static char *adopt_login(struct logins *logins, const char *host, const char *at)
{
    AUTO_FREE char *login = percent_decode(host, (size_t)(at - host), false),
                   *url = xformat("https://%s", at + 1);
    AUTO_FREE char *whole = xformat("%s%s", login, strchr(login, ':') ? "" : ":");
    return logins_adopt(logins, url, whole, LOGIN_IN_URL);
}

char *settings_screen(const char *value, struct logins *logins)
{
    AUTO_BUF struct buf bare = {0};
    struct buf clean = {0};
    for (const char *scheme; (scheme = strstr(value, "://"));) {
        const char *host = scheme + strlen("://"), *at = find_login(host);
        buf_add(&bare, value, (size_t)(host - value));
        AUTO_FREE char *mark =
            at && text_ends_with(bare.data, "https://") ? adopt_login(logins, host, at) : NULL;
        buf_add_text(&bare, mark ?: "");
        value = at ? at + 1 : host;
    }
    buf_add_text(&bare, value);
    redact_text(&clean, buf_text(&bare), bare.length);
    return buf_take(&clean);
}

bool settings_is_plain(const char *value)
{
    AUTO_FREE char *screened = settings_screen(value, NULL);
    return text_equal(screened, value);
}

void settings_list_free(struct settings_list *list)
{
    strv_free(&list->names);
    strv_free(&list->values);
}

const char *settings_list_find(const struct settings_list *list, const char *name)
{
    for (size_t i = list->names.count; i-- > 0;)
        if (text_equal(list->names.items[i], name))
            return list->values.items[i];
    return NULL;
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

static void cut_npm_comment(char *line)
{
    char *at = strchrnul(line, '=');
    at += strspn(at, "=" BLANKS);
    if (*at == '"' || *at == '\'')
        return;
    /* The start of a password would no longer be known for one. */
    const char *scheme = strstr(at, "://"), *login = scheme ? find_login(scheme + strlen("://")) : NULL;
    if (login && strcspn(at, "#;") > (size_t)(scheme - at))
        at += login - at;
    while (*at && !strchr("#;", *at))
        at += *at == '\\' && at[1] ? 2 : 1;
    *at = '\0';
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
    const struct settings_reading *reading;
    struct buf kept;
    char *section, *header; /* the header waits for its section's first kept line */
    bool has_key, is_kept;
    size_t indent;
    const char *closer; /* what ends a list or string that goes on */
};

static bool goes_on(struct filter *filter, const char *line)
{
    if (!filter->closer)
        return filter->reading->syntax == SYNTAX_INDENTED && filter->has_key &&
               strspn(line, BLANKS) > filter->indent;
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

/* pip takes a key in any case, and with the dashes of its flag. */
static bool is_known(const struct filter *filter, const char *name, const char *key)
{
    const struct settings_reading *reading = filter->reading;
    AUTO_FREE char *plain = xformat("%s.%s", filter->section ?: "", text_after(key, "--") ?: key);
    text_make_lower(plain);
    return text_matches_any(name, reading->keys) ||
           (reading->syntax == SYNTAX_INDENTED && filter->section && text_matches_any(plain, reading->keys));
}

static void begin_key(struct filter *filter, const char *line)
{
    const char *signs = filter->reading->syntax == SYNTAX_INDENTED ? "=:" : "=", *sign = strpbrk(line, signs);
    AUTO_FREE char *key = take_name(line, signs);
    AUTO_FREE char *name = filter->section ? xformat("%s.%s", filter->section, key) : xstrdup(key);
    filter->has_key = sign;
    /* npm takes a key without a value as true. */
    filter->is_kept = (sign || (!filter->section && filter->reading->syntax != SYNTAX_INDENTED)) &&
                      is_known(filter, name, key);
    filter->indent = strspn(line, BLANKS);
    filter->closer = sign && filter->reading->syntax != SYNTAX_INDENTED ? find_closer(sign + 1) : NULL;
    if (!sign)
        return;
    const char *value = sign + 1 + strspn(sign + 1, BLANKS);
    bool is_quoted = strlen(value) > 1 && strchr("\"'", value[0]) && strchr(value, '\0')[-1] == value[0];
    /* A line of base64 may end in the sign. A table's members are judged one by one. */
    if (!filter->is_kept && filter->reading->unknown && !strchr("={", value[0]))
        strv_add(filter->reading->unknown, name);
    strv_add(&filter->reading->all->names, name);
    strv_add_owned(&filter->reading->all->values,
                   is_quoted ? xstrndup(value + 1, strlen(value) - 2) : xstrdup(value));
}

/* Up to the comma that ends a member of an inline table. */
static size_t member_length(const char *text)
{
    size_t length = 0;
    char quote = 0;
    for (long depth = 0; text[length] && (quote || depth || text[length] != ','); length++) {
        char letter = text[length];
        if (quote == '"' && letter == '\\' && text[length + 1])
            length++;
        else if (quote || strchr("\"'", letter))
            quote = (char)(!quote ? letter : letter == quote ? 0 : quote);
        else
            depth += !!strchr("[{", letter) - !!strchr("]}", letter);
    }
    return length;
}

static void take_line(struct filter *filter, const char *line, unsigned depth);

/* TOML's `a = { b = 1, c = 2 }` is `a.b = 1` and `a.c = 2`. */
static void take_members(struct filter *filter, const char *line, unsigned depth)
{
    size_t key = strcspn(line, "=");
    const char *table = line[key] ? text_after(line + key + 1 + strspn(line + key + 1, BLANKS), "{") : NULL;
    if (!table || !text_ends_with(table, "}") || depth == TABLE_DEPTH_MAX || key > TABLE_KEY_MAX)
        return;
    AUTO_FREE char *members = xstrndup(table, strlen(table) - 1);
    for (const char *rest = members; *rest; rest += *rest == ',') {
        size_t length = member_length(rest);
        AUTO_FREE char *whole = xformat("%.*s.%.*s", (int)key, line, (int)length, rest);
        AUTO_FREE char *member = strip(whole);
        take_line(filter, member, depth + 1);
        rest += length;
    }
    filter->is_kept = false;
    filter->closer = NULL;
}

static void take_line(struct filter *filter, const char *line, unsigned depth)
{
    if (!goes_on(filter, line)) {
        if (line[strspn(line, BLANKS)] == '[') {
            free(filter->section);
            free(filter->header);
            filter->section = take_name(line, "]");
            filter->header = settings_screen(line, NULL);
            filter->has_key = false;
            return;
        }
        begin_key(filter, line);
        if (!filter->is_kept && filter->reading->syntax != SYNTAX_INDENTED)
            take_members(filter, line, depth);
    }
    if (!filter->is_kept)
        return;
    AUTO_FREE char *header = TAKE(filter->header), *screened = settings_screen(line, filter->reading->logins);
    buf_format(&filter->kept, "%s%s%s\n", header ? header : "", header ? "\n" : "", screened);
}

char *settings_filter(const char *text, const struct settings_reading *reading)
{
    if (reading->syntax == SYNTAX_XML)
        return settings_filter_xml(text, reading);
    struct filter filter = {reading};
    AUTO_STRV struct strv lines = {0};
    strv_split(&lines, text_after(text, "\xef\xbb\xbf") ?: text, '\n');
    STRV_FOREACH (whole, &lines) {
        AUTO_FREE char *line = strip(whole);
        if (reading->syntax == SYNTAX_NPM)
            cut_npm_comment(line);
        if (line[0])
            take_line(&filter, line, 0);
    }
    free(filter.section);
    free(filter.header);
    return buf_take(&filter.kept);
}
