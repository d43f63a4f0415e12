/* A command for a sandbox, and what became of it. */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"
#include "base/strv.h"

/* Takes a command's output as it comes, on the thread that waits. */
struct sink {
    void (*write)(void *context, const char *bytes, size_t length);
    void *context;
};

/* The bytes of an operation, which are not in its arguments or its result. */
struct program_streams {
    int input; /* a sealed file in memory, at its start; or -1 */
    size_t input_length;
    struct sink out, err;
};

/* A descriptor that the supervisor polls while the command runs. `ready` must not block. It may change `fd`
 * (-1: no longer polled) and `events`, and returns false to have the command killed. */
struct watch {
    int fd;
    short events;
    bool (*ready)(struct watch *watch, short events);
    void *context;
};

/* Passed to a command that has a terminal, these two are not delivered. They take the terminal from it, so
 * that using it stops the command, and give it back. */
#define SIGNAL_BACKGROUND SIGTTIN
#define SIGNAL_FOREGROUND SIGTTOU
/* Asks every process of a command to end. They are not killed when the main one has. */
#define SIGNAL_END_ALL 0

struct command {
    char *const *argv;     /* argv[0] is looked up on the sandbox's PATH */
    const char *directory; /* absolute; NULL for the workspace */
    const struct strv
        *environment;     /* NAME=VALUE on top of the sandbox's own, or NAME to unset one; may be NULL */
    int input;            /* a pipe or socket that stays the caller's, or -1 for the null device */
    struct sink out, err; /* without `err.write`, both streams go to `out` in the order written */
};

struct view;

/* A host program that stile runs for its own work. It sees the system's folders, itself, an empty /tmp and
 * `view`, and has no network. */
struct helper_command {
    const char *program; /* a resolved host path */
    char *const *argv;
    const struct strv *environment; /* all of its variables */
    const char *directory;          /* NULL for /tmp */
    const struct view *view;        /* or NULL */
    int streams[3];                 /* they stay the caller's; -1 for the null device */
    int64_t timeout;                /* microseconds, 0 for none */
};

/* Runs helpers, for layers that know nothing of sandboxes. */
struct helper_runner {
    /* Blocks, and returns the exit status or a negative errno. NULL where no sandbox is at hand. */
    int (*run)(void *context, const struct helper_command *command, struct error *error);
    void *context;
};

enum ending {
    ENDED_BY_ITSELF,
    ENDED_BY_TIMEOUT,
    ENDED_BY_CANCEL,
    ENDED_BY_WATCH,
};

struct outcome {
    enum ending ending;
    int exit_code;     /* -1 after a signal */
    int signal;        /* 0 after an exit */
    unsigned strays;   /* processes that outlived the main one, and were killed */
    int64_t wall, cpu; /* microseconds */
};
