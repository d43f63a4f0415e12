/* One pass over the text, a word at a time. A word can be a secret by its shape, or announce one: NAME=, a
 * header, a flag, a URL's scheme. The pass follows quotes just enough to find where a value ends, since the
 * text may be shell, JSON or neither.
 *
 * Hiding too much is a fault too: a trail is read to learn what ran. So a value never reaches past a command
 * substitution, or past the end of its line. */
#include "audit/redact.h"

#include <ctype.h>
#include <string.h>

#include "audit/secrets.h"
#include "base/text.h"
#include "model/token.h"

#define DEPTH_MAX 16
/* Each value uses up at least this many bytes of the allowance. */
#define VALUE_COST 8
#define AUTHORITY_MAX 2048
#define QUOTED_APOSTROPHE "'\\''"
#define SHELL_BREAKS " \t\r\n;&|<>()"

/* What carries over from one word of a command to the next. */
struct context {
    unsigned program;
    struct word previous;
    enum secrecy next; /* of the next word, after a flag */
    bool login_next;   /* the next word may be USER:PASSWORD */
};

struct redaction {
    const char *text;
    size_t length, at, copied;
    struct buf *into;
    struct context *context;
    char quote;    /* the open quote, or 0 */
    size_t phrase; /* where a quoted argument that is not a script starts, or SIZE_MAX */
};

static char peek(const struct redaction *scan, size_t at)
{
    return at < scan->length ? scan->text[at] : '\0';
}

static bool is_one_of(char byte, const char *set)
{
    return byte && strchr(set, byte);
}

static bool is_word_byte(char byte)
{
    return isalnum((unsigned char)byte) || byte == '_' || byte == '-' || byte == '.';
}

static bool looks_at(const struct redaction *scan, size_t at, const char *text)
{
    return at + strlen(text) <= scan->length && memcmp(scan->text + at, text, strlen(text)) == 0;
}

static size_t skip(const struct redaction *scan, size_t at, const char *set)
{
    while (is_one_of(peek(scan, at), set))
        at++;
    return at;
}

static void hide(struct redaction *scan, size_t start, size_t end)
{
    if (start >= end)
        return;
    buf_add(scan->into, scan->text + scan->copied, start - scan->copied);
    buf_add_text(scan->into, REDACTED);
    scan->copied = scan->at = end;
}

/* Where a value ends: at one of `stops`, its own or the surrounding quote, or a substitution. */
static size_t value_end(const struct redaction *scan, size_t at, const char *stops, char quote)
{
    bool expands = (scan->quote ? scan->quote : quote) != '\'';
    for (; at < scan->length; at++) {
        while (!expands && looks_at(scan, at, QUOTED_APOSTROPHE))
            at += strlen(QUOTED_APOSTROPHE);
        char byte = peek(scan, at);
        if (at == scan->length || is_one_of(byte, stops) || (byte && (byte == quote || byte == scan->quote)))
            break;
        if (expands && (byte == '`' || looks_at(scan, at, "$(")))
            break;
        if (byte == '\\' && scan->quote && quote && peek(scan, at + 1) == quote)
            break;
        if (byte == '\\' && expands && at + 1 < scan->length)
            at++;
    }
    return at;
}

static bool is_variable(const struct redaction *scan, size_t start, size_t end)
{
    if (peek(scan, start) != '$' || isdigit((unsigned char)peek(scan, start + 1)))
        return false;
    while (++start < end)
        if (!is_word_byte(scan->text[start]) && !is_one_of(scan->text[start], "{}"))
            return false;
    return true;
}

static bool looks_random(const struct redaction *scan, size_t start)
{
    size_t length = 0, digits = 0;
    for (char byte; length < 64 && (is_word_byte(byte = peek(scan, start + length)) || byte == '%'); length++)
        digits += isdigit((unsigned char)byte) != 0;
    return length >= 16 || (length >= 6 && digits && digits < length);
}

