/* Notes on the parts of the operator's set-up that a command's programs would have used. */
#include "session/state.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/nofollow.h"
#include "base/path.h"
#include "base/process.h"
#include "base/text.h"
#include "policy/credentials.h"
#include "view/ecosystems.h"
#include "view/left_out.h"
#include "view/version_files.h"
#include "workspace/environment.h"
#include "workspace/quarantine.h"

#define SETTINGS_MAX MIB

bool call_runs_any(const struct call *call, const char *const *programs)
{
    STRV_FOREACH (program, &call->decision.programs)
        if (text_matches_any(program, programs))
            return true;
    return false;
}

/* Some files serve many tools, each with a section of its own. */
static bool has_settings(const char *path, const struct upward_settings *settings)
{
    static const char *const shared[] = {"*/pyproject.toml", "*/tox.ini", "*/setup.cfg", NULL};
    AUTO_BUF struct buf text = {0};
    if (!settings->mark && !text_matches_any(path, shared))
        return access(path, F_OK) == 0;
    AUTO_FREE char *header = xformat("%s%s",
                                     text_ends_with(path, ".toml")  ? "[tool."
                                     : text_ends_with(path, ".cfg") ? "[tool:"
                                                                    : "[",
                                     settings->programs[0]);
    return nofollow_read(AT_FDCWD, path, SETTINGS_MAX, &text) == 0 &&
           strstr(buf_text(&text), settings->mark ?: header);
}

static bool is_copied_from_home(const char *name)
{
    static const char *const registries[] = {".cargo/*", "*mise.toml", NULL};
    return text_matches_any(name, registries) || text_matches_any(name, preference_files);
}

/* The nearest that counts and is not in the view, to be freed, or NULL. */
static char *find_unseen(const struct session *session, const struct view *view,
                         const struct upward_settings *settings, const char *folder)
{
    const char *home = path_beneath(session->workspace.home, folder);
    if (home && home[0])
        return NULL;
    for (const char *const *name = settings->names; *name; name++) {
        AUTO_FREE char *path = path_join(folder, *name);
        if ((home && is_copied_from_home(*name)) || !has_settings(path, settings))
            continue;
        const struct view_entry *entry = view_find(view, path);
        if (!path_within(path, &session->workspace.hidden) && !(entry && view_kind_shows_host(entry->kind)))
            return TAKE(path);
        if (!settings->adds_up)
            return NULL;
    }
    AUTO_FREE char *above = path_parent(folder);
    return find_unseen(session, view, settings, above);
}

static bool runs_shim(const struct call *call, const char *manager)
{
    STRV_FOREACH (name, &call->decision.programs) {
        AUTO_FREE char *program = program_find(name, &call->session->workspace.roots);
        if (program && text_equal(path_name(program), manager))
            return true;
    }
    return false;
}

static void explain_upward(const struct call *call, const struct view *view, const char *directory,
                           struct strv *notes)
{
    for (const struct upward_settings *settings = upward_settings; settings->programs; settings++) {
        bool is_named = call_runs_any(call, settings->programs);
        AUTO_FREE char *path = is_named || (settings->has_shims && version_shims_are_on_path())
                                   ? find_unseen(call->session, view, settings, directory)
                                   : NULL;
        AUTO_FREE char *shown =
            path && (is_named || runs_shim(call, settings->programs[0])) ? text_visible(path) : NULL;
        AUTO_FREE char *note =
            shown ? xformat(
                        "The command ran without %s, which is above the workspace and may change its result. "
                        "%s",
                        shown,
                        settings->mark
                            ? "If the workspace is a part of that project, start stile in its top folder."
                            : "--read would show it, and so would --repo if it is in the same repository.")
                  : NULL;
        if (note)
            strv_add_once(notes, note);
    }
}

static void explain_environment(const struct call *call, struct strv *notes)
{
    static const char *const installers[] = {"pip", "pip3", NULL};
    const struct workspace *workspace = &call->session->workspace;
    const char *path = environment_get(executor_environment(call->session->executor), "VIRTUAL_ENV");
    if (!path || path[0] != '/' || path_within(path, &workspace->roots) || !call_runs_any(call, installers))
        return;
    AUTO_FREE char *shown = text_visible(path);
    strv_format(notes,
                "The virtual environment %s is read-only; --add-dir would let packages be installed there.",
                shown);
}

/* What lands in a dot folder is mostly a tool's own, and is meant for later calls alone. */
static void explain_private_home(const struct call *call, const struct view *view, struct strv *notes)
{
    const char *home = call->session->workspace.home;
    AUTO_STRV struct strv paths = {0};
    STRV_FOREACH (path, &call->decision.written_paths) {
        struct stat status;
        const struct view_entry *entry = view_find(view, path);
        const char *inner = entry && view_traits(entry->kind)->is_home ? path_beneath(path, home) : NULL;
        if (inner && (inner[0] != '.' ||
                      (stat(path, &status) == 0 && S_ISREG(status.st_mode) && !credential_store(path, home))))
            strv_add_once(&paths, path);
    }
    quarantine_note_paths(notes, "Commands have a private HOME, so this did not change the host's", &paths,
                          "--add-dir would let a folder of the host's be written.");
}

/* As a shell makes them for <(...). */
static void explain_descriptors(const struct call *call, struct strv *notes)
{
    static const char *const others[] = {"/dev/fd/[3-9]", "/dev/fd/[1-9][0-9]*", "/proc/self/fd/[1-9][0-9]*",
                                         NULL};
    for (char *const *word = call->intent.request.argv; word && *word; word++) {
        const char *value = strchr(*word, '=');
        if (text_matches_any(value ? value + 1 : *word, others))
            strv_add_once(notes,
                          "A command gets only the three standard streams, so it cannot open what <(...) "
                          "or >(...) made outside. Write that inside -c '...' instead.");
    }
}

void call_explain_setup(const struct call *call, const struct instance *instance, const char *directory,
                        bool failed, struct strv *notes)
{
    const struct session *session = call->session;
    explain_upward(call, &instance->view, directory, notes);
    call_explain_links(call, &instance->view, directory, failed, notes);
    left_out_list(&session->workspace, &call->decision.programs, notes);
    if (call->decision.runs_git)
        strv_add_all(notes, &instance->git_sources.notes);
    explain_descriptors(call, notes);
    if (failed && !session->policy->no_host_caches && !session->policy->waive_namespaces)
        left_out_list_new_caches(&session->workspace, &call->decision.programs, &instance->view,
                                 session->opened, notes);
    if (failed)
        explain_environment(call, notes);
    else
        explain_private_home(call, &instance->view, notes);
    if (failed && call->decision.hints.installs_for_all)
        strv_add(notes, "The host's folders for installed programs are read-only. If the command had to "
                        "write there, give it a prefix in the workspace or in the private HOME, such as "
                        "~/.local, or have the operator install it.");
}
