/* What the commands share: flags, and messages for the operator. */
#pragma once

#include "base/error.h"
#include "policy/policy.h"
#include "session/session.h"
#include "workspace/workspace.h"

/* stile refused, could not confine, or was misused. */
#define EXIT_REFUSED 125

/* A flag of one command's own: `set` for a switch, `value` for one with an argument. */
struct own_option {
    const char *name; /* "--json" */
    bool *set;
    const char **value;
};

struct options {
    const char *help;             /* printed for --help, before the policy flags */
    const struct own_option *own; /* ends with a zeroed entry; may be NULL */
    bool mixed;                   /* whether flags may follow operands; otherwise they end at the first */
    bool no_policy;               /* it takes no POLICY flags, and none is loaded */
    /* One of `own`. Once that has a value, the policy is that session's, and none is loaded. */
    const char *const *session;
    bool starts_agent;            /* --repo is the default */
    const char *mode, *directory; /* the operator's answers, which count as flags; or NULL */
};

#define OPTIONS_CONTINUE (-1)
/* Reads the flags after argv[0], which is the command's name, and loads the policy. Returns OPTIONS_CONTINUE
 * with both outputs filled; otherwise it has printed help or an error, and returns the exit status.
 * `operands` is NULL for a command that takes none. */
MUST_CHECK int options_parse(const struct options *options, int argc, char **argv, struct policy *policy,
                             struct strv *operands);

/* Reads a flag's value into microseconds. Returns 0, or complains. */
MUST_CHECK int options_seconds(const char *flag, const char *text, int64_t *duration);
/* The caller's HOME, or NULL. */
const char *options_home(void);

/* Print "stile: ..." on standard error, with control characters made visible, and return EXIT_REFUSED. */
int complain(const char *format, ...) PRINTF(1, 2);
int complain_error(const struct error *error);
/* Prints the value and a newline on standard output. Returns 0, or complains. */
MUST_CHECK int print_json(const json_t *value);
/* The same for a result, or for `object` if a session has already written it as JSON. */
MUST_CHECK int print_result(const struct result *result, const char *object);

/* A caller that asks on the controlling terminal, never on standard input. A signal such as Ctrl-C during a
 * question cancels the call, which is then recorded, and takes effect when the caller is closed. */
void terminal_caller_open(struct caller *caller);
void terminal_caller_close(struct caller *caller);
/* One that asks there too, and gives up once this descriptor is readable. It must outlive the caller. */
struct caller terminal_caller_until(int *cancel_fd);
/* Asks there once, and gives up when `until` is readable. A signal such as Ctrl-C also ends the question: it
 * is then left blocked and pending, and `*interrupted` is set. */
enum answer terminal_ask(const struct question *question, int until, bool *interrupted);
/* Asks there until the answer starts one of the choices, which end in NULL, or is its number from 1. Returns
 * its index: `usual` for an empty line, and -1 if the operator gave up. */
int terminal_choose(const char *question, const char *const *choices, int usual);
/* Lets such a signal take effect. */
void terminal_deliver_signals(void);
