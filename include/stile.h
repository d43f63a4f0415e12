/* libstile: run an agent's tool calls through stile.
 *
 * A session is a `stile` process, the keeper, that the library starts and talks to. The library itself
 * confines nothing and starts no thread. It never prints, exits, raises a signal or changes how one is
 * handled. Any function may be called from any thread, and the calls of one session run side by side. A
 * session belongs to the process that opened it: after fork, the child may only close it.
 *
 * All text is UTF-8. Types are opaque, and later versions only add functions, flags and result fields. */
#ifndef STILE_H
#define STILE_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct stile_session stile_session;
typedef struct stile_call stile_call;
typedef struct stile_question stile_question;

/* The version of the library that is loaded, such as "0.1.0". */
const char *stile_version(void);

/* Sessions */

/* Opens a session. `flags` are the policy flags of `stile mcp`, ending with NULL: {"--auto", "-C", path,
 * NULL}. NULL is no flags. On failure it returns NULL and, unless `error` is NULL, sets it to a message that
 * the caller passes to free(). That message is NULL only if memory ran out. */
stile_session *stile_open(const char *const *flags, char **error);

/* The session's tools, as a JSON array of objects with name, description and inputSchema. It lasts as long as
 * the session. */
const char *stile_tools(const stile_session *session);

/* Ends every job and waits for the keeper. No call may be running. Afterwards its calls may still be read and
 * freed, but not run or cancelled. Accepts NULL. */
void stile_close(stile_session *session);

/* Approval */

typedef enum stile_answer {
    STILE_DENY = 0,
    STILE_ALLOW_ONCE = 1,
    STILE_ALLOW_SESSION = 2 /* counts as STILE_ALLOW_ONCE where it is not on offer */
} stile_answer;

/* Runs inside stile_call_run, on its thread and with no lock held, so it may block and may use the library.
 * The question lasts until it returns. Any value but the two that allow is a refusal. */
typedef stile_answer (*stile_approver)(void *context, const stile_question *question);

/* Without an approver, which is how a session starts, a call that needs approval is denied. */
void stile_set_approver(stile_session *session, stile_approver approver, void *context);

/* The exact command, call or host name. Like the next two, it is safe to show on a terminal. */
const char *stile_question_subject(const stile_question *question);
/* The access that it wants, in words. */
const char *stile_question_access(const stile_question *question);
/* Further lines, such as a diff, or "". */
const char *stile_question_detail(const stile_question *question);
/* Nonzero if STILE_ALLOW_SESSION is on offer. */
int stile_question_offers_session(const stile_question *question);

/* Calls */

/* Treat a value that is not listed here like STILE_FAILED. */
typedef enum stile_status {
    STILE_OK = 0, /* it ran, whatever its exit code */
    STILE_DENIED = 1,
    STILE_CANCELLED = 2,
    STILE_INVALID = 3,
    STILE_NOT_FOUND = 4,
    STILE_TIMEOUT = 5,
    STILE_FAILED = 6 /* it could not be confined or done */
} stile_status;

/* Prepares a call. `arguments` is a JSON object as text, or NULL for none; both strings are copied. What a
 * model wrote can be passed unchecked: a bad name or bad JSON gives a result that tells the model so. Returns
 * NULL only if memory ran out or `session` or `tool` is NULL. The functions below take that NULL as a failed
 * call. */
stile_call *stile_call_new(stile_session *session, const char *tool, const char *arguments);

/* Runs the call and waits for its result. A call runs once: later this only returns the status again. It is
 * not a cancellation point for pthread_cancel. */
stile_status stile_call_run(stile_call *call);

/* Asks for the call to end, before or while it runs, and does not wait. stile_call_run returns once the
 * call's processes are dead. Not for use in a signal handler. */
void stile_call_cancel(stile_call *call);

/* These three are for after stile_call_run. The strings are never NULL, and last as long as the call. */

/* What a model should read: the output, and the reason for a refusal. */
const char *stile_call_text(const stile_call *call);
/* The command's exit code; -1 if no command ran or a signal ended it. */
int stile_call_exit_code(const stile_call *call);
/* The whole result object, as JSON. */
const char *stile_call_json(const stile_call *call);

/* No other thread may be using the call. Accepts NULL. */
void stile_call_free(stile_call *call);

/* Operations */

/* Prepares an operation for programs: "exec", "read", "write", "pack", "unpack", "changes", "undo" or "redo".
 * It is judged, confined and recorded as a tool's call is, and is used with the same functions. Never pass
 * a name that a model chose. docs/library.md has the arguments. */
stile_call *stile_operation_new(stile_session *session, const char *name, const char *arguments);

/* Takes output as it comes, inside stile_call_run and with no lock held. `stream` is 1 or 2. */
typedef void (*stile_receiver)(void *context, int stream, const void *bytes, size_t length);

/* These two are for before stile_call_run. The input is not copied, and must last until that returns. */
void stile_call_set_input(stile_call *call, const void *bytes, size_t length);
void stile_call_set_receiver(stile_call *call, stile_receiver receiver, void *context);

/* Without a receiver, all of stream 1 or 2. It is never NULL, and lasts as long as the call. */
const void *stile_call_output(const stile_call *call, int stream, size_t *length);

#ifdef __cplusplus
}
#endif

#endif
