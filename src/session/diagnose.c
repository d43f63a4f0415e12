/* `stile doctor`. The sandbox is judged by running one, and by asking the kernel about the command in it. */
#include "session/state.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/kernel.h"
#include "base/process.h"
#include "session/process.h"
#include "tools/terminal/capture.h"
#include "tools/web/web.h"
#include "view/left_out.h"

#define PROBE_PATIENCE (30 * SECOND)

/* Each line must be in the command's /proc/self/status. */
static const struct {
    const char *name, *line, *detail;
    enum {
        ALWAYS,
        WITH_NAMESPACES,
        WITHOUT_NAMESPACES
    } when;
} facts[] = {
    {"no-capabilities", "CapBnd:\t0000000000000000", "the command has none, and can gain none",
     WITH_NAMESPACES},
    {"no-capabilities", "CapPrm:\t0000000000000000", "the command has none", WITHOUT_NAMESPACES},
    {"no-new-privs", "NoNewPrivs:\t1", "setuid programs give nothing"},
    {"seccomp", "Seccomp:\t2", "system calls are held to an allow-list"},
};

/* As in the table in docs/threat-model.md. */
static const char *const lacks[] = {
    "waived: a command can learn the names, sizes and times of outside files, which processes exist, and "
    "this machine's mounts and connections",
    "waived: the loopback is the host's, so the host can reach a command's ports, and they share the numbers",
    "waived: /tmp is on disk and has no size limit, and a command's processes outlive its init if that is "
    "killed from outside",
    "waived: there is no --stage, --open-network, host cache, UDP, System V IPC, inner Landlock or 32-bit "
    "program",
    NULL};

static void report_error(struct health_report *report, const char *name, enum health health,
                         const struct error *error)
{
    AUTO_FREE char *detail = xformat("%s: %s", error->step, error->cause);
    report->add(report, name, health, detail, error->remedy);
}

static void diagnose_landlock(const struct policy *policy, struct health_report *report)
{
    struct error error;
    int abi = policy->waive_landlock ? 0 : sandbox_landlock_abi(&error);
    AUTO_FREE char *detail = xformat("ABI %d", abi);
    if (abi < 0)
        report_error(report, "landlock", HEALTH_FAILED, &error);
    else if (abi == 0)
        report->add(report, "landlock", HEALTH_NOTICE, "waived", NULL);
    else if (abi < LANDLOCK_ABI_REFER)
        report->add(report, "landlock", HEALTH_NOTICE,
                    "ABI 1: files cannot be renamed or linked from one folder to another",
                    "Use Linux 5.19 or later");
    else
        report->add(report, "landlock", HEALTH_OK, detail, NULL);
    if (abi >= LANDLOCK_ABI_RESOLVE_UNIX || policy->waive_namespaces)
        report->add(report, "unix-sockets", HEALTH_OK, "a host socket inside a root cannot be connected to",
                    NULL);
    else
        report->add(
            report, "unix-sockets", policy->require_unix_sockets ? HEALTH_FAILED : HEALTH_NOTICE,
            "a host socket inside a root or a --read folder can be connected to, unless stile knows of it",
            "Keep such sockets elsewhere, pass --hide for them, or use a kernel with Landlock ABI 9");
}

static int probe(struct session *session, struct capture *status, struct result *result, struct error *error)
{
    struct call call;
    struct process *process;
    char *argv[] = {"bash", "-c", "echo \"$(</proc/self/status)\"", NULL};
    struct process_request request = {.command = {.argv = argv, .input = -1, .out = capture_sink(status)}};
    call_init(&call, session, "doctor", &(struct caller){.cancel_fd = -1}, result);
    int r;
    if ((r = executor_ensure_setup(session->executor, error)) < 0 ||
        (r = process_open(&call, &request, &process, error)) < 0 ||
        (r = process_launch(process, &request.command, NULL, -1, error)) < 0)
        return r;
    process_wait(process, PROBE_PATIENCE, -1, result);
    return 0;
}

