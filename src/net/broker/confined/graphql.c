/* It need not tell a valid document from an invalid one, which the server refuses. It must only agree with
 * the server on where strings, comments and brackets end, and refuses what servers could read in two ways. */
#include "net/broker/confined/graphql.h"

#include <string.h>

#include "base/alloc.h"
#include "base/json.h"
#include "base/text.h"

#define NAME_LETTERS "_0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
#define BLANKS " \t\r\n,"

struct scan {
    const char *at;
    char closers[GRAPHQL_DEPTH_MAX];
    size_t depth;
    bool in_mutation;
    const char *rule;
};

static const char unreadable[] = "it is not a GraphQL request that stile can read";

static bool skip_string(struct scan *scan)
{
    const char *at = scan->at + 1;
    if (text_after(at, "\"\""))
        return false;
    for (; *at != '"'; at++) {
        at += *at == '\\';
        if ((unsigned char)*at < ' ')
            return false;
    }
    scan->at = at + 1;
    return true;
}

static bool skip_comment(struct scan *scan)
{
    while (*scan->at == '\t' || (*scan->at >= ' ' && *scan->at <= '~'))
        scan->at++;
    return !*scan->at || *scan->at == '\n' || text_after(scan->at, "\r\n");
}

static bool take_bracket(struct scan *scan)
{
    char bracket = *scan->at++;
    if (strchr(")]}", bracket)) {
        if (!scan->depth || scan->closers[--scan->depth] != bracket)
            return false;
        scan->in_mutation = scan->in_mutation && (scan->depth || bracket != '}');
        return true;
    }
    if (scan->depth == GRAPHQL_DEPTH_MAX)
        return false;
    scan->closers[scan->depth++] = (char)(bracket == '(' ? ')' : bracket == '[' ? ']' : '}');
    return true;
}

static bool is_among_mutations(const struct scan *scan)
{
    return scan->in_mutation && scan->depth == 1 && scan->closers[0] == '}';
}

static char *take_name(struct scan *scan, size_t length)
{
    AUTO_FREE char *name = xstrndup(scan->at, length);
    scan->at += length;
    if (!scan->depth && text_ends_with(name, "mutation"))
        scan->in_mutation = true;
    bool is_alias = scan->at[strspn(scan->at, BLANKS)] == ':';
    if (!is_among_mutations(scan) || is_alias || text_equal(name, "__typename"))
        return NULL;
    AUTO_STRV struct strv words = {0};
    strv_split(&words, strchr(strchr(scan->rule, ' ') + 1, ' ') ?: "", ' ');
    if (strv_has(&words, name))
        return NULL;
    return xformat(
        "the rule \"%s\" does not list its mutation %.100s. One that does, in the secret's `allow`, would "
        "allow it",
        scan->rule, name);
}

static char *scan_document(struct scan *scan)
{
    while (*(scan->at += strspn(scan->at, BLANKS))) {
        char next = *scan->at, *refusal;
        size_t name = strspn(scan->at, NAME_LETTERS);
        if (name && (refusal = take_name(scan, name)))
            return refusal;
        bool readable = name                       ? true
                        : next == '"'              ? skip_string(scan)
                        : next == '#'              ? skip_comment(scan)
                        : strchr("()[]{}", next)   ? take_bracket(scan)
                        : is_among_mutations(scan) ? *scan->at++ == ':'
                                                   : strchr("!$&.:=@|+-", *scan->at++) != NULL;
        if (!readable)
            return xstrdup(unreadable);
    }
    return scan->depth ? xstrdup(unreadable) : NULL;
}

char *graphql_refusal(const struct buf *body, const char *rule)
{
    AUTO_JSON json_t *request = json_loadb(buf_text(body), body->length, JSON_REJECT_DUPLICATES, NULL);
    struct scan scan = {.rule = rule};
    json_t *ignored;
    if (!request || json_unpack(request, "{ss s?o s?o !}", "query", &scan.at, "variables", &ignored,
                                "operationName", &ignored) < 0)
        return xstrdup(unreadable);
    return scan_document(&scan);
}
