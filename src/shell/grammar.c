/* Lists, pipelines, simple commands and functions. */
#include <string.h>

#include "shell/names.h"
#include "shell/parser.h"

static bool at_closing_keyword(struct parser *parser)
{
    static const char closing[][5] = {"then", "else", "elif", "fi", "do", "done", "esac", "}"};
    skip_blanks(parser);
    for (size_t i = 0; i < COUNT(closing); i++)
        if (*parser->at == closing[i][0] && at_keyword(parser, closing[i]))
            return true;
    return false;
}

/* The cursor is just after the name. */
static struct shell_node *parse_function(struct parser *parser, struct shell_word *name)
{
    struct shell_node *node = node_new(parser, NODE_FUNCTION);
    node->words = name;
    /* After `function name`, a parenthesis may open the body instead. */
    const char *before = parser->at;
    if (take_operator(parser, "(") && !take_operator(parser, ")"))
        parser->at = before;
    skip_lines(parser);
    node->children = parse_compound(parser);
    if (!node->children)
        parser_fail(parser, "a function has no body");
    return node;
}

static bool at_empty_parentheses(struct parser *parser)
{
    const char *before = parser->at;
    bool found = take_operator(parser, "(") && take_operator(parser, ")");
    parser->at = before;
    return found;
}

static struct shell_node *parse_simple(struct parser *parser)
{
    struct shell_node *node = node_new(parser, NODE_SIMPLE);
    struct shell_word **assignments = &node->assignments, **words = &node->words;
    struct shell_redirect **redirects = &node->redirects;
    enum word_place place = PLACE_ASSIGNMENT;
    bool named = false;
    for (;;) {
        struct shell_redirect *redirect = parse_redirect(parser);
        if (redirect) {
            *redirects = redirect;
            redirects = &redirect->next;
            continue;
        }
        if (!at_word(parser))
            break;
        struct shell_word *word = parse_word(parser, place);
        if (!named && (word->flags & WORD_ASSIGNS)) {
            *assignments = word;
            assignments = &word->next;
            continue;
        }
        if (!named && !node->assignments && !node->redirects && at_empty_parentheses(parser))
            return parse_function(parser, word);
        if (!named)
            place = names_have("declare typeset local export readonly alias eval let", word->text)
                        ? PLACE_DECLARATION
                        : PLACE_ARGUMENT;
        named = true;
        *words = word;
        words = &word->next;
    }
    if (!named && !node->assignments && !node->redirects)
        parser_fail(parser, "a command is missing");
    return node;
}

/* coproc [NAME] compound, or coproc simple. */
static struct shell_node *parse_coprocess(struct parser *parser)
{
    struct shell_node *node = node_new(parser, NODE_SUBSHELL);
    if ((node->children = parse_compound(parser)))
        return node;
    const char *before = parser->at;
    parser->at += name_length(parser->at);
    if (ends_word(*parser->at) && (node->children = parse_compound(parser)))
        return node;
    parser->at = before;
    node->children = parse_simple(parser);
    return node;
}

static struct shell_node *parse_command(struct parser *parser)
{
    struct shell_node *node = parse_compound(parser);
    if (node)
        return node;
    if (take_keyword(parser, "function"))
        return parse_function(parser, parse_word(parser, PLACE_ARGUMENT));
    if (take_keyword(parser, "coproc"))
        return parse_coprocess(parser);
    if (at_closing_keyword(parser) || at_keyword(parser, "in") || at_keyword(parser, "]]") ||
        at_keyword(parser, "!"))
        parser_fail(parser, "a keyword is out of place");
    return parse_simple(parser);
}

/* A single child is returned as it is, without a node around it. */
static struct shell_node *join(struct parser *parser, enum node_kind kind, struct shell_node *children)
{
    if (!children->next)
        return children;
    struct shell_node *node = node_new(parser, kind);
    node->children = children;
    return node;
}

static bool take_pipeline_prefix(struct parser *parser)
{
    if (!take_keyword(parser, "time"))
        return take_keyword(parser, "!");
    take_keyword(parser, "-p");
    take_keyword(parser, "--");
    return true;
}

static bool take_pipe(struct parser *parser)
{
    skip_blanks(parser);
    return strncmp(parser->at, "||", 2) != 0 && (take_operator(parser, "|&") || take_operator(parser, "|"));
}

static struct shell_node *parse_pipeline(struct parser *parser)
{
    bool prefixed = false;
    while (take_pipeline_prefix(parser))
        prefixed = true;
    if (prefixed && strchr(";\n", *parser->at))
        return node_new(parser, NODE_LIST);
    struct shell_node *first = parse_command(parser);
    for (struct shell_node *last = first; take_pipe(parser); last = last->next) {
        skip_lines(parser);
        last->next = parse_command(parser);
    }
    return join(parser, NODE_PIPELINE, first);
}

static struct shell_node *parse_and_or(struct parser *parser)
{
    struct shell_node *first = parse_pipeline(parser), *last = first;
    for (; take_operator(parser, "&&") || take_operator(parser, "||"); last = last->next) {
        skip_lines(parser);
        last->next = parse_pipeline(parser);
    }
    return join(parser, NODE_AND_OR, first);
}

static bool at_branch_end(const struct parser *parser)
{
    return parser->at[0] == ';' && (parser->at[1] == ';' || parser->at[1] == '&');
}

struct shell_node *parse_list(struct parser *parser)
{
    struct shell_node *list = node_new(parser, NODE_LIST);
    if (!parser_enter(parser))
        return list;
    for (struct shell_node **tail = &list->children;; tail = &(*tail)->next) {
        skip_lines(parser);
        if (!*parser->at || *parser->at == ')' || at_branch_end(parser) || at_closing_keyword(parser))
            break;
        *tail = parse_and_or(parser);
        if (take_operator(parser, "&")) {
            struct shell_node *background = node_new(parser, NODE_SUBSHELL);
            background->children = *tail;
            *tail = background;
        } else if (at_branch_end(parser) || (!take_operator(parser, ";") && *parser->at != '\n')) {
            break;
        }
    }
    parser->depth--;
    return list;
}
