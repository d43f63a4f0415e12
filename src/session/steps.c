/* What changes is recorded at each step's start and end, and whenever the agent has written and then paused.
 * It counts as the work of the step that began last, while that runs, and otherwise as the agent's own edit.
 */
#include "session/steps.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/path.h"
#include "base/text.h"
#include "protect/mediation.h"
#include "session/process.h"

/* A step that runs longer is taken for a server, beside which the agent goes on. */
#define FOREGROUND_TIME (120 * SECOND)
/* Any command can make steps, and the oldest checkpoints give way to new ones. */
#define CHECKPOINT_BURST 200
#define CHECKPOINT_INTERVAL (5 * SECOND)
#define FLAGS_MAX 32

struct step {
    struct call call;
    struct result result;
    struct network_mark mark;
    size_t host_refusals;
    int64_t began;
};

struct steps {
    struct session *session;
    struct process *process;
    char *own_edits; /* their summary */
    struct step *current;
    int64_t listed; /* the length of the list of writes at the last tick */
    int64_t due;    /* when the checkpoints so far would have been made, at one in each interval */
    struct view allowed;
    struct strv flags;
};

static const struct caller nobody = {.cancel_fd = -1};

struct steps *steps_new(struct session *session, const char *name)
{
    struct steps *steps = xalloc(sizeof *steps);
    *steps = (struct steps){session, .own_edits = xformat("%s's own edits", name)};
    return steps;
}

void steps_free(struct steps *steps)
{
    if (!steps)
        return;
    free(steps->own_edits);
    view_free(&steps->allowed);
    strv_free(&steps->flags);
    free(steps);
}

void steps_attach(struct steps *steps, struct process *process)
{
    steps->process = process;
}

static struct mediation *mediation_of(const struct steps *steps)
{
    return protection_mediation(steps->process->instance->protection);
}

static struct write_list *writes_of(const struct steps *steps)
{
    return mediation_writes(mediation_of(steps));
}

/* Without `record`, it only takes note of what others changed. */
static void settle(struct steps *steps, bool record, struct result *result)
{
    const struct call *call = steps->current ? &steps->current->call : steps->process->call;
    AUTO_FREE char *id = xformat("%u", call->number);
    int64_t now = clock_now();
    size_t changed = result->changed.count;
    record &= steps->due - now < CHECKPOINT_BURST * CHECKPOINT_INTERVAL;
    int64_t listed = record ? write_list_restart(writes_of(steps)) : 0;
    const char *summary = steps->current ? call->intent.summary : steps->own_edits;
    if (undo_step(steps->process->call->undo, id, record ? summary : NULL, result) && record)
        write_list_forget(writes_of(steps), listed);
    if (result->changed.count > changed)
        steps->due = (steps->due > now ? steps->due : now) + CHECKPOINT_INTERVAL;
    steps->listed = write_list_size(writes_of(steps));
}

void steps_tick(struct steps *steps)
{
    AUTO(result_free) struct result unheard = {0};
    if (!steps->process || !mediation_of(steps))
        return;
    int64_t listed = write_list_size(writes_of(steps));
    bool is_quiet = listed && listed == steps->listed;
    settle(steps, is_quiet && (!steps->current || clock_now() - steps->current->began > FOREGROUND_TIME),
           &unheard);
}

static void step_free(struct step *step)
{
    decision_free(&step->call.decision);
    tool_intent_free(&step->call.intent);
    result_free(&step->result);
    free(step);
}

static void judge(struct steps *steps, struct step *step, const char *directory, const char *command)
{
    struct call *call = &step->call;
    call->intent = (struct tool_intent){
        .summary = xstrdup(command),
        .directory = xstrdup(directory),
        .command = true,
        .details = json_pack("{so so}", "script", json_text(command), "workdir", json_text(directory))};
    call->intent.request = (struct request){call->intent.summary,
                                            strlen(command),
                                            .directory = call->intent.directory,
                                            .visible = &steps->session->visible,
                                            .exists = path_exists_on_host,
                                            .spelling = steps->session->workspace.spelling};
    decide(steps->session->policy, &call->intent.request, &call->decision);
    step->result.status = STATUS_OK;
    /* The agent has the terminal, so nobody can be asked. Any other question was asked before it started. */
    if (call->decision.verdict == VERDICT_DENY || call->decision.asked_by_rule)
        result_refuse(&step->result, STATUS_DENIED, "%s%s", call->decision.reason,
                      call->decision.asked_by_rule
                          ? ", and nobody can be asked while an agent runs; tell the user to run it"
                          : "");
}

