/* Servers differ in how they read a path, so a rule must hold for each reading. What some take for a step
 * upwards or for a separator is refused. An encoded slash is read both as a slash and as a letter. */
#include "net/broker/confined/rules.h"

#include <ctype.h>
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"

#define GRAPHQL_RULE "GRAPHQL "

struct readings {
    char *kept, *split; /* with %2F as it is, and as a slash */
};

/* Follows all ways through the pattern at once, so that the time is the product of the two lengths. A
 * single star takes none of the letters in `star_stops`. */
static bool matches(const char *pattern, const char *path, bool any_case, const char *star_stops)
{
    size_t length = strlen(path);
    AUTO_FREE bool *reached = xalloc(length + 1); /* the pattern so far can end before this letter */
    reached[0] = true;
    while (*pattern && *pattern != ' ') {
        size_t stars = strspn(pattern, "*"), name = *pattern == '{' ? strcspn(pattern, "} ") : 0;
        bool is_name = name && pattern[name] == '}';
        for (size_t i = length; !stars && i > 0; i--)
            reached[i] = reached[i - 1] &&
                         (is_name    ? path[i - 1] != '/'
                          : any_case ? tolower((unsigned char)path[i - 1]) == tolower((unsigned char)*pattern)
                                     : path[i - 1] == *pattern);
        reached[0] = reached[0] && stars;
        for (size_t i = 1; (stars || is_name) && i <= length; i++)
            reached[i] = reached[i] ||
                         (reached[i - 1] && (stars > 1 || !strchr(is_name ? "/" : star_stops, path[i - 1])));
        pattern += stars ? stars : is_name ? name + 1 : 1;
    }
    return reached[length];
}

/* The rule's pattern, if the rule is about this method. GRAPHQL is not a method. */
static const char *pattern_for(const char *rule, const char *method)
{
    size_t length = strcspn(rule, " ");
    bool applies = rule[0] == '*' || (strlen(method) == length && strncmp(rule, method, length) == 0);
    return applies && !text_after(rule, GRAPHQL_RULE) ? rule + length + 1 : NULL;
}

/* Many servers answer HEAD with the code for GET, and ignore a method's case. */
static const char *denied_pattern(const char *rule, const char *method)
{
    AUTO_FREE char *upper = xstrdup(method);
    for (char *at = upper; *at; at++)
        *at = (char)toupper((unsigned char)*at);
    const char *pattern = pattern_for(rule, upper);
    return pattern || !text_equal(upper, "HEAD") ? pattern : pattern_for(rule, "GET");
}

static bool depends_on_path(const struct binding *binding, const char *method)
{
    STRV_FOREACH (rule, &binding->deny)
        if (denied_pattern(rule, method))
            return true;
    STRV_FOREACH (rule, &binding->allow)
        if (text_equal(pattern_for(rule, method), "/**"))
            return false;
    return binding->allow.count > 0;
}

static bool is_unclear(const char *path)
{
    for (const char *at = path; *at; at++)
        if ((unsigned char)*at < ' ' || strchr("\\;%?#", *at))
            return true;
    for (const char *at = strchr(path, '/'); at; at = strchr(at + 1, '/')) {
        size_t dots = strspn(at + 1, ". ");
        if (at[1 + dots] == '/' || (dots && !at[1 + dots]))
            return true;
    }
    return false;
}

/* Only a {name} or ** may hold an encoded slash. The path is clear, so each '%' in it starts one. */
static bool allows(const char *pattern, const struct readings *path)
{
    if (pattern && strchr(pattern, '{'))
        return matches(pattern, path->kept, false, "/%");
    return pattern && matches(pattern, path->kept, false, "/") && matches(pattern, path->split, false, "/");
}

/* Also with a final slash, or without one. */
static bool denies(const char *pattern, const char *path)
{
    AUTO_FREE char *other =
        text_ends_with(path, "/") ? xstrndup(path, strlen(path) - 1) : xformat("%s/", path);
    return pattern && (matches(pattern, path, true, "/") || matches(pattern, other, true, "/"));
}

static char *judge_path(const struct binding *binding, const char *method, const struct readings *path,
                        const char **graphql)
{
    if (is_unclear(path->split))
        return xstrdup(
            "rules apply to its path, which has a dot segment, an empty one, ';', '\\', or an encoded "
            "'%', '?', '#' or control character");
    STRV_FOREACH (rule, &binding->deny)
        if (denies(denied_pattern(rule, method), path->kept) ||
            denies(denied_pattern(rule, method), path->split))
            return xformat("the rule \"%s\" denies it", rule);
    STRV_FOREACH (rule, &binding->allow)
        if (allows(pattern_for(rule, method), path))
            return NULL;
    STRV_FOREACH (rule, &binding->allow)
        if (text_equal(method, "POST") && allows(text_after(rule, GRAPHQL_RULE), path))
            *graphql = rule;
    if (*graphql || !binding->allow.count)
        return NULL;
    AUTO_FREE char *rules = binding->preset
                                ? xformat("the preset \"%s\" allows only reading, checked pushes and "
                                          "opening a pull request",
                                          binding->preset)
                                : strv_join(&binding->allow, "\", \"");
    return xformat("%s%.300s%s. A rule in the secret's `allow`, in the policy key `secrets`, would allow it",
                   binding->preset ? "" : "the rules allow only \"", rules, binding->preset ? "" : "\"");
}

char *rules_refusal(const struct binding *binding, const char *method, const char *target,
                    const char **graphql)
{
    size_t length = strcspn(target, "?");
    *graphql = NULL;
    if (!depends_on_path(binding, method))
        return NULL;
    if (length > RULE_PATH_MAX)
        return xstrdup("rules apply to its path, which is longer than 8 KiB");
    AUTO_FREE char *kept = percent_decode(target, length, true),
                   *split = percent_decode(target, length, false);
    return judge_path(binding, method, &(struct readings){kept, split}, graphql);
}
