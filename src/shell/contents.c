#include "shell/contents.h"

#include <string.h>

#include "base/alloc.h"
#include "base/buf.h"
#include "shell/names.h"
#include "shell/syntax.h"

struct heredoc_copy {
    struct buf text;
    const char *rest; /* of the script */
};

static bool has_commands(const struct shell_word *words)
{
    for (; words; words = words->next)
        if (words->inner || (words->flags & WORD_OPAQUE))
            return true;
    return false;
}

static bool involves_commands(const struct shell_node *node)
{
    for (const struct shell_redirect *redirect = node->redirects; redirect; redirect = redirect->next)
        if (has_commands(redirect->target))
            return true;
    return has_commands(node->words);
}

static void leave_out_bodies(struct heredoc_copy *copy, const struct shell_redirect *redirect)
{
    for (; redirect; redirect = redirect->next) {
        if (!redirect->body_length || redirect->body < copy->rest)
            continue;
        buf_add(&copy->text, copy->rest, (size_t)(redirect->body - copy->rest));
        buf_format(&copy->text, "[%zu bytes of content]\n", redirect->body_length);
        copy->rest = redirect->body + redirect->body_length;
    }
}

static void walk(struct heredoc_copy *copy, const struct shell_node *node)
{
    if (node->kind == NODE_FUNCTION || involves_commands(node))
        return;
    if (node->kind == NODE_SIMPLE && node->words && names_have("cat tee", node->words->text))
        leave_out_bodies(copy, node->redirects);
    for (const struct shell_node *child = node->children; child; child = child->next)
        if (node->kind != NODE_PIPELINE || !child->next)
            walk(copy, child);
}

char *shell_without_contents(const char *script)
{
    if (!strstr(script, "<<"))
        return xstrdup(script);
    struct arena arena = {0};
    struct shell_script parsed = shell_parse(&arena, script, strlen(script), 0);
    struct heredoc_copy copy = {.rest = parsed.status == PARSE_OK ? parsed.text : script};
    if (parsed.status == PARSE_OK)
        walk(&copy, parsed.tree);
    buf_add_text(&copy.text, copy.rest);
    arena_free(&arena);
    return buf_take(&copy.text);
}