/* The command writes nothing, so its mediator needs no rules. */
static void diagnose_mediator(struct session *session, struct instance *instance,
                              struct health_report *report)
{
    char *argv[] = {"bash", "-c", "", NULL};
    struct release release = {executor_shell(session->executor),
                              argv,
                              executor_environment(session->executor),
                              "/",
                              {-1, -1, -1},
                              -1};
    struct supervision supervision = {clock_now() + PROBE_PATIENCE, -1};
    struct error error;
    protection_ask(instance->protection, &instance->view, MEDIATE_WRITES, &release);
    int r = sandbox_release(instance->sandbox, &release, &error),
        listener = sandbox_take_listener(instance->sandbox);
    bool available = listener >= 0;
    if (r == 0)
        r = protection_attach(instance->protection, &(struct attachment){instance->sandbox, listener, -1},
                              &error);
    if (r < 0 || sandbox_wait(instance->sandbox, &supervision, &(struct outcome){0}, &error) < 0)
        report_error(report, "mediator", HEALTH_FAILED, &error);
    else if (available)
        report->add(report, "mediator", HEALTH_OK,
                    "a lasting call's writes are known from yours, and protected ones are held", NULL);
    else
        report->add(
            report, "mediator", HEALTH_NOTICE,
            "there is none, so a command's edit to a protected file is refused, and a job's changes include "
            "yours",
            "It needs Landlock, Linux 5.19 or later, no outer seccomp listener, and no root beneath /dev");
    protection_detach(instance->protection);
}

static void diagnose_caches(const struct instance *instance, struct health_report *report)
{
    const struct view *view = &instance->view;
    for (const struct view_entry *entry = view->entries; entry < view->entries + view->count; entry++) {
        struct statx status;
        AUTO_CLOSE int fd =
            entry->kind == VIEW_CACHE ? root_open(sandbox_root(instance->sandbox), entry->path, O_PATH) : -1;
        if (fd < 0 ||
            (statx(fd, "", AT_EMPTY_PATH, 0, &status) == 0 && status.stx_attributes & STATX_ATTR_MOUNT_ROOT))
            continue;
        AUTO_FREE char *detail =
            xformat("no private layer can be put over %s, so commands start without it", entry->source);
        report->add(report, "caches", HEALTH_NOTICE, detail,
                    "It takes overlayfs, and a state folder (XDG_STATE_HOME) that is on a local disk and not "
                    "on an overlay");
        return;
    }
}

/* Only a sandbox that may write has the covers, and so meets what is wrong with them. */
static void diagnose_writing(struct session *session, struct health_report *report)
{
    struct instance *instance;
    struct error error;
    if (executor_take(session->executor, &(struct instance_request){.write = true}, &instance, &error) < 0) {
        report_error(report, "protected-files",
                     session->policy->mode == MODE_SAFE ? HEALTH_NOTICE : HEALTH_FAILED, &error);
        return;
    }
    AUTO_STRV struct strv notes = {0};
    diagnose_caches(instance, report);
    /* Without namespaces, the command that has run had one. */
    if (!session->policy->waive_namespaces)
        diagnose_mediator(session, instance, report);
    if (protection_finish(instance->protection, false, &notes, &error) < 0)
        report_error(report, "protected-files", HEALTH_FAILED, &error);
    executor_return(session->executor, instance);
}

