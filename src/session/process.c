#include "session/process.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/path.h"
#include "base/text.h"
#include "sandbox/tty.h"
#include "workspace/environment.h"
#include "workspace/spelling.h"

/* Large, so that programs neither wrap their lines nor page them. */
#define PTY_ROWS 1000
#define PTY_COLUMNS 200

static bool protection_ready(struct watch *watch, short events)
{
    (void)events;
    struct process *process = watch->context;
    int r = protection_check(process->instance->protection, &process->breach);
    watch->fd = protection_fd(process->instance->protection);
    return r == 0;
}

int process_open(struct call *call, const struct process_request *request, struct process **process,
                 struct error *error)
{
    struct session *session = call->session;
    bool helper = request->view == PROCESS_HELPER;
    struct instance *instance;
    int r;
    if ((r = executor_check_fatal(session->executor, error)) < 0 ||
        (r = executor_check_sandbox(session->executor, false, error)) < 0 ||
        (!helper && (r = call_checkpoint(call, request->background, request->timeout, error)) < 0))
        return r;
    struct instance_request wanted = call_instance(call, INSTANCE_COMMAND);
    if (helper)
        wanted = (struct instance_request){INSTANCE_HELPER, .helper = request->command.argv[0],
                                           .memory = request->memory};
    if ((r = executor_take(session->executor, &wanted, &instance, error)) < 0)
        return r;
    if (instance->protection && call->decision.hints.pushes)
        protection_expect_push(instance->protection);
    *process = xalloc(sizeof **process);
    **process = (struct process){
        .session = session,
        .call = call,
        .number = call->number,
        .instance = instance,
        .background = request->background,
        .lasting = request->background || request->lasting,
        .helper = helper,
        .opened = clock_of_files(),
        .may_run_git = text_equal(call->decision.class_name, "complex"),
        .network = !helper && call->decision.profile.capabilities & CAP_NETWORK,
        .protection_watch = {-1, POLLIN, protection_ready, *process},
        .outputs = {{.fd = -1}, {.fd = -1}},
    };
    (*process)->refusals = request->explain ? refusals_new(*process) : NULL;
    /* It is served first, so that a stopped command is not continued after a cover fell away. */
    process_watch(*process, &(*process)->protection_watch);
    return 0;
}

static void process_free(struct process *process)
{
    if (process->instance->protection)
        protection_detach(process->instance->protection);
    refusals_free(process->refusals);
    strv_free(&process->foreign);
    free(process->directory);
    fd_close(&process->outputs[0].fd);
    fd_close(&process->outputs[1].fd);
    executor_return(process->session->executor, process->instance);
    free(process);
}

void process_abandon(struct process *process)
{
    struct error error;
    if (process->instance->protection && protection_finish(process->instance->protection, false,
                                                           &process->call->tool.result->notes, &error) < 0)
        strv_add_owned(&process->call->tool.result->notes, error_message(&error));
    process_free(process);
}

void process_watch(struct process *process, struct watch *watch)
{
    if (process->supervision.watch_count == SANDBOX_WATCH_MAX)
        abort();
    process->supervision.watches[process->supervision.watch_count++] = watch;
}

/* Returns whether there may be more to read right now. */
static bool pass_output(struct watch *watch)
{
    const struct sink *sink = watch->context;
    char bytes[64 * KIB];
    ssize_t got = read(watch->fd, bytes, sizeof bytes);
    if (got > 0)
        sink->write(sink->context, bytes, (size_t)got);
    else if (got == 0 || (errno != EAGAIN && errno != EINTR))
        fd_close(&watch->fd);
    return got > 0;
}

static bool output_ready(struct watch *watch, short events)
{
    (void)events;
    pass_output(watch);
    return true;
}

/* Returns the end that the command writes. It must be the command's own, for /dev/stdout to open. */
static int open_output(struct process *process, size_t index, struct sink sink)
{
    const struct workspace *workspace = &process->session->workspace;
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -errno;
    AUTO_CLOSE int writer = ends[1];
    process->sinks[index] = sink;
    process->outputs[index] = (struct watch){ends[0], POLLIN, output_ready, &process->sinks[index]};
    process_watch(process, &process->outputs[index]);
    if (fcntl(ends[0], F_SETFL, O_NONBLOCK) < 0 ||
        (workspace->uid != geteuid() && fchown(writer, workspace->uid, workspace->gid) < 0))
        return -errno;
    return fd_take(&writer);
}

static void build_environment(const struct process *process, const struct command *command,
                              const char *directory, bool attended, struct strv *environment)
{
    if (process->helper)
        strv_split(environment, "PATH=/usr/bin:/bin LANG=C.UTF-8", ' ');
    else
        strv_add_all(environment, executor_environment(process->session->executor));
    const struct workspace *workspace = &process->session->workspace;
    AUTO_FREE char *spelled =
        spelling_apply(workspace, process->helper ? NULL : workspace->spelling, directory);
    environment_put(environment, "PWD", spelled);
    /* So that `git status` does not try to write an index that is read-only. */
    if (!process->helper && !protection_has_private_git(process->instance->protection) &&
        !environment_get(environment, "GIT_OPTIONAL_LOCKS"))
        environment_put(environment, "GIT_OPTIONAL_LOCKS", "0");
    if (!attended && !process->helper)
        environment_add_unattended(environment);
    for (size_t i = 0; command->environment && i < command->environment->count; i++)
        environment_set(environment, command->environment->items[i]);
}

