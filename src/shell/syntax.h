/* A parser for bash's language, as `bash -n` reads it with default options. Nothing is expanded or run. */
#pragma once

#include <stdbool.h>

#include "shell/arena.h"

/* A script reaches bash as one argument, and the kernel allows 128 KiB for that with its final NUL. */
#define SHELL_SIZE_MAX ((size_t)(128 * KIB - 1))
/* Compound commands, substitutions, wrappers and scripts within scripts, counted together. */
#define SHELL_DEPTH_MAX 100

enum word_flag {
    WORD_QUOTED = 1 << 0,  /* some part of it is quoted or escaped */
    WORD_SPLITS = 1 << 1,  /* an expansion in it may give any number of words */
    WORD_GLOB = 1 << 2,    /* it has an unquoted *, ? or [...] */
    WORD_BRACES = 1 << 3,  /* it has {a,b} or {1..3} */
    WORD_TILDE = 1 << 4,   /* it starts with an unquoted ~ */
    WORD_ASSIGNS = 1 << 5, /* it has the form NAME=VALUE, NAME+=VALUE or NAME[...]=VALUE */
    WORD_OPAQUE = 1 << 6,  /* expanding it may run commands that `inner` does not hold */
    /* Not set by the parser, but by the code that knows what the expansions give. */
    WORD_OPERAND = 1 << 7, /* its value is not known, but it is no option */
    WORD_SCRATCH = 1 << 8, /* its value is a path that mktemp made */
};

struct shell_word {
    /* Without its quotes. Expansions stay as written, but a process substitution reads /dev/fd/63. */
    const char *text;
    unsigned flags;
    unsigned expansions;      /* of parameters, commands and arithmetic */
    size_t head;              /* the length of the expansion that `text` starts with, or 0 */
    struct shell_node *inner; /* a list for each substitution in it */
    struct shell_word *next;
};

enum redirect_kind {
    REDIRECT_READ,      /* < */
    REDIRECT_WRITE,     /* > >> >| <> &> &>>, and >& with a name */
    REDIRECT_DUPLICATE, /* <&0 >&2 >&- */
    REDIRECT_TEXT,      /* << <<- <<<; the target is the text itself */
};

struct shell_redirect {
    enum redirect_kind kind;
    struct shell_word *target;
    const char *body; /* of a here-document: its lines, in the text that was parsed */
    size_t body_length;
    struct shell_redirect *next;
};

enum node_kind {
    NODE_SIMPLE,     /* assignments and words */
    NODE_LIST,       /* children, one after the other; also { ...; } */
    NODE_AND_OR,     /* children joined by && and || */
    NODE_PIPELINE,   /* children joined by | and |& */
    NODE_SUBSHELL,   /* ( child ), child &, and coproc child */
    NODE_IF,         /* children: conditions and branches in turn */
    NODE_WHILE,      /* while and until; children: condition, body */
    NODE_FOR,        /* for and select; words: the name, then the values; child: the body */
    NODE_CASE,       /* words: the subject, then the patterns; children: the branches */
    NODE_CONDITION,  /* [[ words ]] */
    NODE_ARITHMETIC, /* (( word )); with a child, for (( word )) */
    NODE_FUNCTION,   /* word: the name; child: the body */
};

struct shell_node {
    enum node_kind kind;
    struct shell_word *assignments, *words;
    struct shell_redirect *redirects;
    struct shell_node *children, *next;
};

enum parse_status {
    PARSE_OK,
    PARSE_INVALID, /* a syntax error */
    PARSE_TOO_LARGE,
    PARSE_TOO_DEEP,
    PARSE_HAS_NUL,
};

struct shell_script {
    enum parse_status status;
    const char *problem; /* unless PARSE_OK: what is wrong, in fixed words */
    size_t line;         /* under PARSE_INVALID: where, from 1 */
    /* Under PARSE_INVALID, a guess at the commands: bash runs the lines before an error. Never NULL. */
    struct shell_node *tree;
    const char *text; /* the copy that was parsed */
};

/* `depth` is how deep the script itself lies. The result lives as long as the arena. */
struct shell_script shell_parse(struct arena *arena, const char *text, size_t length, unsigned depth);
