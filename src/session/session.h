/* The one path for every call: validate, classify, authorize, confirm, record, run, record. */
#pragma once

#include "base/health.h"
#include "model/command.h"
#include "model/result.h"
#include "policy/policy.h"
#include "workspace/workspace.h"

struct session;

/* workspace_open, for a policy. */
MUST_CHECK int open_workspace(const struct policy *policy, struct workspace *workspace, struct error *error);

/* For `exists` in a request. */
bool path_exists_on_host(const char *path);

enum session_kind {
    SESSION_RUN,   /* one command; no checkpoint unless the policy asks */
    SESSION_CALL,  /* one tool call */
    SESSION_AGENT, /* one command that lasts, and has steps */
    SESSION_WARM,  /* many calls, from any number of threads; sandboxes are prepared ahead */
};

enum answer {
    ANSWER_NOBODY, /* there is nobody to ask */
    ANSWER_NO,
    ANSWER_ONCE,
    ANSWER_SESSION,
};

/* All text is safe to show: control characters are already visible. */
struct question {
    const char *subject; /* the exact command, call or host name */
    const char *access;  /* what it wants, in words */
    const char *detail;  /* more lines, such as a diff, or NULL */
    bool session_choice; /* whether ANSWER_SESSION is on offer */
    bool lasts;          /* a plain yes holds for the rest of the session */
};

/* Whoever made a call. */
struct caller {
    /* May block, but returns once `cancel_fd` is readable. Asked before the call runs, and perhaps during it
     * (a new host name) or after it (staged changes), then possibly on another thread. NULL: nobody to ask.
     */
    enum answer (*confirm)(void *context, const struct question *question);
    void *context;
    int cancel_fd; /* readable once the caller gave up, or -1 */
    /* Set if the call names an operation for programs rather than a tool. */
    const struct program_streams *program;
};

/* The policy must outlive the session. It fails for a bad workspace or setting. A sandbox that cannot be
 * built is not found here but by the calls, which say so. SIGPIPE must be ignored. */
MUST_CHECK int session_open(const struct policy *policy, enum session_kind kind, struct session **session,
                            struct error *error);
/* Blocks until the call has ended, and always fills the zeroed result. */
void session_call(struct session *session, const char *tool, const json_t *arguments,
                  const struct caller *caller, struct result *result);

enum run_streams {
    RUN_CAPTURE, /* into the result; standard input is passed on unless it is a terminal */
    RUN_STREAM,  /* this process's own three streams, with a pty for those that are a terminal */
};

/* `stile run`: one of `argv` and `script` is set. */
struct run_request {
    char *const *argv;
    const char *script;
    int64_t timeout; /* microseconds, 0 for none */
    enum run_streams streams;
    const struct agent_run *agent; /* see steps.h; NULL for an ordinary command */
    bool explain;                  /* the result lists what the command was refused */
    bool keys;                     /* see streams_request */
};

void session_run(struct session *session, const struct run_request *request, const struct caller *caller,
                 struct result *result);
/* No call may be running. Ends every job. Accepts NULL. */
void session_close(struct session *session);

/* Tries each mechanism for real, and reports on it. */
void session_diagnose(const struct policy *policy, struct health_report *report);
