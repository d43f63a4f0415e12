/* Redirections and here-documents. */
#include <string.h>

#include "shell/parser.h"

#define DIGITS "0123456789"

/* Longer operators stand before their prefixes. */
static const struct {
    char symbol[4];
    enum redirect_kind kind;
    bool heredoc;
} operators[] = {
    {"<<<", REDIRECT_TEXT},     {"<<-", REDIRECT_TEXT, true}, {"<<", REDIRECT_TEXT, true},
    {"<&", REDIRECT_DUPLICATE}, {"<>", REDIRECT_WRITE},       {"<", REDIRECT_READ},
    {">&", REDIRECT_DUPLICATE}, {">>", REDIRECT_WRITE},       {">|", REDIRECT_WRITE},
    {">", REDIRECT_WRITE},      {"&>>", REDIRECT_WRITE},      {"&>", REDIRECT_WRITE},
};

/* Where the operator is, after any "2" or "{name}", or NULL if no redirection starts here. */
static const char *find_operator(const char *at)
{
    if (at[0] == '&')
        return at[1] == '>' ? at : NULL;
    size_t name = *at == '{' ? name_length(at + 1) : 0;
    if (name && at[name + 1] == '}')
        at += name + 2;
    else
        while (*at >= '0' && *at <= '9')
            at++;
    return (*at == '<' || *at == '>') && at[1] != '(' ? at : NULL;
}

static bool is_descriptor(const struct shell_word *word)
{
    const char *rest = word->text + strspn(word->text, DIGITS);
    return word->text[0] && (!*rest || strcmp(rest, "-") == 0);
}

static void await_body(struct parser *parser, struct shell_redirect *redirect, bool strip_tabs)
{
    struct heredoc *heredoc = arena_alloc(parser->arena, sizeof *heredoc);
    *heredoc = (struct heredoc){redirect, strip_tabs, NULL};
    *(parser->pending ? &parser->newest->next : &parser->pending) = heredoc;
    parser->newest = heredoc;
}

struct shell_redirect *parse_redirect(struct parser *parser)
{
    skip_blanks(parser);
    const char *symbol = find_operator(parser->at);
    if (!symbol)
        return NULL;
    parser->at = symbol;
    size_t i = 0;
    while (!take_operator(parser, operators[i].symbol) && i + 1 < COUNT(operators))
        i++;
    struct shell_redirect *redirect = arena_alloc(parser->arena, sizeof *redirect);
    redirect->kind = operators[i].kind;
    skip_blanks(parser);
    if (redirect->kind != REDIRECT_DUPLICATE && find_operator(parser->at))
        parser_fail(parser, "a redirection has no target");
    redirect->target = parse_word(parser, PLACE_ARGUMENT);
    if (redirect->kind == REDIRECT_DUPLICATE && *symbol == '>' && !is_descriptor(redirect->target))
        redirect->kind = REDIRECT_WRITE;
    if (operators[i].heredoc)
        await_body(parser, redirect, operators[i].symbol[2] == '-');
    return redirect;
}

/* Appends a line without its newline. With `joins`, a backslash continues it. */
static void read_line(struct parser *parser, bool joins, struct buf *into)
{
    while (*parser->at && *parser->at != '\n') {
        size_t length = joins && parser->at[0] == '\\' && parser->at[1] ? 2 : 1;
        if (parser->at[length - 1] != '\n')
            buf_add(into, parser->at, length);
        parser->at += length;
    }
    parser->at += *parser->at == '\n';
}

/* As in bash, the end of the script also ends the body. */
static void read_body(struct parser *parser, const struct heredoc *heredoc, struct buf *body)
{
    const struct shell_word *delimiter = heredoc->redirect->target;
    size_t length = strlen(delimiter->text);
    heredoc->redirect->body = parser->at;
    while (*parser->at) {
        if (heredoc->strip_tabs)
            parser->at += strspn(parser->at, "\t");
        if (parser->in_substitution && strncmp(parser->at, delimiter->text, length) == 0 &&
            parser->at[length] == ')') {
            parser->at += length;
            return;
        }
        size_t start = body->length;
        read_line(parser, !(delimiter->flags & WORD_QUOTED), body);
        if (strcmp(buf_text(body) + start, delimiter->text) == 0) {
            buf_truncate(body, start);
            return;
        }
        buf_add_char(body, '\n');
        heredoc->redirect->body_length = (size_t)(parser->at - heredoc->redirect->body);
    }
}

void read_heredocs(struct parser *parser)
{
    for (; parser->pending; parser->pending = parser->pending->next) {
        struct shell_redirect *redirect = parser->pending->redirect;
        AUTO_BUF struct buf body = {0};
        read_body(parser, parser->pending, &body);
        if (redirect->target->flags & WORD_QUOTED)
            *redirect->target = (struct shell_word){
                .text = arena_text(parser->arena, buf_text(&body), body.length), .flags = WORD_QUOTED};
        else
            redirect->target = parse_heredoc_body(parser, buf_text(&body));
    }
}
