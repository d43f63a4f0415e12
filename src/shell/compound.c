/* Groups, subshells, conditionals and loops. Each parser here starts after its opening keyword. */
#include "shell/parser.h"

static void expect(struct parser *parser, const char *keyword, const char *problem)
{
    if (!take_keyword(parser, keyword))
        parser_fail(parser, problem);
}

static struct shell_node *parse_body(struct parser *parser)
{
    struct shell_node *list = parse_list(parser);
    if (!list->children)
        parser_fail(parser, "a command is missing");
    return list;
}

static void parse_group(struct parser *parser, struct shell_node *node)
{
    node->children = parse_body(parser);
    expect(parser, "}", "\"}\" is missing");
}

static void parse_if(struct parser *parser, struct shell_node *node)
{
    struct shell_node **tail = &node->children;
    do {
        struct shell_node *condition = *tail = parse_body(parser);
        expect(parser, "then", "\"then\" is missing");
        condition->next = parse_body(parser);
        tail = &condition->next->next;
    } while (take_keyword(parser, "elif"));
    if (take_keyword(parser, "else"))
        *tail = parse_body(parser);
    expect(parser, "fi", "\"fi\" is missing");
}

static struct shell_node *parse_do(struct parser *parser)
{
    expect(parser, "do", "\"do\" is missing");
    struct shell_node *body = parse_body(parser);
    expect(parser, "done", "\"done\" is missing");
    return body;
}

static void parse_while(struct parser *parser, struct shell_node *node)
{
    node->children = parse_body(parser);
    node->children->next = parse_do(parser);
}

static void parse_for_values(struct parser *parser, struct shell_node *node)
{
    struct shell_word *last = node->words = parse_word(parser, PLACE_ARGUMENT);
    if (at_keyword(parser, "{"))
        parser_fail(parser, "\"do\" is missing");
    if (take_operator(parser, ";"))
        return;
    skip_lines(parser);
    if (!take_keyword(parser, "in"))
        return;
    for (; at_word(parser); last = last->next)
        last->next = parse_word(parser, PLACE_ARGUMENT);
    take_operator(parser, ";");
}

static void parse_for(struct parser *parser, struct shell_node *node)
{
    if (take_operator(parser, "((")) {
        node->kind = NODE_ARITHMETIC;
        node->words = parse_arithmetic(parser);
        size_t parts = 1;
        for (const char *at = node->words->text; *at; at++)
            parts += *at == ';';
        if (parts < 3 || (parts > 3 && !node->words->expansions))
            parser_fail(parser, "\"for ((\" needs three expressions");
        take_operator(parser, ";");
    } else {
        parse_for_values(parser, node);
    }
    skip_lines(parser);
    if (take_keyword(parser, "{"))
        parse_group(parser, node);
    else
        node->children = parse_do(parser);
}

static void parse_case(struct parser *parser, struct shell_node *node)
{
    struct shell_word *last = node->words = parse_word(parser, PLACE_ARGUMENT);
    skip_lines(parser);
    expect(parser, "in", "\"in\" is missing");
    for (struct shell_node **tail = &node->children;; tail = &(*tail)->next) {
        skip_lines(parser);
        if (at_keyword(parser, "esac"))
            break;
        take_operator(parser, "(");
        do
            last = last->next = parse_word(parser, PLACE_ARGUMENT);
        while (take_operator(parser, "|"));
        if (!take_operator(parser, ")"))
            parser_fail(parser, "\")\" is missing after a pattern");
        *tail = parse_list(parser);
        if (!take_operator(parser, ";;&") && !take_operator(parser, ";;") && !take_operator(parser, ";&"))
            break;
    }
    expect(parser, "esac", "\"esac\" is missing");
}

static struct shell_node *parse_parenthesized(struct parser *parser)
{
    if (*parser->at == '(' && is_arithmetic(parser, parser->at + 1)) {
        struct shell_node *node = node_new(parser, NODE_ARITHMETIC);
        parser->at++;
        node->words = parse_arithmetic(parser);
        return node;
    }
    struct shell_node *node = node_new(parser, NODE_SUBSHELL);
    node->children = parse_body(parser);
    if (!take_operator(parser, ")"))
        parser_fail(parser, "\")\" is missing");
    return node;
}

static const struct {
    char keyword[8];
    enum node_kind kind;
    void (*parse)(struct parser *parser, struct shell_node *node);
} compounds[] = {
    {"{", NODE_LIST, parse_group},      {"if", NODE_IF, parse_if},
    {"while", NODE_WHILE, parse_while}, {"until", NODE_WHILE, parse_while},
    {"for", NODE_FOR, parse_for},       {"select", NODE_FOR, parse_for},
    {"case", NODE_CASE, parse_case},    {"[[", NODE_CONDITION, parse_condition},
};

struct shell_node *parse_compound(struct parser *parser)
{
    struct shell_node *node = take_operator(parser, "(") ? parse_parenthesized(parser) : NULL;
    for (size_t i = 0; !node && i < COUNT(compounds); i++) {
        if (*parser->at == compounds[i].keyword[0] && take_keyword(parser, compounds[i].keyword)) {
            node = node_new(parser, compounds[i].kind);
            compounds[i].parse(parser, node);
        }
    }
    if (!node)
        return NULL;
    for (struct shell_redirect **tail = &node->redirects; (*tail = parse_redirect(parser));)
        tail = &(*tail)->next;
    if (node->redirects && at_word(parser))
        parser_fail(parser, "a word follows a compound command");
    return node;
}
