/* What a command's text says that it will do. Pure. The answer only decides what the command asks for: the
 * kernel holds it to what it gets, so a wrong answer can make it fail but cannot let it do more. */
#pragma once

#include "base/strv.h"
#include "model/hints.h"
#include "shell/syntax.h"

/* A script has the highest class of its parts. */
enum shell_class {
    CLASS_READ_ONLY,
    CLASS_MUTATING,
    CLASS_COMPLEX, /* cannot be judged from its text */
    CLASS_DANGEROUS,
};

enum shell_need {
    NEED_WRITE = 1 << 0, /* it may write outside the private temporary folders */
    NEED_GIT = 1 << 1,
    NEED_NETWORK = 1 << 2,
};

#define SHELL_PATHS_MAX 256

/* One command that the script runs. A wrapper and the command in it are one each. */
struct invocation {
    const struct shell_word *words;
    size_t count;      /* at least 1 */
    size_t subcommand; /* where the words go on after the name and git's own options */
    bool harmless;     /* it needs nothing itself */
    bool foreign;      /* named by a path outside the system folders */
    struct invocation *next;
};

/* All paths are absolute and clean. */
struct surroundings {
    const char *directory;
    const char *home; /* may be NULL */
    /* Whether a path is in a private temporary folder. NULL: none is. */
    bool (*is_scratch)(const void *context, const char *path);
    const void *context;
    const char *alias, *workspace; /* a path beneath `alias`, which may be NULL, is one beneath `workspace` */
};

struct classification {
    enum shell_class class;
    enum parse_status status; /* of the script; a limit counts wherever it was met */
    unsigned needs;
    const char *reason; /* why it has its class; it may quote the script's bytes */
    struct invocation *invocations;
    bool guessed; /* some invocations come from text that does not parse */
    bool runs_git;
    bool shell_has_needs; /* the shell itself needs something: for a redirection, say */
    struct strv paths;    /* the first SHELL_PATHS_MAX literal paths that it names, absolute and clean */
    struct strv written;  /* those that it is seen to write */
    struct strv
        removed_trees; /* how the paths of the worktrees and submodules that it removes end; "" for any */
    struct strv removed_folders; /* those that it gives to `rm -r` */
    struct arena arena;
};

void classify_script(const struct surroundings *surroundings, const char *script, size_t length,
                     struct classification *result);
/* A command that is run without a shell. `argv` ends in NULL. */
void classify_argv(const struct surroundings *surroundings, char *const *argv, struct classification *result);
/* Whether a command in it is a known client of another host, such as curl or `pip install`. */
bool classification_goes_online(const struct classification *script);
struct script_hints classification_hints(const struct classification *script);
/* Of the commands that are not harmless: the words that may name their programs, and their first words of any
 * kind. */
void classification_list_words(const struct classification *script, struct strv *programs,
                               struct strv *operands);
void classification_free(struct classification *result);
#define AUTO_CLASSIFICATION AUTO(classification_free)

const char *class_name(enum shell_class class);
