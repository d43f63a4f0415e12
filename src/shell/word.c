/* Words: quotes, expansions and substitutions.
 *
 * A word's text is built on top of parser->text, and words inside it are built above that and popped again.
 * An expansion is read for its end and its substitutions, and then copied as it was written. */
#include <string.h>

#include "shell/parser.h"

struct builder {
    struct parser *parser;
    struct shell_word *word;
    struct shell_node **inner; /* where the next substitution goes */
    size_t start;              /* of the word in parser->text */
};

static void read_dollar(struct builder *builder, bool quoted);
static void read_double_quoted(struct builder *builder);

static struct builder begin(struct parser *parser)
{
    struct shell_word *word = arena_alloc(parser->arena, sizeof *word);
    return (struct builder){parser, word, &word->inner, parser->text.length};
}

static struct shell_word *finish(struct builder *builder)
{
    struct buf *text = &builder->parser->text;
    builder->word->text =
        arena_text(builder->parser->arena, buf_text(text) + builder->start, text->length - builder->start);
    buf_truncate(text, builder->start);
    return builder->word;
}

static void copy(struct parser *parser, size_t length)
{
    buf_add(&parser->text, parser->at, length);
    parser->at += length;
}

static void add_inner(struct builder *builder, struct shell_node *nodes)
{
    for (*builder->inner = nodes; *builder->inner;)
        builder->inner = &(*builder->inner)->next;
}

static void absorb(struct builder *builder, const struct shell_word *part)
{
    builder->word->flags |= part->flags & WORD_OPAQUE;
    add_inner(builder, part->inner);
}

/* Records the expansion between `from` and the cursor. */
static void add_expansion(struct builder *builder, const char *from, bool splits)
{
    struct parser *parser = builder->parser;
    size_t length = (size_t)(parser->at - from);
    if (parser->status != PARSE_OK)
        return;
    if (parser->text.length == builder->start)
        builder->word->head = length;
    buf_add(&parser->text, from, length);
    builder->word->expansions++;
    builder->word->flags |= splits ? WORD_SPLITS : 0;
}

/* `escapable` lists what a backslash quotes here; NULL for everything. */
static void read_backslash(struct parser *parser, const char *escapable)
{
    char next = parser->at[1];
    if (next == '\n') {
        parser->at += 2;
        return;
    }
    if (next && (!escapable || strchr(escapable, next)))
        parser->at++;
    copy(parser, 1);
}

static void read_single_quoted(struct parser *parser)
{
    const char *close = strchr(parser->at + 1, '\'');
    if (!close) {
        parser_fail(parser, "a quote is not closed");
        return;
    }
    buf_add(&parser->text, parser->at + 1, (size_t)(close - parser->at - 1));
    parser->at = close + 1;
}

static void read_backquoted(struct builder *builder, bool quoted)
{
    struct parser *parser = builder->parser;
    const char *from = parser->at++;
    AUTO_BUF struct buf script = {0};
    while (*parser->at && *parser->at != '`') {
        if (*parser->at == '\\' && parser->at[1] && strchr(quoted ? "$`\\\"" : "$`\\", parser->at[1]))
            parser->at++;
        buf_add_char(&script, *parser->at++);
    }
    if (!*parser->at) {
        parser_fail(parser, "a backquote is not closed");
        return;
    }
    parser->at++;
    absorb(builder, parse_backquoted(parser, buf_text(&script)));
    add_expansion(builder, from, !quoted);
}

/* From after "$(", "<(" or ">(" to after ")". Here-documents from before it are not read inside it. */
static void read_commands(struct builder *builder)
{
    struct parser *parser = builder->parser;
    struct heredoc *pending = parser->pending, *newest = parser->newest;
    bool nested = parser->in_substitution;
    parser->pending = NULL;
    parser->in_substitution = true;
    add_inner(builder, parse_list(parser));
    if (!take_operator(parser, ")"))
        parser_fail(parser, "a substitution is not closed");
    parser->in_substitution = nested;
    if (pending) {
        newest->next = parser->pending;
        parser->newest = parser->pending ? parser->newest : newest;
        parser->pending = pending;
    }
}

