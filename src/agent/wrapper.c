#include "agent/wrapper.h"

#include <fnmatch.h>
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"

/* Takes one word of the shell that has no expansions in it. NULL for any other. */
static char *take_word(const char **text)
{
    AUTO_BUF struct buf word = {0};
    const char *at = *text;
    for (char quote = 0; quote || (*at && *at != ' '); at++) {
        bool escapes = *at == '\\' && quote != '\'' && at[1] && (!quote || strchr("\\\"$`", at[1]));
        if (!*at || (quote != '\'' && strchr(quote ? "$`" : "$`;&|<>()\n\t", *at)))
            return NULL;
        if (*at == quote || (!quote && (*at == '\'' || *at == '"')))
            quote = (char)(quote ? 0 : *at);
        else
            buf_add_char(&word, *(at += escapes));
    }
    *text = at;
    return buf_take(&word);
}

static char *unwrap(const json_t *wrapper, const char *script)
{
    const char *before = member_text(wrapper, "before"), *after = member_text(wrapper, "after");
    const char *start = strstr(script, before);
    if (!start)
        return NULL;
    start += strlen(before);
    if (!json_is_true(json_object_get(wrapper, "quoted")))
        return text_ends_with(start, after) ? xstrndup(start, strlen(start) - strlen(after)) : NULL;
    AUTO_FREE char *word = take_word(&start);
    return word && fnmatch(after, start, 0) == 0 ? TAKE(word) : NULL;
}

char *wrapper_extract(const json_t *profile, const char *script)
{
    const json_t *shell = json_object_get(profile, "shell");
    MEMBER_FOREACH(wrapper, shell, "wrappers")
    {
        char *command = unwrap(wrapper, script);
        if (command)
            return command;
    }
    MEMBER_FOREACH(pattern, shell, "own")
    if (fnmatch(json_string_value(pattern), script, 0) == 0)
        return NULL;
    return xstrdup(script);
}
