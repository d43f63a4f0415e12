/* What the parts of the classifier share.
 *
 * Theory of operation. classify.c walks the tree, and hands each simple command to command.c, which finds it
 * in the table of programs. Most entries are plain data. Programs with a language of their own (find, sed,
 * awk, git, shells, wrappers) name a function, which may judge further commands or scripts. Findings only
 * ever raise the class, and whatever is not known is complex. */
#pragma once

#include "shell/classify.h"

#define VARIABLES_MAX 32

struct variable {
    const char *name;
    size_t length;
    unsigned flags; /* what holds for every value so far: WORD_OPERAND, WORD_SCRATCH */
    bool has_blanks;
};

struct shell_context {
    const char *directory; /* the best guess */
    bool certain;
};

struct judge {
    const struct surroundings *surroundings;
    struct classification *result;
    struct invocation *current, **tail; /* `current` is NULL for what the shell does itself */
    const struct shell_word *input;     /* the here-document of the current command, or NULL */
    struct shell_context place;
    unsigned depth;
    size_t spent;
    struct variable variables[VARIABLES_MAX];
    size_t variable_count;
};

/* words[0] is the name. */
struct simple_command {
    const struct shell_word *words;
    size_t count;
    const char *name; /* without its folder */
    const struct program *program;
};

enum nature {
    NATURE_UNKNOWN, /* complex */
    NATURE_PRINTS,  /* read-only, and its operands are no paths */
    NATURE_READS,   /* read-only */
    NATURE_WRITES,  /* changes its operands */
    NATURE_COPIES,  /* changes its last operand */
    NATURE_CHANGES, /* changes files that its operands need not name */
    NATURE_DANGEROUS,
};

/* All strings are sets of names (see names.h). */
struct program {
    const char *names;
    enum nature nature;
    unsigned char leading; /* operands that are no paths: a pattern, a mode, a duration */
    unsigned char inputs;  /* if not 0, operands after this many are written */
    bool filters;          /* without operands, it is read-only */
    unsigned char needs;   /* further needs, unless it is read-only */
    const char *valued;    /* options that take a value */
    const char *attached;  /* options whose value, if any, is in the same word */
    const char *switches;  /* for a wrapper, the options without a value: any other makes it complex */
    const char *outputs;   /* options whose value is a file that it writes */
    const char *writes;    /* options that make it change files */
    const char *runs;      /* options that make it complex */
    const char *reads;     /* options that make it read-only */
    const char *patterns;  /* options that stand in for the leading operand */
    const char *verbs;     /* first operands that make it read-only; "-" stands for none */
    void (*judge)(struct judge *judge, const struct simple_command *command); /* NULL: judge_by_table */
};

/* programs.c, git.c */
const struct program *program_lookup(const char *name);
const struct program *table_lookup(const struct program *table, size_t count, const char *name);

/* findings.c */
void found(struct judge *judge, enum shell_class class, unsigned needs, const char *format, ...) PRINTF(4, 5);
#define found_complex(judge, ...) found(judge, CLASS_COMPLEX, NEED_WRITE | NEED_NETWORK, __VA_ARGS__)
#define found_dangerous(judge, ...) found(judge, CLASS_DANGEROUS, 0, __VA_ARGS__)
void found_limit(struct judge *judge, enum parse_status status);
/* Counts bytes of work; false, with the script refused, once there was too much. */
bool judge_spend(struct judge *judge, size_t bytes);
/* Like parser_enter. */
bool judge_enter(struct judge *judge);

/* paths.c */
bool is_raw_device(struct judge *judge, const struct shell_word *word);
void found_read(struct judge *judge, const struct shell_word *word);
void found_write(struct judge *judge, const struct shell_word *word, const char *writer);
/* For a command that changes everything beneath the word. */
void check_wipe(struct judge *judge, const struct shell_word *word, const char *writer);
/* `word` is NULL for a folder that is not known. */
void change_directory(struct judge *judge, const struct shell_word *word);

/* variables.c */
/* The word with what is known of ~, $HOME, $PWD and the script's own variables filled in. */
struct shell_word word_resolve(struct judge *judge, const struct shell_word *word);
/* `value` is NULL if it is not known. */
void found_variable(struct judge *judge, const char *name, const struct shell_word *value);
/* For a word of the form NAME=VALUE. */
void found_assignment(struct judge *judge, const struct shell_word *word);
/* For text that bash may evaluate as a name or a number, where a subscript can hold a command. */
void check_subscript(struct judge *judge, const struct shell_word *word);

/* arguments.c */
struct argument {
    char option[48];         /* "-o" or "--output"; empty for an operand */
    struct shell_word value; /* the operand, or the option's value; its text is NULL if there is none */
    bool uncertain;          /* it may expand to any options */
};

struct scanner {
    const struct simple_command *command;
    size_t index;        /* of the last word that was read */
    const char *cluster; /* the short options that are left of it */
    bool options_ended;
};

/* Reads arguments as getopt_long would. A scanner starts with only `command` set. */
bool next_argument(struct scanner *scanner, struct argument *argument);
/* Whether the option is in the set, or abbreviates a long one that is. */
bool option_in(const struct argument *argument, const char *options);
bool word_is_literal(const struct shell_word *word);
bool word_may_be_option(const struct shell_word *word);
/* What follows the first `skip` bytes. */
struct shell_word word_rest(const struct shell_word *word, size_t skip);

/* classify.c: a script within the script. */
void judge_script(struct judge *judge, const struct shell_word *script);

/* command.c */
void judge_command(struct judge *judge, const struct shell_word *words, size_t count);
/* The same, for a command in which `marker` stands for a value with these flags. */
void judge_template(struct judge *judge, const struct shell_word *words, size_t count, const char *marker,
                    unsigned flags);
void judge_by_table(struct judge *judge, const struct simple_command *command);
/* Applies `outputs`, `writes` and `runs` to one argument, and reports one that is uncertain. */
void judge_option(struct judge *judge, const struct simple_command *command, const struct argument *argument);

/* Programs that need more than the table. */
typedef void program_judge(struct judge *judge, const struct simple_command *command);
program_judge judge_wrapper, judge_env, judge_xargs, judge_shell, judge_eval, judge_trap; /* wrappers.c */
program_judge judge_cd, judge_declare, judge_read, judge_printf, judge_test;              /* builtins.c */
program_judge judge_recursive, judge_dd, judge_disk_tool, judge_tar;                      /* utilities.c */
program_judge judge_date, judge_mktemp, judge_systemctl;                                  /* utilities.c */
program_judge judge_find, judge_sed, judge_awk, judge_git;