static int release(struct process *process, struct release *exec_args, struct error *error)
{
    struct session *session = process->session;
    struct instance *instance = process->instance;
    int r;
    process->network_mark = network_mark(executor_network(session->executor));
    if (process->network && (r = network_attach(executor_network(session->executor),
                                                sandbox_network(instance->sandbox), error)) < 0)
        return r;
    if (process->refusals && (r = network_attach_empty(executor_network(session->executor),
                                                       sandbox_network(instance->sandbox), error)) < 0)
        return r;
    exec_args->dialer = network_dialer(executor_network(session->executor));
    if (instance->cgroup)
        cgroup_begin(instance->cgroup);
    return instance->protection ? process_release_protected(process, exec_args, error)
                                : sandbox_release(instance->sandbox, exec_args, error);
}

static int launch(struct process *process, const struct command *command, const int outputs[2], int terminal,
                  struct error *error)
{
    struct session *session = process->session;
    AUTO_CLOSE int out = outputs ? -1 : open_output(process, 0, command->out);
    AUTO_CLOSE int err = outputs || !command->err.write ? -1 : open_output(process, 1, command->err);
    if (!outputs && (out < 0 || (command->err.write && err < 0)))
        return error_from(error, out < 0 ? out : err, "connect streams", "cannot make a pipe");
    AUTO_STRV struct strv environment = {0};
    process->directory = xstrdup(command->directory ?: session->workspace.path);
    AUTO_FREE char *directory = process->helper ? xstrdup(command->directory ?: "/tmp")
                                                : workspace_to_alias(&session->workspace, process->directory);
    struct release exec_args = {
        .program =
            text_equal(command->argv[0], "bash") ? executor_shell(session->executor) : command->argv[0],
        .argv = command->argv,
        .environment = &environment,
        .directory = directory,
        .streams = {command->input, outputs ? outputs[0] : out,
                    outputs   ? outputs[1]
                    : err < 0 ? out
                              : err},
        .terminal = terminal,
        .may_be_covered = session->traits.is_agent,
    };
    build_environment(process, command, exec_args.directory, terminal == STDIN_FILENO && !process->background,
                      &environment);
    return release(process, &exec_args, error);
}

int process_launch(struct process *process, const struct command *command, const int outputs[2], int terminal,
                   struct error *error)
{
    int r = launch(process, command, outputs, terminal, error);
    if (r < 0) {
        process_abandon(process);
        return r;
    }
    executor_tidy(process->session->executor);

    if (process->background) {
        process->undo = TAKE(process->call->undo);
        process->call = NULL;
    }
    return 0;
}

/* Nobody could continue it. */
static void continue_at_once(void *process, int signal)
{
    if (signal == SIGTSTP)
        process_signal(process, SIGCONT, 0);
}

int process_launch_on_pty(struct process *process, const struct command *command, int *typed,
                          struct error *error)
{
    const struct workspace *workspace = &process->session->workspace;
    AUTO_CLOSE int inside = -1;
    int master = pty_open(sandbox_root(process->instance->sandbox).fd, &inside);
    process->sinks[0] = command->out;
    process->outputs[0] = (struct watch){master < 0 ? -1 : master, POLLIN, output_ready, &process->sinks[0]};
    if (master < 0 || fd_set_nonblocking(master) < 0 ||
        ioctl(master, TIOCSWINSZ, &(struct winsize){PTY_ROWS, PTY_COLUMNS}) < 0 ||
        (workspace->uid != geteuid() && fchown(inside, workspace->uid, workspace->gid) < 0) ||
        (*typed = fcntl(master, F_DUPFD_CLOEXEC, 0)) < 0) {
        int r = error_from(error, master < 0 ? master : -errno, "connect streams", "cannot make a pty");
        process_abandon(process);
        return r;
    }
    process_watch(process, &process->outputs[0]);
    process->supervision.stopped = continue_at_once;
    process->supervision.context = process;
    struct command on_pty = *command;
    on_pty.input = inside;
    return process_launch(process, &on_pty, (int[]){inside, inside}, STDIN_FILENO, error);
}

void process_signal(struct process *process, int signal, int64_t grace)
{
    int64_t *deadline = &process->supervision.deadline;
    sandbox_signal(process->instance->sandbox, signal);
    process->asked_to_end |= signal == SIGNAL_END_ALL;
    if (signal == SIGNAL_END_ALL && (!*deadline || clock_now() + grace < *deadline))
        *deadline = clock_now() + grace;
}

