/* Whole texts: a script, and the parts of it that bash reads again later. */
#include <string.h>

#include "shell/parser.h"

static struct parser parser_for(struct arena *arena, const char *text, unsigned depth)
{
    return (struct parser){.arena = arena, .at = text, .end = text + strlen(text), .depth = depth};
}

static struct shell_node *parse_all(struct parser *parser)
{
    struct shell_node *tree = parse_list(parser);
    if (*parser->at)
        parser_fail(parser, "a token is out of place");
    read_heredocs(parser);
    buf_free(&parser->text);
    return tree;
}

static struct parser parser_within(const struct parser *outer, const char *text)
{
    struct parser inner = parser_for(outer->arena, text, outer->depth);
    inner.extglob = outer->extglob;
    inner.looked_ahead = outer->looked_ahead;
    return inner;
}

static struct shell_word *leave(struct parser *outer, const struct parser *inner, const char *text,
                                struct shell_word *word)
{
    outer->looked_ahead = inner->looked_ahead;
    if (inner->status == PARSE_INVALID) {
        word->flags |= WORD_OPAQUE;
        word->inner = salvage_commands(outer->arena, text);
    } else if (inner->status != PARSE_OK) {
        parser_fail(outer, inner->problem);
        outer->status = inner->status;
    }
    return word;
}

struct shell_word *parse_backquoted(struct parser *outer, const char *text)
{
    struct parser inner = parser_within(outer, text);
    struct shell_word *word = arena_alloc(outer->arena, sizeof *word);
    word->text = "";
    word->inner = parse_all(&inner);
    return leave(outer, &inner, text, word);
}

struct shell_word *parse_heredoc_body(struct parser *outer, const char *text)
{
    struct parser inner = parser_within(outer, text);
    struct shell_word *word = parse_expanding_text(&inner);
    buf_free(&inner.text);
    return leave(outer, &inner, text, word);
}

/* A script that turns on extglob runs well, although `bash -n` rejects it. */
static void recover(struct arena *arena, const char *text, unsigned depth, struct shell_script *script)
{
    struct parser parser = parser_for(arena, text, depth);
    parser.extglob = true;
    script->tree = parse_all(&parser);
    if (parser.status != PARSE_OK)
        script->tree = salvage_commands(arena, text);
}

struct shell_script shell_parse(struct arena *arena, const char *text, size_t length, unsigned depth)
{
    if (length > SHELL_SIZE_MAX)
        return (struct shell_script){PARSE_TOO_LARGE, "it is too large", 0, salvage_commands(arena, "")};
    if (memchr(text, 0, length))
        return (struct shell_script){PARSE_HAS_NUL, "it holds a NUL byte", 0, salvage_commands(arena, "")};
    const char *copy = arena_text(arena, text, length);
    struct parser parser = parser_for(arena, copy, depth);
    struct shell_node *tree = parse_all(&parser);
    struct shell_script script = {parser.status, parser.problem, 1, tree, copy};
    if (parser.status == PARSE_INVALID) {
        for (const char *at = copy; at < parser.failed_at; at++)
            script.line += *at == '\n';
        recover(arena, copy, depth, &script);
    }
    return script;
}