/* Reads one quoted part, escape or expansion. False if none starts here. */
static bool read_special(struct builder *builder)
{
    struct parser *parser = builder->parser;
    switch (*parser->at) {
    case '\\':
        builder->word->flags |= parser->at[1] == '\n' ? 0 : WORD_QUOTED;
        read_backslash(parser, NULL);
        return true;
    case '\'':
        builder->word->flags |= WORD_QUOTED;
        read_single_quoted(parser);
        return true;
    case '"':
        read_double_quoted(builder);
        return true;
    case '`':
        read_backquoted(builder, false);
        return true;
    case '$':
        read_dollar(builder, false);
        return true;
    default:
        return false;
    }
}

static bool read_process_substitution(struct builder *builder)
{
    struct parser *parser = builder->parser;
    if ((*parser->at != '<' && *parser->at != '>') || parser->at[1] != '(')
        return false;
    parser->at += 2;
    read_commands(builder);
    buf_add_text(&parser->text, "/dev/fd/63");
    return true;
}

/* From after an opening bracket to after the one that closes it. `open` is 0 for brackets that do not nest.
 * Gives the inside, with the substitutions in it. */
static struct shell_word *read_bracketed(struct parser *parser, char open, char close, bool arithmetic)
{
    struct builder inside = begin(parser);
    if (!parser_enter(parser))
        return finish(&inside);
    for (size_t level = 1; *parser->at;) {
        const char *from = parser->at;
        if (read_special(&inside) || (!arithmetic && read_process_substitution(&inside))) {
            /* In arithmetic and in "${x:-...}", single quotes pair up but do not stop a substitution. */
            size_t length = (size_t)(parser->at - from);
            if (*from == '\'' && (memmem(from, length, "$(", 2) || memchr(from, '`', length)))
                inside.word->flags |= WORD_OPAQUE;
            continue;
        }
        if (*from == close && --level == 0)
            break;
        level += *from == open;
        copy(parser, 1);
    }
    if (*parser->at)
        parser->at++;
    else
        parser_fail(parser, "a bracket is not closed");
    parser->depth--;
    return finish(&inside);
}

struct shell_word *parse_arithmetic(struct parser *parser)
{
    struct shell_word *word = read_bracketed(parser, '(', ')', true);
    if (*parser->at == ')')
        parser->at++;
    else
        parser_fail(parser, "\"))\" is missing");
    return word;
}

/* From after "${". Returns whether it gives several words even in quotes. */
static bool read_parameter(struct builder *builder)
{
    const struct shell_word *inside = read_bracketed(builder->parser, 0, '}', false);
    absorb(builder, inside);
    /* ${x@P} expands a value as a prompt, and newer shells run ${ command; }. */
    if (strstr(inside->text, "@P") || strchr(" \t\n|", inside->text[0]))
        builder->word->flags |= WORD_OPAQUE;
    return strchr(inside->text, '@');
}

static void read_dollar(struct builder *builder, bool quoted)
{
    struct parser *parser = builder->parser;
    const char *from = parser->at++;
    while (parser->at[0] == '\\' && parser->at[1] == '\n')
        parser->at += 2;
    const char *next = parser->at;
    bool splits = !quoted;
    if (next[0] == '(' && next[1] == '(' && is_arithmetic(parser, next + 2)) {
        parser->at += 2;
        absorb(builder, parse_arithmetic(parser));
        splits = false;
    } else if (parser->status != PARSE_OK) {
        return;
    } else if (*next == '(') {
        parser->at++;
        read_commands(builder);
    } else if (*next == '{') {
        parser->at++;
        splits |= read_parameter(builder);
    } else if (*next == '[') {
        parser->at++;
        absorb(builder, read_bracketed(parser, '[', ']', true));
    } else if (name_length(next)) {
        parser->at += name_length(next);
    } else if (*next && strchr("0123456789@*#?-$!", *next)) {
        parser->at++;
        splits |= *next == '@';
    } else if (*next == '\'' && !quoted) {
        parser->at++;
        builder->word->flags |= WORD_QUOTED;
        read_ansi_quoted(parser);
        return;
    } else {
        if (*next != '"' || quoted)
            buf_add_char(&parser->text, '$');
        return;
    }
    add_expansion(builder, from, splits);
}

