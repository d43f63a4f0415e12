/* [[ ... ]], which has a grammar and tokens of its own. Only the operands are kept. */
#include <string.h>

#include "shell/names.h"
#include "shell/parser.h"

struct test_parser {
    struct parser *parser;
    struct shell_word **tail;
};

static void parse_expression(struct test_parser *condition);

static const struct shell_word *parse_operand(struct test_parser *condition, enum word_place place)
{
    if (at_keyword(condition->parser, "]]"))
        parser_fail(condition->parser, "a condition lacks an operand");
    struct shell_word *word = *condition->tail = parse_word(condition->parser, place);
    condition->tail = &word->next;
    return word;
}

static bool is_unary(const struct shell_word *word)
{
    return !word->flags && word->text[0] == '-' && word->text[1] && !word->text[2] &&
           strchr("abcdefghknoprstuvwxzGLNORS", word->text[1]);
}

static void parse_comparison(struct test_parser *condition)
{
    struct parser *parser = condition->parser;
    if (is_unary(parse_operand(condition, PLACE_ARGUMENT)) ||
        (!at_word(parser) && (take_operator(parser, "<") || take_operator(parser, ">")))) {
        parse_operand(condition, PLACE_ARGUMENT);
        return;
    }
    if (!at_word(parser) || at_keyword(parser, "]]"))
        return;
    const struct shell_word *symbol = parse_word(parser, PLACE_ARGUMENT);
    if (symbol->flags || !names_have("= == != =~ -eq -ne -lt -le -gt -ge -nt -ot -ef", symbol->text))
        parser_fail(parser, "a condition lacks an operator");
    parse_operand(condition, strcmp(symbol->text, "=~") == 0 ? PLACE_REGEX : PLACE_PATTERN);
}

static void parse_term(struct test_parser *condition)
{
    struct parser *parser = condition->parser;
    do
        skip_lines(parser);
    while (take_keyword(parser, "!"));
    if (take_operator(parser, "(")) {
        parse_expression(condition);
        if (!take_operator(parser, ")"))
            parser_fail(parser, "\")\" is missing in a condition");
    } else {
        parse_comparison(condition);
    }
    skip_lines(parser);
}

static void parse_expression(struct test_parser *condition)
{
    struct parser *parser = condition->parser;
    if (!parser_enter(parser))
        return;
    do
        parse_term(condition);
    while (take_operator(parser, "&&") || take_operator(parser, "||"));
    parser->depth--;
}

void parse_condition(struct parser *parser, struct shell_node *node)
{
    struct test_parser condition = {parser, &node->words};
    parse_expression(&condition);
    if (!take_keyword(parser, "]]"))
        parser_fail(parser, "\"]]\" is missing");
}
