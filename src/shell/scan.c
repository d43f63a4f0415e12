/* Blanks, operators and keywords. */
#include <string.h>

#include "shell/parser.h"

#define LOOK_AHEAD_MAX (SHELL_SIZE_MAX * 16)

static void fail_with(struct parser *parser, enum parse_status status, const char *problem)
{
    if (parser->status == PARSE_OK) {
        parser->status = status;
        parser->problem = problem;
        parser->failed_at = parser->at;
    }
    parser->at = parser->end;
}

void parser_fail(struct parser *parser, const char *problem)
{
    fail_with(parser, PARSE_INVALID, problem);
}

bool parser_enter(struct parser *parser)
{
    if (parser->depth >= SHELL_DEPTH_MAX) {
        fail_with(parser, PARSE_TOO_DEEP, "it is nested too deeply");
        return false;
    }
    parser->depth++;
    return true;
}

struct shell_node *node_new(struct parser *parser, enum node_kind kind)
{
    struct shell_node *node = arena_alloc(parser->arena, sizeof *node);
    node->kind = kind;
    return node;
}

bool ends_word(char byte)
{
    static const bool ends[256] = {
        [0] = true,   [' '] = true, ['\t'] = true, ['\n'] = true, [';'] = true, ['&'] = true,
        ['|'] = true, ['('] = true, [')'] = true,  ['<'] = true,  ['>'] = true};
    return ends[(unsigned char)byte];
}

size_t name_length(const char *text)
{
    for (size_t length = 0;; length++) {
        char byte = text[length];
        bool letter = (byte >= 'a' && byte <= 'z') || (byte >= 'A' && byte <= 'Z') || byte == '_';
        if (!letter && !(length && byte >= '0' && byte <= '9'))
            return length;
    }
}

void skip_blanks(struct parser *parser)
{
    for (;;) {
        if (*parser->at == ' ' || *parser->at == '\t')
            parser->at++;
        else if (*parser->at == '\\' && parser->at[1] == '\n')
            parser->at += 2;
        else if (*parser->at == '#')
            parser->at = strchrnul(parser->at, '\n');
        else
            return;
    }
}

void skip_lines(struct parser *parser)
{
    for (skip_blanks(parser); *parser->at == '\n'; skip_blanks(parser)) {
        parser->at++;
        read_heredocs(parser);
    }
}

/* Where `token` ends if it stands at `at`, or NULL. A continuation may split any token. */
static const char *after_token(const char *at, const char *token)
{
    for (; *token; token++) {
        if (*at++ != *token)
            return NULL;
        while (at[0] == '\\' && at[1] == '\n')
            at += 2;
    }
    return at;
}

bool take_operator(struct parser *parser, const char *symbol)
{
    skip_blanks(parser);
    const char *after = after_token(parser->at, symbol);
    if (after)
        parser->at = after;
    return after;
}

static bool starts_word(const char *at)
{
    return !ends_word(*at) || ((*at == '<' || *at == '>') && at[1] == '(');
}

bool at_keyword(struct parser *parser, const char *keyword)
{
    skip_blanks(parser);
    const char *after = after_token(parser->at, keyword);
    return after && !starts_word(after);
}

bool take_keyword(struct parser *parser, const char *keyword)
{
    return at_keyword(parser, keyword) && take_operator(parser, keyword);
}

bool at_word(struct parser *parser)
{
    skip_blanks(parser);
    return starts_word(parser->at);
}

bool is_arithmetic(struct parser *parser, const char *inside)
{
    const char *at = inside;
    char quote = 0;
    for (size_t open = 1; *at && open; at++) {
        if (*at == '\\' && at[1] && quote != '\'')
            at++;
        else if (quote)
            quote = *at == quote ? 0 : quote;
        else if (*at == '\'' || *at == '"' || *at == '`')
            quote = *at;
        else
            open += (size_t)(*at == '(') - (size_t)(*at == ')');
    }
    /* This is the parser's only look-ahead, so bounding it keeps the whole parse linear. */
    parser->looked_ahead += (size_t)(at - inside);
    if (parser->looked_ahead > LOOK_AHEAD_MAX)
        fail_with(parser, PARSE_TOO_DEEP, "it is nested too deeply");
    return parser->status == PARSE_OK && *at == ')';
}