static void report_ending(const struct process *process, const struct outcome *outcome, int64_t timeout,
                          struct result *result)
{
    result->ran = true;
    result->status = STATUS_OK;
    result->exit_code = outcome->exit_code;
    result->signal = outcome->signal;
    result->wall = outcome->wall;
    result->cpu = outcome->cpu;
    if (process->breach.code) {
        result_fail(result, STATUS_FAILED, &process->breach);
    } else if (process->asked_to_end) {
        result_refuse(result, STATUS_CANCELLED, "the job %s on request",
                      outcome->ending == ENDED_BY_ITSELF ? "ended" : "was killed");
    } else if (outcome->ending == ENDED_BY_TIMEOUT) {
        result_refuse(result, STATUS_TIMEOUT, "the command was killed at its time limit of %g s",
                      (double)timeout / SECOND);
        result->limit = "timeout";
    } else if (outcome->ending != ENDED_BY_ITSELF) {
        result_refuse(result, STATUS_CANCELLED, "%s",
                      !process->background        ? "the command was cancelled, and killed"
                      : process->session->closing ? "the job was killed, because its session ended"
                                                  : "the job was killed on request");
    } else if (outcome->strays) {
        strv_format(
            &result->notes, "%u stray process%s still running when the command ended, and %s killed%s",
            outcome->strays, outcome->strays == 1 ? " was" : "es were", outcome->strays == 1 ? "was" : "were",
            process->session->traits.many_calls && !(process->call && process->call->tool.program)
                ? "; use `background` for what must keep running"
                : "");
    }
}

static void report_usage(const struct process *process, struct result *result)
{
    struct cgroup_usage usage = {.peak_memory = -1, .peak_tasks = -1, .throttled = -1};
    if (process->instance->cgroup)
        cgroup_account(process->instance->cgroup, result->wall, &usage, &result->notes);
    result->peak_memory = usage.peak_memory;
    result->peak_tasks = usage.peak_tasks;
    result->throttled = usage.throttled;
    if (usage.out_of_memory || usage.out_of_tasks)
        result->limit = usage.out_of_memory ? "memory" : "tasks";
    executor_list_enforced(process->session->executor, process->instance, &result->enforced);
}

/* The kernel does not say why it killed a process, and it counts in ticks, which the time here can fall short
 * of. */
static void note_cpu_limit(const struct process *process, struct result *result)
{
    uint64_t seconds = process->session->policy->limits.cpu_seconds;
    bool was_killed = result->signal == SIGKILL || result->exit_code == 128 + SIGKILL;
    if (was_killed && !result->limit && result->status == STATUS_OK &&
        (uint64_t)((result->cpu + result->cpu / 4 + SECOND / 4) / SECOND) >= seconds)
        strv_format(&result->notes,
                    "The command was killed after %.1f s of processor time. --cpu-seconds %" PRIu64
                    " kills a process at that limit.",
                    (double)result->cpu / SECOND, seconds);
}

static void finish_protection(struct process *process, struct result *result)
{
    struct protection *protection = process->instance->protection;
    struct error error;
    if (protection_finish(protection, process->killed, &result->notes, &error) < 0) {
        result_fail(result, STATUS_FAILED, &error);
        /* What is left in the journal, the next call tries again. */
        process->session->swept_cleanups = false;
    }
    process_explain_unseen(process, result);
    if (process->call && result->ran)
        call_explain_hooks(process->call, process->instance, &result->notes);
    if (protection_changed_git(protection))
        undo_note_git_changes(process->call ? process->call->undo : process->undo);
}

static void finish(struct process *process, struct result *result)
{
    struct instance *instance = process->instance;
    note_cpu_limit(process, result);
    executor_keep_settings(process->session->executor, instance, &result->notes);
    process_explain(process, result);
    if (instance->protection)
        finish_protection(process, result);
    ownership_explain(process, result);
    if (process->refusals)
        refusals_report(process->refusals, result);
    if (process->background) {
        undo_after(process->undo, result);
        session_record_outcome(process->session, "job_ended", process->number, result);
    }
}

void process_wait(struct process *process, int64_t timeout, int cancel_fd, struct result *result)
{
    struct outcome outcome;
    struct error error;
    if (process->instance->protection)
        process->protection_watch.fd = protection_fd(process->instance->protection);
    process->supervision.deadline = timeout ? clock_now() + timeout : 0;
    process->supervision.cancel_fd = cancel_fd;
    int r = sandbox_wait(process->instance->sandbox, &process->supervision, &outcome, &error);
    /* Bounded, in case the command handed its pipe to a process of another call. */
    for (size_t i = 0; i < COUNT(process->outputs); i++)
        for (int reads = 0; reads < 32 && process->outputs[i].fd >= 0 && pass_output(&process->outputs[i]);)
            reads++;
    if (r < 0) {
        /* Without its mediator, the command cannot even enter its directory. */
        result_fail(result, STATUS_FAILED, process->breach.code && r != -ECHILD ? &process->breach : &error);
    } else {
        process->killed = outcome.ending != ENDED_BY_ITSELF || outcome.strays || outcome.signal;
        report_ending(process, &outcome, timeout, result);
        report_usage(process, result);
    }
    if (r == -ECHILD)
        executor_fail_fatally(process->session->executor, &error);
    else
        finish(process, result);
    process_free(process);
}
