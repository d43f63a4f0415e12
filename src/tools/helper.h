/* One step of a tool call that handles hostile bytes, in a sandbox of its own. */
#pragma once

#include "tools/host.h"

/* One deadline covers every step of a call. */
struct timed_call {
    struct tool_call *call;
    int64_t deadline;
    double seconds; /* that the deadline allowed */
};

struct timed_call timed_call_start(struct tool_call *call, double seconds);

struct helper_step {
    const char *name; /* for messages: "the download" */
    char *const *argv;
    int input;
    uint64_t memory;
    size_t output_limit;
    const struct strv *environment; /* or NULL */
};

/* Runs the step, and collects its standard output and the lines of its standard error. False, with the call's
 * result set, unless it exited with 0 in time and within its limits. */
MUST_CHECK bool helper_step_run(const struct timed_call *timed, const struct helper_step *step,
                                struct buf *output, struct strv *remarks);

/* The same, with the bytes as its input: a sealed file in memory, in which it can seek. */
MUST_CHECK bool helper_convert(const struct timed_call *timed, struct helper_step step,
                               const struct buf *bytes, struct buf *output, struct strv *remarks);

/* A string member of a helper's or a server's object; "" if there is none. */
const char *web_string(const json_t *object, const char *name);
