/* What the files of this layer share. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "executor/instance.h"
#include "session/undo.h"
#include "tools/table.h"

struct call;

struct session {
    /* Fixed by session_open. */
    const struct policy *policy;
    enum session_kind kind;
    struct workspace workspace;
    bool checkpoints;
    char *shell;
    struct view system, base;
    struct mounts system_mounts, proc_mounts;
    struct sandbox *early; /* for `stile run`: started before its command is judged */
    struct strv visible, environment;
    struct tool_state *tools;
    struct undo *undo;
    struct network *network;
    struct pool *pool;

    /* Made by the first call that needs them, under `setup`, and fixed from then on. */
    pthread_mutex_t setup;
    struct audit *_Atomic audit;
    atomic_bool is_set_up, preflighted, swept_cgroups, swept_cleanups;
    struct cgroup_tree *cgroups;          /* NULL if waived */
    struct scope_wait_task while_waiting; /* while those are asked for */
    struct shared_namespaces *shared;
    int landlock_abi, exchange;
    struct strv enforced, waived;
    struct error setup_error; /* why not even a view can be built */

    /* Under `lock`, which is never held while waiting. */
    pthread_mutex_t lock;
    pthread_cond_t asked;
    struct error sandbox_error; /* why no command can run; its code is 0 otherwise */
    struct error fatal_error;   /* why nothing more may start */
    struct strv approvals;
    struct call *callers; /* the calls that can be asked about a host name */
    char *last_refusal;
    unsigned repeats;

    atomic_uint calls;
    atomic_bool told_of_git;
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
    const char *approval; /* how it was confirmed, or NULL */
    struct view host_paths;

    bool checkpointed;
    struct undo_call *undo;
    struct stage *stage;
    struct instance *files; /* between enter_view and leave_view */
    struct permissions *permissions;

    struct call *next_caller;
    unsigned questions; /* in progress, from other threads */
};

/* latch.c */

/* Makes what every sandbox needs, once. */
MUST_CHECK int session_ensure_setup(struct session *session, struct error *error);
/* Fails unless commands can be confined. With `prove`, a real one is run the first time. */
MUST_CHECK int session_check_sandbox(struct session *session, bool prove, struct error *error);
/* From now on the session starts nothing. */
void session_fail_fatally(struct session *session, const struct error *why);
MUST_CHECK int session_check_fatal(struct session *session, struct error *error);

struct plan session_plan(const struct session *session);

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

/* outside.c: fills `host_paths` with what the profile's outside paths may show. */

void call_show_outside(struct call *call);

/* approve.c */

/* Asks the caller, unless the session has the answer. On a refusal it fills the result and returns false. */
bool call_confirm(struct call *call);
/* While a call is listed, its caller may be asked about host names. Leaving waits for such a question. */
void call_join_callers(struct call *call);
void call_leave_callers(struct call *call);
enum answer session_ask(struct session *session, const struct question *question);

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
/* Adds what stile knows about why a command may have failed. */
void call_explain_failure(const struct call *call, const struct view *view, struct strv *notes);
/* Tells a model when a command that did not fail still went without a path that it named. */
void call_explain_success(const struct call *call);

/* host.c */

extern const struct tool_host session_tool_host;