/* Hides the value at `start`: up to its closing quote if it has one, otherwise up to one of `stops`. */
static void hide_value(struct redaction *scan, size_t start, enum secrecy secrecy, const char *stops)
{
    if (looks_at(scan, start, "\\\"") || looks_at(scan, start, "$'"))
        start++;
    char quote = peek(scan, start);
    bool escaped = start && scan->text[start - 1] == '\\';
    if (is_one_of(quote, "'\"") && (quote != scan->quote || escaped))
        start++;
    else
        quote = 0;
    if (secrecy == SECRECY_PERHAPS && !looks_random(scan, start))
        return;
    size_t end = value_end(scan, start, quote ? "\n" : stops, quote);
    if (quote == '\'' || !is_variable(scan, start, end))
        hide(scan, start, end);
    if (quote && scan->at == end && peek(scan, end) == quote)
        scan->at++;
    else if (quote && scan->at == end && !scan->quote)
        scan->quote = quote;
}

/* Hides what follows the colon in USER:PASSWORD. */
static void hide_login(struct redaction *scan, size_t start)
{
    size_t user = skip(scan, start, "'\""), colon = user;
    char quote = user > start ? scan->text[user - 1] : 0;
    while (colon - user < 256 && (is_word_byte(peek(scan, colon)) || is_one_of(peek(scan, colon), "@\\$+")))
        colon++;
    if (peek(scan, colon) != ':' || isdigit((unsigned char)peek(scan, user)) || peek(scan, colon + 1) == '/')
        return;
    size_t end = value_end(scan, colon + 1, quote ? "\n" : SHELL_BREAKS, quote);
    hide(scan, colon + 1, end);
    if (quote && scan->at == end && !scan->quote)
        scan->quote = quote;
}

/* At "://". A lone user name in a web address is usually a token. */
static void hide_url_login(struct redaction *scan, struct word scheme)
{
    size_t start = scan->at + 3, colon = 0, sign = 0;
    for (size_t at = start; at < scan->length && at - start < AUTHORITY_MAX; at++) {
        char byte = scan->text[at];
        if (is_one_of(byte, "/ \t\n'\"`") || looks_at(scan, at, "$("))
            break;
        if (byte == ':' && !colon)
            colon = at;
        if (byte == '@')
            sign = at;
    }
    bool password = colon && colon < sign;
    bool token = password ? token_prefix(scan->text + start, colon - start) || colon + 1 == sign ||
                                looks_at(scan, colon, ":x-oauth-basic")
                          : word_is(scheme, "http") || word_is(scheme, "https");
    if (token || password)
        hide(scan, token ? start : colon + 1, sign);
}

/* After "-----BEGIN". The body is base64, so it cannot hold a command's punctuation. */
static void hide_private_key(struct redaction *scan)
{
    static const char mark[] = "PRIVATE KEY";
    size_t room = scan->length - scan->at;
    const char *found = memmem(scan->text + scan->at, room < 32 ? room : 32, mark, strlen(mark));
    if (!found)
        return;
    size_t start = skip(scan, skip(scan, (size_t)(found - scan->text) + strlen(mark), " BLOCK"), "-");
    size_t end = start;
    while (!looks_at(scan, end, "-----") &&
           (is_word_byte(peek(scan, end)) || is_one_of(peek(scan, end), "+/=\\\r\n:, ")))
        end++;
    hide(scan, start, end);
}

/* NAME=VALUE, NAME = VALUE, "NAME": VALUE and NAME: VALUE. Returns whether the name began one of them. */
static bool hide_assignment(struct redaction *scan, struct word name)
{
    size_t start = (size_t)(name.text - scan->text), after = scan->at;
    char before = start ? scan->text[start - 1] : 0;
    if (is_one_of(before, "'\""))
        after += peek(scan, after) == before ? 1 : looks_at(scan, after, "\\\"") ? 2 : 0;
    size_t sign = skip(scan, after, " \t]");
    bool spaced = sign > scan->at, header = peek(scan, sign) == ':';
    if ((!header && peek(scan, sign) != '=') || (header && peek(scan, sign + 1) == ':') ||
        (spaced && peek(scan, sign + 1) == '='))
        return false;
    if (word_is(name, "--user") || word_is(name, "--proxy-user"))
        hide_login(scan, sign + 1);
    enum secrecy secrecy = secret_name(name);
    /* A path that ends in such a name, as in "src/token: no such file". */
    if (!secrecy || (header && before == '/') || scan->at > sign)
        return true;
    if (after == scan->at + 1 && before == scan->quote)
        scan->quote = 0;
    bool whole = start == scan->phrase && !spaced;
    const char *stops = is_one_of(before, "?&") ? SHELL_BREAKS "#'\""
                        : whole                 ? (header ? "\n" : "\n&")
                        : header && !spaced     ? "\n;&|"
                        : header || spaced      ? SHELL_BREAKS ",}"
                                                : SHELL_BREAKS;
    scan->at = header || spaced ? skip(scan, sign + 1, " \t") : sign + 1;
    hide_value(scan, scan->at, secrecy, stops);
    return true;
}

