/* What the files of this layer share. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "executor/executor.h"
#include "session/session.h"
#include "session/undo.h"
#include "tools/table.h"

struct call;

struct stage;

/* What a kind of session stands for. */
struct session_traits {
    bool serves_tools; /* a model calls, so there are tools, and sandboxes that share their state */
    bool many_calls;   /* jobs and approvals can outlast a call, and preparing ahead pays */
    bool lasts;        /* watching the tree pays */
    bool is_agent;     /* its one command draws on the terminal all the time, and its view can grow */
    bool checkpoints_by_default; /* unless the policy says otherwise */
    bool asks_on_terminal;       /* which its command may be using too */
};

/* What the operator allowed for the rest of the session, or what one call still needs allowed. */
struct approvals {
    unsigned capabilities;
    struct strv paths;    /* outside ones, to read */
    struct strv commands; /* that a rule asks about, by their exact text */
};

struct session {
    /* Fixed by session_open. */
    const struct policy *policy;
    int64_t opened;            /* by the clock of files */
    struct policy with_logins; /* if there are any, `policy` is this copy, which owns only its secrets */
    struct session_traits traits;
    struct workspace workspace;
    bool checkpoints;
    struct strv visible, waived;
    struct executor *executor;
    struct tool_state *tools;
    struct undo *undo;

    struct audit *_Atomic audit; /* opened for the first record */
    atomic_uint calls;
    atomic_bool swept_cleanups, told_of_repo, closing;

    /* Under `lock`, which is never held while waiting. */
    pthread_mutex_t lock;
    pthread_cond_t asked;
    struct approvals approvals;
    struct call *callers;      /* the calls that can be asked about a host name */
    struct strv refused_hosts; /* as the flags that would allow them */
    size_t host_refusals;
    atomic_uint other_refusals;      /* of connections that no --allow-host would allow */
    unsigned explained;              /* how many commands are to be explained */
    struct strv explained_hosts;     /* NAME[:PORT] for each refusal since the first of them began */
    struct strv explained_addresses; /* the same for the private addresses that allowed names led to */
    char *last_refusal;
    unsigned repeats;

    /* Held while the operator is asked, so that no command reads the answer or writes over the question. */
    pthread_mutex_t terminal;
};

/* One call on its way. */
struct call {
    struct tool_call tool; /* first, so that the host's functions can find the rest */
    struct session *session;
    const struct caller *caller;
    const char *name;
    unsigned number;
    struct tool_intent intent;
    struct decision decision;
    const char *approval;   /* how it was confirmed, or NULL */
    struct view extra_view; /* the outside paths that it may read, and its overlays if it is staged */
    char *search_path;      /* a client's PATH, or NULL */

    bool checkpointed;
    struct undo_call *undo;
    struct stage *stage;
    struct instance *files; /* between enter_view and leave_view */
    struct permissions *permissions;

    struct call *next_caller;
    unsigned questions; /* in progress, from other threads */
};

/* session.c: returns how often a host was refused, and adds the flags for them unless `flags` is NULL. */

size_t session_list_refused_hosts(struct session *session, struct strv *flags);

/* logins.c: before any other thread runs. It may replace the session's policy. */

void session_adopt_logins(struct session *session, struct registries *registries);

/* call.c */

/* Takes a call whose intent is filled from classification to its last record. `run` does the work. */
void call_perform(struct call *call, void (*run)(struct call *call, const void *context),
                  const void *context);
void call_init(struct call *call, struct session *session, const char *name, const struct caller *caller,
               struct result *result);
/* Makes the checkpoint, or starts staging, before the call's first chance to write. */
MUST_CHECK int call_checkpoint(struct call *call, bool background, int64_t timeout, struct error *error);
/* The sandbox that the call's profile asks for. */
struct instance_request call_instance(const struct call *call, enum instance_kind kind);

/* link_notes.c: a note if `path` is a link in a root that leads out of reach, or a script for such a program.
 */
void session_explain_link(const struct session *session, const struct view *view, const char *path,
                          bool write, struct strv *notes);
/* The same for the links that the command's programs go by without naming them. */
void call_explain_links(const struct call *call, const struct view *view, const char *directory, bool failed,
                        struct strv *notes);

/* outside.c: adds to `extra_view` what the profile's outside paths may show. */

void call_show_outside(struct call *call);
/* Fails unless a resolved path can be added to a sandbox with this view while it runs. */
MUST_CHECK int session_check_showable(const struct session *session, const struct view *view,
                                      const char *path, struct error *error);

/* approve.c */

void approvals_free(struct approvals *approvals);
/* Asks the caller, unless the session has the answer. On a refusal it fills the result and returns false. */
bool call_confirm(struct call *call);
/* While a call is listed, its caller may be asked about host names. Leaving waits for such a question. */
void call_join_callers(struct call *call);
void call_leave_callers(struct call *call);
enum answer session_ask(struct session *session, const struct question *question);

/* held.c: in ask mode, lists what is held before the call, and asks about what else is held after it. */

void call_note_held(const struct call *call, struct strv *seals);
void call_offer_held(struct call *call, const struct strv *seals);

/* record.c */

MUST_CHECK int session_record(struct session *session, const char *event, const json_t *details,
                              struct error *error);
MUST_CHECK int call_record_intent(struct call *call, struct error *error);
/* Adds a note to the result if the record cannot be written. */
void session_record_outcome(struct session *session, const char *event, unsigned call, struct result *result);
/* Tells a model that keeps meeting one refusal to stop. */
void call_count_refusal(struct call *call);

/* explain.c */

/* See tool_host. `view` is the call's, or the session's base. */
char *session_explain_path(const struct session *session, const struct view *view, const char *path,
                           bool write);
/* Whether --read would show the path. */
bool session_is_unseen(const struct session *session, const struct view *view, const char *path);
enum remedy {
    REMEDY_NOT_NEEDED,
    REMEDY_NONE,
    REMEDY_UNTOLD, /* it is or holds a credential */
    REMEDY_READ,
    REMEDY_ADD_DIR,
};
/* Which flag would let a command use the path. */
enum remedy session_find_remedy(const struct session *session, const struct view *view, const char *path,
                                bool write);
/* Adds what stile knows about why a command may have failed. */
void call_explain_failure(const struct call *call, const struct view *view, bool is_mediated,
                          struct strv *notes);
/* Tells a model when a command that did not fail still went without a path that it named. */
void call_explain_success(const struct call *call);

/* host.c */

extern const struct tool_host session_tool_host;

/* helpers.c: for the workspace's runner. */
MUST_CHECK int session_run_helper(void *session, const struct helper_command *command, struct error *error);

#define GIT_FATAL_STATUS 128
/* For a git that ended with that status. */
void session_explain_signing(const struct session *session, struct strv *notes);

/* setup_notes.c. `directory` is where the command ran. */
void call_explain_setup(const struct call *call, const struct instance *instance, const char *directory,
                        bool failed, struct strv *notes);
bool call_runs_any(const struct call *call, const char *const *programs);
/* hook_notes.c: once its git has been synced. */
void call_explain_hooks(const struct call *call, const struct instance *instance, struct strv *notes);
/* install_notes.c: the programs that are newer than `since`, by the clock of files. */
void call_explain_installs(const struct call *call, const struct view *view, int64_t since,
                           struct strv *notes);
/* Of the caller's variables, those that name a place to install in, and are not passed. */
void call_explain_outputs(const struct call *call, char *const *given, const struct strv *passed);
