/* For text that does not parse: every operator ends a command, and quotes count for nothing. That finds too
 * many commands rather than too few, which suits its use: to apply the operator's deny rules. */
#include <string.h>

#include "shell/names.h"
#include "shell/parser.h"

#define SEPARATORS ";&|()`\n"
#define BLANKS " \t<>"

static struct shell_word *salvage_word(struct arena *arena, const char *at, size_t length)
{
    char *text = arena_alloc(arena, length + 1), *end = text;
    for (size_t i = 0; i < length; i++)
        if (!strchr("'\"\\", at[i]))
            *end++ = at[i];
    struct shell_word *word = arena_alloc(arena, sizeof *word);
    word->text = text;
    word->flags = (*at == '~' ? WORD_TILDE : 0) | (strchr(text, '*') ? WORD_GLOB : 0) |
                  (name_length(text) && text[name_length(text)] == '=' ? WORD_ASSIGNS : 0);
    return word;
}

static struct shell_word *salvage_words(struct arena *arena, const char **at)
{
    struct shell_word *first = NULL, **tail = &first;
    for (size_t length; *at += strspn(*at, BLANKS), (length = strcspn(*at, SEPARATORS BLANKS));
         *at += length) {
        struct shell_word *word = salvage_word(arena, *at, length);
        if (!first && ((word->flags & WORD_ASSIGNS) ||
                       names_have("if then else elif while until do { ! time", word->text)))
            continue;
        *tail = word;
        tail = &word->next;
    }
    return first;
}

struct shell_node *salvage_commands(struct arena *arena, const char *text)
{
    struct shell_node *list = arena_alloc(arena, sizeof *list), **tail = &list->children;
    list->kind = NODE_LIST;
    for (const char *at = text; *at; at += strspn(at, SEPARATORS)) {
        struct shell_word *words = salvage_words(arena, &at);
        if (!words)
            continue;
        *tail = arena_alloc(arena, sizeof **tail);
        **tail = (struct shell_node){.kind = NODE_SIMPLE, .words = words};
        tail = &(*tail)->next;
    }
    return list;
}