/* Notes what a flag or a keyword says of the word after it. */
static void read_flag(struct redaction *scan, struct word word)
{
    struct context *context = scan->context;
    size_t start = (size_t)(word.text - scan->text);
    if (word.text[0] != '-' || word.length < 2) {
        unsigned program = secret_program(word);
        context->program = program ? program : context->program;
        if (word_is(word, "bearer"))
            context->next = SECRECY_PERHAPS;
        else if (word_is(context->previous, "set") || word_is(context->previous, "setenv") ||
                 word_is(context->previous, "config") || word_is(word, "_authToken"))
            context->next = secret_name(word);
        return;
    }
    enum flag_value value = secret_flag(context->program, word.text[1]);
    bool attached = start + 2 < scan->length && !is_one_of(scan->text[start + 2], SHELL_BREAKS);
    if (value && attached)
        hide_value(scan, scan->at = start + 2, SECRECY_CERTAIN, SHELL_BREAKS);
    else if (value == FLAG_SECRET)
        context->next = SECRECY_CERTAIN;
    else if (word_is(word, "--user") || word_is(word, "--proxy-user") || word_is(word, "--auth") ||
             (word.length <= 5 && word.text[1] != '-' && tolower(word.text[word.length - 1]) == 'u'))
        context->login_next = true;
    else if (word.text[1] == 'u' && peek(scan, scan->at) == ':')
        hide_login(scan, start + 2);
    else if (!looks_at(scan, start, "--no-"))
        context->next = secret_name(word);
    if (value && word.text[1] == 'p')
        context->program = 0; /* a later -p is the port of the command that sshpass runs */
}

/* Hides the word at the current position, if the word before it was a flag or keyword that takes a secret. */
static void hide_announced(struct redaction *scan, const char *stops)
{
    struct context *context = scan->context;
    if (context->login_next)
        hide_login(scan, scan->at);
    else if (context->next && peek(scan, scan->at) != '-')
        hide_value(scan, scan->at, context->next, stops);
    context->next = SECRECY_NONE;
    context->login_next = false;
}

static void read_word(struct redaction *scan)
{
    size_t start = scan->at;
    while (is_word_byte(peek(scan, scan->at)))
        scan->at++;
    struct word word = {scan->text + start, scan->at - start};
    size_t prefix = token_prefix(word.text, word.length);
    if (prefix)
        hide(scan, start + prefix, scan->at);
    else if (looks_at(scan, scan->at, "://"))
        hide_url_login(scan, word);
    else if (word_is(word, "-----BEGIN"))
        hide_private_key(scan);
    else if ((word.length > 1 && word.text[0] == '-' && word.text[1] != '-' &&
              (word.text[1] == 'u' || secret_flag(scan->context->program, word.text[1]))) ||
             !hide_assignment(scan, word))
        read_flag(scan, word);
    scan->context->previous = word;
    if ((scan->context->next || scan->context->login_next) && scan->at < scan->length) {
        size_t next = skip(scan, scan->at, " \t");
        if (next == scan->at)
            scan->context->next = SECRECY_NONE, scan->context->login_next = false;
        scan->at = next;
        hide_announced(scan, SHELL_BREAKS);
    }
}

static bool announces_script(struct word word)
{
    return word_is(word, "eval") ||
           (word.length > 1 && word.length < 6 && word.text[0] == '-' && word.text[word.length - 1] == 'c');
}

