/* The notes on a command that has ended, from what its text and its sandbox show. */
#include "session/process.h"

#include <string.h>

#include "base/alloc.h"
#include "base/path.h"
#include "base/text.h"
#include "protect/held.h"
#include "protect/held_notes.h"
#include "protect/mediation.h"
#include "session/run.h"
#include "workspace/quarantine.h"

/* Such as `npm version` and `make release`, which have exit statuses of their own. */
static bool may_have_signed(const struct process *process, bool git_failed)
{
    const struct decision *decision = &process->call->decision;
    return (git_failed && (decision->runs_git || process->may_run_git)) ||
           (process->may_run_git && !decision->runs_git &&
            (strv_has(&decision->operands, "version") || strv_has(&decision->operands, "release")));
}

static void explain_git(const struct process *process, struct result *result)
{
    struct session *session = process->session;
    const struct protection *protection = process->instance->protection;
    const struct policy *policy = session->policy;
    /* git exits with this status when it cannot use a repository. */
    bool git_failed = result->exit_code == GIT_FATAL_STATUS;
    protection_explain(protection, &process->instance->view, git_failed, &result->notes);
    if (git_failed && process->may_run_git && protection_withheld_git(protection))
        strv_format(
            &result->notes,
            "Git metadata was read-only. If the command had to change it (add, commit, checkout), %s.",
            policy->revoked & CAP_GIT_WRITE
                ? "it needs git:write, which --revoke git:write takes away, even beside --grant git:write"
            : policy->stage ? "run it without --stage"
                            : "it needs git:write: name that in the terminal tool's `capabilities`, or pass "
                              "--grant git:write");
    if (process->call && may_have_signed(process, git_failed) && !protection_withheld_git(protection))
        session_explain_signing(session, &result->notes);
    AUTO_FREE char *repo =
        policy->repo || session->told_of_repo ? NULL : workspace_find_repo(&session->workspace);
    if (repo && !atomic_exchange(&session->told_of_repo, true)) {
        AUTO_FREE char *shown = text_visible(repo);
        strv_format(&result->notes,
                    "The workspace is one folder of the repository in %s, and the rest is outside the "
                    "sandbox's view. "
                    "--repo would show it read-only, and let commits land.",
                    shown);
    }
}

static void explain_protected(const struct process *process, struct result *result)
{
    const struct decision *decision = &process->call->decision;
    bool moves = decision->hints.removes;
    AUTO_STRV struct strv targets = {0};
    size_t notes_before = result->notes.count;
    process_list_targets(process, &targets);
    if (moves || (decision->runs_git && strv_has(&decision->operands, "worktree")))
        held_notes_in_folders(&process->session->workspace, &targets, &result->notes);
    if (moves && result->notes.count == notes_before)
        protection_explain_folders(process->instance->protection, &targets, &result->notes);
    if (decision->hints.writes_tree && !process->call->stage && !process->refusals)
        protection_explain_read_only(process->instance->protection, &result->notes);
    if ((decision->runs_git || result->exit_code == GIT_FATAL_STATUS) &&
        !protection_is_corrected(process->instance->protection))
        held_notes_on_removals(&process->session->workspace, &result->notes);
}

static void explain_hidden(const struct process *process, struct result *result)
{
    AUTO_STRV struct strv targets = {0};
    process_list_targets(process, &targets);
    protection_explain_hidden(process->instance->protection, &targets, &result->notes);
}