/* Text in which only expansions and backslashes count, up to `close` or the end. */
static void read_expanding(struct builder *builder, char close)
{
    struct parser *parser = builder->parser;
    while (*parser->at && *parser->at != close) {
        if (*parser->at == '\\')
            read_backslash(parser, close ? "$`\\\"" : "$`\\");
        else if (*parser->at == '$')
            read_dollar(builder, true);
        else if (*parser->at == '`')
            read_backquoted(builder, close);
        else
            copy(parser, 1 + strcspn(parser->at + 1, "\\$`\""));
    }
}

static void read_double_quoted(struct builder *builder)
{
    struct parser *parser = builder->parser;
    builder->word->flags |= WORD_QUOTED;
    parser->at++;
    read_expanding(builder, '"');
    if (*parser->at)
        parser->at++;
    else
        parser_fail(parser, "a quote is not closed");
}

struct shell_word *parse_expanding_text(struct parser *parser)
{
    struct builder builder = begin(parser);
    read_expanding(&builder, 0);
    return finish(&builder);
}

/* A bracketed part that may hold blanks: a subscript, or a group in a pattern. */
static void read_group(struct builder *builder, char open, char close)
{
    struct parser *parser = builder->parser;
    parser->at++;
    const struct shell_word *inside = read_bracketed(parser, open, close, false);
    absorb(builder, inside);
    builder->word->flags |= WORD_GLOB;
    builder->word->expansions += inside->expansions;
    buf_format(&parser->text, "%c%s%c", open, inside->text, close);
}

static void read_array(struct builder *builder)
{
    struct parser *parser = builder->parser;
    const char *from = parser->at++;
    if (!parser_enter(parser))
        return;
    for (skip_lines(parser); at_word(parser); skip_lines(parser))
        absorb(builder, parse_word(parser, PLACE_ARGUMENT));
    if (!take_operator(parser, ")"))
        parser_fail(parser, "an array is not closed");
    parser->depth--;
    add_expansion(builder, from, false);
}

/* Reads as much of NAME[...]+=(...) as there is. */
static void read_assignment(struct builder *builder, enum word_place place)
{
    struct parser *parser = builder->parser;
    size_t length = name_length(parser->at);
    if (!length)
        return;
    copy(parser, length);
    if (*parser->at == '[' && place == PLACE_ASSIGNMENT)
        read_group(builder, '[', ']');
    size_t plus = *parser->at == '+';
    if (parser->at[plus] != '=')
        return;
    copy(parser, plus + 1);
    builder->word->flags |= WORD_ASSIGNS;
    if (*parser->at == '(' && (place == PLACE_ASSIGNMENT || place == PLACE_DECLARATION))
        read_array(builder);
}

/* The unquoted brackets seen so far in a word. */
struct openings {
    bool square, brace, alternatives;
};

static unsigned pattern_flags(const char *at, struct openings *seen)
{
    seen->square |= *at == '[';
    seen->brace |= *at == '{';
    seen->alternatives |= seen->brace && (*at == ',' || (*at == '.' && at[1] == '.'));
    if (*at == '*' || *at == '?' || (*at == ']' && seen->square))
        return WORD_GLOB;
    return *at == '}' && seen->alternatives ? WORD_BRACES : 0;
}

struct shell_word *parse_word(struct parser *parser, enum word_place place)
{
    if (!at_word(parser) && !(place == PLACE_REGEX && (*parser->at == '(' || *parser->at == '|')))
        parser_fail(parser, "a word is missing");
    struct builder builder = begin(parser);
    struct openings seen = {0};
    bool extglob = parser->extglob || place == PLACE_PATTERN;
    builder.word->flags = *parser->at == '~' ? WORD_TILDE : 0;
    read_assignment(&builder, place);
    for (;;) {
        const char *at = parser->at;
        if (read_special(&builder) || read_process_substitution(&builder))
            continue;
        if (place == PLACE_REGEX && *at == '(') {
            read_group(&builder, '(', ')');
            continue;
        }
        if (ends_word(*at) && !(place == PLACE_REGEX && *at == '|'))
            return finish(&builder);
        builder.word->flags |= pattern_flags(at, &seen);
        copy(parser, 1 + name_length(at + 1));
        if (extglob && at[1] == '(' && strchr("?*+@!", *at))
            read_group(&builder, '(', ')');
    }
}