static void scan_text(struct redaction *scan)
{
    while (scan->at < scan->length) {
        char byte = scan->text[scan->at];
        if (is_word_byte(byte)) {
            read_word(scan);
            continue;
        }
        scan->at++;
        if (byte == '\\' && is_one_of(peek(scan, scan->at), "'\"\\n") && scan->quote != '\'') {
            scan->at++;
        } else if (byte == scan->quote || byte == '\n') {
            scan->quote = 0; /* an apostrophe in a comment misleads for one line only */
        } else if (!scan->quote && is_one_of(byte, "'\"")) {
            scan->quote = byte;
            scan->phrase = announces_script(scan->context->previous) ? SIZE_MAX : scan->at;
        } else if (!scan->quote && is_one_of(byte, ";|&")) {
            scan->context->program = 0;
        }
    }
    buf_add(scan->into, scan->text + scan->copied, scan->length - scan->copied);
}

void redact_text(struct buf *into, const char *text, size_t length)
{
    struct context context = {0};
    scan_text(&(struct redaction){text, length, .into = into, .context = &context, .phrase = SIZE_MAX});
}

/* `context` is set for one of a command's words. */
static json_t *redact_string(const json_t *value, struct context *context, size_t *allowance)
{
    AUTO_BUF struct buf text = {0};
    struct context own = {0};
    struct redaction scan = {json_string_value(value), json_string_length(value), .into = &text,
                             .context = context ? context : &own};
    scan.phrase = context && !announces_script(context->previous) ? 0 : SIZE_MAX;
    hide_announced(&scan, "");
    scan_text(&scan);
    if (text.length <= *allowance) {
        *allowance -= text.length;
        return json_bytes(text.data, text.length);
    }
    AUTO_BUF struct buf ends = {0};
    size_t head = utf8_boundary(text.data, *allowance / 2);
    size_t tail = utf8_boundary(text.data, text.length - *allowance / 2);
    buf_add(&ends, text.data, head);
    buf_format(&ends, "[%zu bytes left out]", tail - head);
    buf_add(&ends, text.data + tail, text.length - tail);
    *allowance = 0;
    return json_bytes(ends.data, ends.length);
}

static json_t *redact_value(const json_t *value, struct context *context, unsigned depth, size_t *allowance);

static json_t *redact_array(const json_t *array, unsigned depth, size_t *allowance)
{
    json_t *copy = json_array();
    struct context context = {0};
    size_t done = 0, count = json_array_size(array);
    for (; done < count && *allowance; done++)
        json_array_append_new(copy, redact_value(json_array_get(array, done), &context, depth, allowance));
    if (done < count)
        json_array_append_new(copy, json_sprintf("[%zu more left out]", count - done));
    return copy;
}

static json_t *redact_object(const json_t *object, unsigned depth, size_t *allowance)
{
    json_t *copy = json_object(), *member;
    const char *key;
    json_object_foreach ((json_t *)object, key, member) {
        struct word name = {key, strlen(key)};
        if (name.length >= *allowance) {
            json_object_set_new(copy, "[more left out]", json_true());
            break;
        }
        *allowance -= name.length;
        bool secret = json_is_string(member) && secret_name(name) == SECRECY_CERTAIN;
        json_object_set_new(copy, key,
                            secret ? json_string(REDACTED) : redact_value(member, NULL, depth, allowance));
    }
    return copy;
}

static json_t *redact_value(const json_t *value, struct context *context, unsigned depth, size_t *allowance)
{
    *allowance -= *allowance < VALUE_COST ? *allowance : VALUE_COST;
    if (json_is_string(value))
        return redact_string(value, context, allowance);
    if (!json_is_array(value) && !json_is_object(value))
        return json_copy((json_t *)value);
    if (depth == DEPTH_MAX)
        return json_string("[left out]");
    return (json_is_array(value) ? redact_array : redact_object)(value, depth + 1, allowance);
}

json_t *redact_json(const json_t *value, size_t allowance)
{
    return redact_value(value, NULL, 0, &allowance);
}