void process_explain(struct process *process, struct result *result)
{
    struct instance *instance = process->instance;
    bool failed = result->ran && result->status == STATUS_OK && result->exit_code != 0;
    if (failed && process->call && process->call->intent.command && !process->helper && !process->refusals)
        call_explain_failure(process->call, &instance->view, instance->guarantees & GUARANTEE_MEDIATOR,
                             &result->notes);
    /* A client that finds no network may try again until its time is up. */
    if (result->status == STATUS_TIMEOUT && process->call && process->call->decision.misses_network)
        strv_add_all(&result->notes, &process->call->decision.withheld);
    if (process->call && result->ran && !process->helper)
        call_explain_setup(process->call, instance, process->directory, failed, &result->notes);
    if (process->call && result->ran && instance->write && !failed)
        call_explain_installs(process->call, &instance->view, process->opened, &result->notes);
    if (failed && process->call && instance->write)
        explain_protected(process, result);
    sandbox_explain(instance->sandbox, failed, &result->notes);
    if (!process->helper)
        network_notes(executor_network(process->session->executor), process->network_mark, &result->notes);
    if (failed && instance->protection)
        explain_git(process, result);
    if (instance->protection && process->call && process->call->decision.hints.archives_git &&
        protection_has_private_git(instance->protection))
        strv_add(&result->notes,
                 "In this call .git had only new objects, so an archive of it lacks the history. "
                 "`git bundle` has it all, and so has .git under --revoke git:write.");
    if (result->ran && instance->protection && process->call && process->call->decision.hints.moves_by_git)
        explain_hidden(process, result);
    if (failed && process->call && process->call->decision.hints.signals &&
        session_has_jobs(process->session))
        strv_add(&result->notes, "A command cannot see or signal the processes of another call. The `job` "
                                 "tool ends a background job.");
}

static bool has_lost_folder(const struct process *process, const char *path)
{
    const struct decision *decision = process->call ? &process->call->decision : NULL;
    const char *named =
        decision && decision->hints.removes ? path_within(path, &decision->written_paths) : NULL;
    const struct protection *protection = process->instance->protection;
    AUTO_FREE char *folder = path_parent(path);
    return !protection_is_corrected(protection) &&
           ((named && !text_equal(named, path) && !path_exists_on_host(named)) ||
            (protection_housed_new(protection, path) && !path_exists_on_host(folder)));
}

void process_explain_unseen(const struct process *process, struct result *result)
{
    const struct workspace *workspace = &process->session->workspace;
    const struct protection *protection = process->instance->protection;
    const struct mediation *mediation = protection_mediation(protection);
    const struct script_hints *hints =
        process->call ? &process->call->decision.hints : &(struct script_hints){0};
    bool failed = result->exit_code != 0, is_missed_by_git = false;
    bool by_git = protection_changed_git(protection) || (process->call && process->call->decision.runs_git);
    AUTO_STRV struct strv paths = {0}, targets = {0}, unseen = {0}, homeless = {0};
    if (!result->ran || process->helper ||
        !(mediation || failed || by_git || hints->removes ||
          (process->instance->write && protection_unmounted(protection)->count)))
        return;
    held_list_new(workspace, &paths);
    if (paths.count && failed && process->call) {
        process_list_targets(process, &targets);
        strv_add_all(&targets, &process->call->decision.named_paths);
    }
    STRV_FOREACH (path, &paths) {
        AUTO_FREE char *folder = path_parent(path);
        enum draft_sight sight = mediation_sight(mediation, path);
        bool is_wanted = by_git || strv_has(&targets, path) || strv_has(&targets, folder);
        if (!held_is_for_calls(workspace, path) || (strstr(path, "/.git/hooks/") && (mediation || !failed)))
            continue;
        if (has_lost_folder(process, path)) {
            strv_add(&homeless, path);
        } else if (protection_showed_new(protection, path)
                       ? !strv_has(protection_unmounted(protection), path)
                       : sight == DRAFT_UNSEEN || (is_wanted && !mediation_showed(mediation, path))) {
            /* A call that saw the file is told only if it made it. */
            strv_add(&unseen, path);
            is_missed_by_git |= sight == DRAFT_UNSEEN && protection_changed_git(protection) &&
                                !protection_is_corrected(protection);
        }
    }
    quarantine_note_paths(
        &result->notes,
        "These protected files are new, and missing from their folders until they are applied", &unseen,
        is_missed_by_git ? "git did not see them in this call, so what it staged or committed lacks them. "
                           "Run `git add` as a call of its own."
                         : "A build, script or job does not see them. A later `git add`, or a command that "
                           "names one, does.");
    quarantine_note_paths(
        &result->notes, "The call moved or removed the folders of these held new files without them",
        &homeless, "They stay held where they were. Move or remove them with a command that names them.");
}
