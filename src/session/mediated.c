/* Which commands get the mediator, and their release. */
#include "session/process.h"

#include <signal.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/path.h"
#include "base/text.h"
#include "session/script_files.h"

void process_list_targets(const struct process *process, struct strv *paths)
{
    const struct decision *decision = &process->call->decision;
    strv_add_all(paths, &decision->written_paths);
    STRV_FOREACH (operand, &decision->operands)
        strv_add_owned(paths, path_clean(process->directory, operand));
}

static bool may_have_mediator(const struct process *process)
{
    /* The mediator needs Landlock, and an observer can do without both. */
    return process->instance->write && !process->call->stage &&
           !(process->refusals && process->session->policy->waive_landlock);
}

static bool script_meets_protected(const struct process *process)
{
    if (!process->may_run_git || !may_have_mediator(process))
        return false;
    const struct script_text text = script_files_scan(&process->session->workspace, process->directory,
                                                      &process->call->decision.operands);
    return text.installs_hooks ||
           (text.checks_out && protection_is_met(process->instance->protection, true, &(struct strv){0}));
}

/* Trapping a write has its price, so only calls that last, or that will meet a protected file, pay it. */
static bool wants_mediator(const struct process *process, const struct release *exec_args,
                           const struct strv *targets)
{
    const struct call *call = process->call;
    if (!may_have_mediator(process))
        return false;
    AUTO_FREE char *husky =
        call->decision.hints.installs_packages ? path_join(process->session->workspace.path, ".husky") : NULL;
    return process->session->policy->mediate || process->session->policy->waive_namespaces ||
           process->lasting || (call->decision.hints.waits && call->decision.runs_git) ||
           call->decision.hints.runs_hook_manager || (husky && access(husky, F_OK) == 0) ||
           (process->may_run_git && (exec_args->terminal == STDIN_FILENO ||
                                     protection_needs_git_watched(process->instance->protection))) ||
           protection_is_met(process->instance->protection,
                             call->decision.runs_git || call->decision.hints.rewrites_tree, targets);
}

static bool makes_or_removes_protected(const struct process *process, const struct strv *targets)
{
    const struct decision *decision = &process->call->decision;
    const struct protection *protection = process->instance->protection;
    STRV_FOREACH (path, &decision->written_paths)
        if (protection_is_met(protection, false, &(struct strv){(char *[]){(char *)path, NULL}, 1}) &&
            (decision->hints.removes || !path_exists_on_host(path)))
            return true;
    return (decision->hints.moves_by_git && protection_is_met(protection, false, targets)) ||
           (decision->hints.swaps_files && protection_is_met(protection, true, targets));
}

/* A trapped lookup costs as much as a write, and a build makes far more of them. */
static bool wants_lookups(const struct process *process, const struct strv *targets, bool is_mediated)
{
    const struct decision *decision = &process->call->decision;
    const struct strv *unmounted = protection_unmounted(process->instance->protection);
    if (process->call->stage || process->lasting ||
        (process->instance->write && process->session->policy->waive_landlock))
        return false;
    STRV_FOREACH (path, unmounted)
        if (!process->may_run_git || decision->runs_git || decision->hints.rewrites_tree ||
            strv_has(targets, path) || strv_has(&decision->named_paths, path))
            return true;
    /* Without the mediator, a new file is in its place until the call ends. */
    return (is_mediated && decision->hints.reuses_tree) ||
           (process->instance->write && makes_or_removes_protected(process, targets));
}

/* A protected file that one call wrote is another inode in the next, which git must first find unchanged. */
static void refresh_index_first(const struct process *process, struct release *exec_args, struct strv *argv)
{
    strv_add(argv, "bash");
    strv_add(argv, "-c");
    strv_add(argv, "git update-index -q --unmerged --refresh </dev/null &>/dev/null; exec \"$@\"");
    strv_add(argv, "bash");
    for (char *const *word = exec_args->argv; *word; word++)
        strv_add(argv, *word);
    exec_args->program = executor_shell(process->session->executor);
    exec_args->argv = argv->items;
}

int process_release_protected(struct process *process, struct release *exec_args, struct error *error)
{
    struct instance *instance = process->instance;
    struct undo_call *undo = process->call->undo;
    const struct policy *policy = process->session->policy;
    AUTO_STRV struct strv argv = {0}, targets = {0};
    process_list_targets(process, &targets);
    bool wants_writes = wants_mediator(process, exec_args, &targets);
    /* Such a script would see the protected files that it makes if it had no mediator, and so it must with
     * one. */
    bool is_for_script = !process->lasting && script_meets_protected(process);
    enum mediation_wish wish = is_for_script || wants_lookups(process, &targets, wants_writes)
                                   ? MEDIATE_LOOKUPS
                               : wants_writes ? MEDIATE_WRITES
                                              : MEDIATE_NOTHING;
    exec_args->lookups = process->refusals;
    protection_ask(instance->protection, &instance->view, wish, exec_args);
    if (exec_args->direct && process->call->decision.hints.trusts_git_index)
        refresh_index_first(process, exec_args, &argv);
    ownership_find(process);

    int r = sandbox_release(instance->sandbox, exec_args, error);
    if (r < 0)
        return r;
    int listener = sandbox_take_listener(instance->sandbox);
    bool is_mediated = listener >= 0 && exec_args->direct;
    if (is_mediated)
        instance->guarantees |= GUARANTEE_MEDIATOR;
    else if (policy->mediate && instance->write)
        strv_add(&process->call->tool.result->notes,
                 "The call had no mediator, in spite of --mediate. `stile doctor` says what that needs.");
    const struct attachment attachment = {
        instance->sandbox, listener,
        /* Without the list, all that changes meanwhile counts as the call's. */
        is_mediated && undo ? undo_open_writes(undo) : -1, is_mediated, policy->limits.file_size,
        process->refusals && listener >= 0 ? refusals_observe(process->refusals) : NULL};
    /* The command is running by now, so it is ended as any other is. */
    if (protection_attach(instance->protection, &attachment, &process->breach) < 0)
        sandbox_signal(instance->sandbox, SIGKILL);
    return 0;
}