static void diagnose_sandbox(struct session *session, struct health_report *report)
{
    AUTO_CAPTURE struct capture status = {.limit = 16 * KIB};
    AUTO(result_free) struct result result = {0};
    AUTO_BUF struct buf text = {0};
    struct error error;
    if (probe(session, &status, &result, &error) < 0) {
        report_error(report, "sandbox", HEALTH_FAILED, &error);
        return;
    }
    capture_take(&status, &text);
    if (result.status != STATUS_OK || result.exit_code != 0) {
        report->add(report, "sandbox", HEALTH_FAILED, result.reason ? result.reason : buf_text(&text),
                    "Check that bash runs, and that the limits leave it room");
        return;
    }
    bool plain = session->policy->waive_namespaces;
    report->add(report, "sandbox", HEALTH_OK,
                plain ? "a command ran under Landlock, seccomp and the mediator"
                      : "a command ran in new user, mount, pid, IPC, UTS, network and cgroup namespaces",
                NULL);
    for (const char *const *lack = lacks; plain && *lack; lack++)
        report->add(report, "namespaces", HEALTH_NOTICE, *lack,
                    lack[1]
                        ? NULL
                        : "Run `stile doctor` without --waive namespaces to see whether they could be used");
    for (size_t i = 0; i < COUNT(facts); i++) {
        if (facts[i].when == (plain ? WITH_NAMESPACES : WITHOUT_NAMESPACES))
            continue;
        bool holds = strstr(buf_text(&text), facts[i].line);
        report->add(report, facts[i].name, holds ? HEALTH_OK : HEALTH_FAILED,
                    holds ? facts[i].detail : "the kernel does not report it for the command", NULL);
    }
    diagnose_writing(session, report);
}

/* A policy may well name a file that this workspace lacks, so a call says nothing. But it may be a slip. */
static void diagnose_hidden(const struct workspace *workspace, struct health_report *report)
{
    STRV_FOREACH (path, &workspace->hidden) {
        AUTO_FREE char *detail = xformat("%s does not exist, so nothing is hidden there", path);
        if (!path_exists_on_host(path))
            report->add(report, "hide", HEALTH_NOTICE, detail, "Check its spelling");
    }
}

static void diagnose_settings(const struct workspace *workspace, struct health_report *report)
{
    AUTO(view_free) struct view view = {0};
    AUTO(git_sources_free) struct git_sources sources = {0};
    git_identity_add(workspace, NULL, &view, &sources);
    left_out_list(workspace, NULL, &sources.notes);
    left_out_list_keys(workspace, &sources.notes);
    STRV_FOREACH (note, &sources.notes)
        report->add(report, "settings", HEALTH_NOTICE, note, NULL);
}

static void diagnose_search(const struct session *session, struct health_report *report)
{
    AUTO_FREE char *path = program_find("rg", &session->workspace.roots);
    report->add(report, "search_files", path ? HEALTH_OK : HEALTH_NOTICE,
                path ? path : "ripgrep is not on PATH", path ? NULL : "Install ripgrep");
}

void session_diagnose(const struct policy *policy, struct health_report *report)
{
    /* What has a line of its own is waived here if it is missing, so that it does not hide the state of the
     * rest. */
    struct policy probing = *policy;
    struct session *session;
    struct error error;
    probing.waive_cgroup = true;
    probing.waive_landlock =
        policy->waive_landlock || (!policy->waive_namespaces && sandbox_landlock_abi(&error) < 0);
    probing.require_unix_sockets = false;
    probing.stage &= policy->waive_namespaces; /* which is an error */
    probing.checkpoint = CHOICE_OFF;
    if (session_open(&probing, SESSION_CALL, &session, &error) < 0) {
        report_error(report, "workspace", HEALTH_FAILED, &error);
        return;
    }
    const struct strv *roots = &session->workspace.roots;
    report->add(report, "workspace", HEALTH_OK, session->workspace.path, NULL);
    cgroup_diagnose(&policy->limits, policy->waive_cgroup, roots, report);
    struct cgroup_tree *cgroups = NULL;
    probing.waive_cgroup = policy->waive_cgroup || cgroup_tree_open(&policy->limits, false, roots,
                                                                    NO_SCOPE_WAIT_TASK, &cgroups, &error) < 0;
    cgroup_tree_close(cgroups);
    diagnose_landlock(policy, report);
    diagnose_sandbox(session, report);
    if (session_record(session, "doctor", NULL, &error) < 0)
        report_error(report, "audit", HEALTH_FAILED, &error);
    else
        report->add(report, "audit", HEALTH_OK, session->workspace.state, NULL);
    diagnose_hidden(&session->workspace, report);
    diagnose_settings(&session->workspace, report);
    diagnose_search(session, report);
    credentials_diagnose(executor_credentials(session->executor), report);
    network_diagnose(policy, roots, report);
    web_diagnose(policy, roots, report);
    session_close(session);
}
