/* What the parts of the parser share.
 *
 * Theory of operation. Bash's tokens depend on where they stand, so there is no separate lexer: recursive
 * descent reads straight from a NUL-terminated copy of the script. The first failure is kept and moves the
 * cursor to the end, where every loop stops. Functions therefore return usable objects even after a failure,
 * and their callers need no checks. Every cycle of calls passes through parser_enter, which bounds the stack.
 */
#pragma once

#include "base/buf.h"
#include "shell/syntax.h"

struct heredoc {
    struct shell_redirect *redirect; /* its target is the delimiter until the body is read */
    bool strip_tabs;
    struct heredoc *next;
};

struct parser {
    struct arena *arena;
    const char *at, *end;
    unsigned depth;
    bool extglob, in_substitution;
    size_t looked_ahead;              /* bytes that were read twice */
    struct heredoc *pending, *newest; /* those whose body starts after the next newline */
    struct buf text;                  /* a stack of the words being built */
    enum parse_status status;
    const char *problem, *failed_at;
};

/* scan.c */
void parser_fail(struct parser *parser, const char *problem);
/* Counts one level; false, with the parser failed, past the limit. The caller lowers `depth` if true. */
bool parser_enter(struct parser *parser);
struct shell_node *node_new(struct parser *parser, enum node_kind kind) __attribute__((returns_nonnull));
bool ends_word(char byte);
size_t name_length(const char *text);
/* Skips blanks, continuations and a comment. */
void skip_blanks(struct parser *parser);
/* The same, and newlines with the here-documents that follow them. */
void skip_lines(struct parser *parser);
/* These three skip blanks first. */
bool take_operator(struct parser *parser, const char *symbol);
bool at_keyword(struct parser *parser, const char *keyword);
bool take_keyword(struct parser *parser, const char *keyword);
bool at_word(struct parser *parser);
/* Whether the "((" before `inside` closes with "))", and so is arithmetic rather than two subshells. */
bool is_arithmetic(struct parser *parser, const char *inside);

/* word.c */
enum word_place {
    PLACE_ARGUMENT,
    PLACE_ASSIGNMENT,  /* before a command's name: a[i j]=x and a=(...) are one word */
    PLACE_DECLARATION, /* after declare and its like: a=(...) is one word */
    PLACE_PATTERN,     /* after == in [[ ]] */
    PLACE_REGEX,       /* after =~ in [[ ]] */
};
/* Fails if there is no word. */
struct shell_word *parse_word(struct parser *parser, enum word_place place) __attribute__((returns_nonnull));
/* From after "((" to after "))". */
struct shell_word *parse_arithmetic(struct parser *parser);
/* All the rest of the input, as the body of a here-document. */
struct shell_word *parse_expanding_text(struct parser *parser);

/* escape.c: from after $' to after the closing quote. */
void read_ansi_quoted(struct parser *parser);

/* redirect.c */
/* NULL if none stands here. */
struct shell_redirect *parse_redirect(struct parser *parser);
void read_heredocs(struct parser *parser);

/* grammar.c */
/* Up to the first token that cannot start a command. May be empty. */
struct shell_node *parse_list(struct parser *parser);

/* compound.c: NULL if none starts here. */
struct shell_node *parse_compound(struct parser *parser);

/* condition.c: from after "[[" to after "]]". */
void parse_condition(struct parser *parser, struct shell_node *node);

/* salvage.c: the commands that text may hold, found without regard to quotes or grammar. */
struct shell_node *salvage_commands(struct arena *arena, const char *text);

/* parse.c. Bash reads backquotes and here-documents only when it expands them, so a syntax error there is
 * none of the script's: these give an opaque word instead. `text` must outlive the call. */
struct shell_word *parse_backquoted(struct parser *outer, const char *text);
struct shell_word *parse_heredoc_body(struct parser *outer, const char *text);