struct step *steps_begin(struct steps *steps, const char *directory, const char *command,
                         struct strv *refusal)
{
    struct session *session = steps->session;
    struct step *step = xalloc(sizeof *step);
    AUTO(result_free) struct result earlier = {.status = STATUS_OK};
    struct error error;
    call_init(&step->call, session, "shell", &nobody, &step->result);
    AUTO_FREE char *said = path_clean(session->workspace.path, directory),
                   *place = workspace_from_alias(&session->workspace, said);
    judge(steps, step, place, command);
    if (call_record_intent(&step->call, &error) < 0)
        result_fail(&step->result, STATUS_FAILED, &error);
    if (step->result.status == STATUS_OK)
        settle(steps, true, &earlier);
    if (earlier.status != STATUS_OK)
        result_refuse(&step->result, earlier.status, "%s", earlier.reason);
    call_count_refusal(&step->call);
    if (step->result.status == STATUS_OK && step->call.decision.hints.pushes)
        protection_expect_push(steps->process->instance->protection);
    if (step->result.status != STATUS_OK) {
        strv_add(refusal, step->result.reason);
        session_record_outcome(session, "outcome", step->call.number, &step->result);
        step_free(step);
        return NULL;
    }
    /* The user may have committed a moment ago. */
    if (step->call.decision.runs_git || text_equal(step->call.decision.class_name, "complex"))
        executor_flush_git(session->executor);
    step->mark = network_mark(executor_network(session->executor));
    step->host_refusals = session_list_refused_hosts(session, NULL);
    step->began = clock_now();
    return steps->current = step;
}

static void add_flag(struct steps *steps, const char *flag, const char *value)
{
    AUTO_BUF struct buf text = {0};
    buf_format(&text, "%s ", flag);
    text_add_quoted(&text, value);
    if (steps->flags.count < FLAGS_MAX)
        strv_add_once(&steps->flags, text.data);
}

static void explain(struct steps *steps, struct step *step, struct strv *notes)
{
    struct session *session = steps->session;
    AUTO(view_free) struct view view = {0};
    bool misses_path = false;
    view_add_all(&view, &steps->process->instance->view);
    view_add_all(&view, &steps->allowed);
    call_explain_failure(&step->call, &view, true, notes);
    if (step->call.decision.runs_git && step->result.exit_code == GIT_FATAL_STATUS)
        session_explain_signing(session, notes);
    STRV_FOREACH (path, &step->call.decision.named_paths)
        if (session_is_unseen(session, &view, path)) {
            add_flag(steps, "--read", path);
            misses_path = true;
        }
    if (misses_path)
        strv_add(notes,
                 "The user can show it without a restart, with `stile allow PATH` in another terminal.");
}

void steps_end(struct steps *steps, struct step *step, int status, struct strv *notes)
{
    struct session *session = steps->session;
    struct result *result = &step->result;
    const struct decision *decision = &step->call.decision;
    result->ran = true;
    result->exit_code = status >= 0 && WIFEXITED(status) ? WEXITSTATUS(status) : -1;
    result->signal = status < 0 ? SIGKILL : WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    result->wall = clock_now() - step->began;
    if (steps->process) {
        if (result->exit_code > 0)
            explain(steps, step, notes);
        network_notes(executor_network(session->executor), step->mark, notes);
        if (session_list_refused_hosts(session, NULL) != step->host_refusals)
            strv_add(
                notes,
                "The user can allow a host without a restart, with `stile allow HOST` in another terminal.");
        if (!text_equal(decision->class_name, "read_only"))
            executor_settle_git(session->executor, decision->runs_git, notes);
        mediation_take_notes(mediation_of(steps), !decision->runs_git, notes);
        /* While a later step runs, what changes is that one's. */
        steps->current = steps->current ? steps->current : step;
        if (steps->current == step)
            settle(steps, true, result);
        executor_list_enforced(session->executor, steps->process->instance, &result->enforced);
    }
    steps->current = steps->current == step ? NULL : steps->current;
    session_record_outcome(session, "outcome", step->call.number, result);
    strv_add_all(notes, &result->notes);
    if (result->reason)
        strv_add(notes, result->reason);
    step_free(step);
}

static int record_allowed(struct steps *steps, const char *kind, const char *value, struct error *error)
{
    AUTO_JSON json_t *details = json_pack("{so}", kind, json_text(value));
    return session_record(steps->session, "allowed", details, error);
}

int steps_allow_host(struct steps *steps, const char *text, struct error *error)
{
    if (steps->session->policy->mode == MODE_SAFE) {
        (void)error_set(error, EPERM, "allow", "in safe mode the agent reaches only its model");
        return error_remedy(error, "Start it again with --auto or --ask");
    }
    int r = record_allowed(steps, "host", text, error);
    if (r == 0 && (r = network_allow_host(executor_network(steps->session->executor), text, error)) == 0)
        add_flag(steps, "--allow-host", text);
    return r;
}

int steps_allow_path(struct steps *steps, const char *path, struct error *error)
{
    struct session *session = steps->session;
    const struct instance *instance = steps->process->instance;
    struct stat status;
    if (view_find(&steps->allowed, path) || path_within(path, &session->workspace.read))
        return 0;
    int r = session_check_showable(session, &instance->view, path, error);
    if (r < 0 || (r = record_allowed(steps, "path", path, error)) < 0)
        return r;
    if (stat(path, &status) < 0)
        return error_system(error, "allow", "%s", path);
    if ((r = sandbox_show(instance->sandbox, path, S_ISDIR(status.st_mode), error)) < 0)
        return r;
    view_add(&steps->allowed, VIEW_READ, path, NULL);
    strv_add(&session->visible, path);
    add_flag(steps, "--read", path);
    return 0;
}

void steps_list_flags(const struct steps *steps, struct strv *flags)
{
    session_list_refused_hosts(steps->session, flags);
    STRV_FOREACH (flag, &steps->flags)
        strv_add_once(flags, flag);
}
