/* Notes on why something failed. They come from the view, never from a command's output. */
#include "session/state.h"

#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/path.h"
#include "base/text.h"
#include "policy/credentials.h"

#define PATH_NOTES_MAX 3

static char *explain_unseen(const struct session *session, const char *path, bool write)
{
    const struct workspace *workspace = &session->workspace;
    AUTO_FREE char *parent = path_parent(path);
    bool exists = access(path, F_OK) == 0;
    if (!exists && !(write && access(parent, F_OK) == 0))
        return NULL;
    if (credential_store(path, workspace->home))
        return exists ? xformat("the host's %s is not shown, since it is or holds private data; "
                                "only the operator's --read would show it",
                                path)
                      : NULL;
    if (write)
        return xformat(
            "%s is outside the workspace; --read would show it, and --add-dir would let it be written", path);
    return xformat("%s is outside the sandbox's view; --read %s would show it", path, path);
}

/* Scratch space and HOME are private, so the host's files there are not shown either. */
static bool is_private(const struct view_entry *entry)
{
    return entry->kind == VIEW_SHARED || entry->kind == VIEW_HOME || entry->kind == VIEW_DISPOSABLE_HOME;
}

char *session_explain_path(const struct session *session, const struct view *view, const char *path,
                           bool write)
{
    const struct workspace *workspace = &session->workspace;
    if (path_beneath(path, workspace->state_root))
        return xformat("%s is stile's own state, which no call can see", path);
    if (path_within(path, &workspace->hidden))
        return xformat("%s is hidden by --hide or the policy's \"hide\", so it looks empty and is read-only",
                       path);
    if (path_within(path, &workspace->roots)) {
        const char *refusal = write ? protection_refusal(workspace, path) : NULL;
        if (refusal)
            return xformat("%s is protected: %s", path, refusal);
        if (write && !path_within(path, &workspace->writable))
            return xformat("%s is read-only, since --writable does not list it", path);
        return NULL;
    }
    const struct view_entry *entry = view_find(view, path);
    if (path_beneath(path, "/proc") && (!entry || entry->kind != VIEW_PROC))
        return write ? NULL
                     : xstrdup("the file tools do not see /proc; a command can read the sandbox's own");
    if (!entry || entry->kind == VIEW_SEALED)
        return explain_unseen(session, path, write);
    if (is_private(entry))
        return text_equal(path, entry->path) || access(path, F_OK) < 0 ? NULL
                                                                       : explain_unseen(session, path, false);
    if (entry->kind == VIEW_HIDE)
        return xformat("%s is hidden, since it may hold a secret", path);
    if (write && view_kind_shows_host(entry->kind) && entry->kind != VIEW_WRITE)
        return xformat("%s is read-only in the sandbox; --add-dir would let a folder be written", path);
    return NULL;
}

static bool is_mentioned(const struct strv *notes, const char *path)
{
    STRV_FOREACH (note, notes)
        if (text_after(note, path) && note[strlen(path)] == ' ')
            return true;
    return false;
}

void call_explain_failure(const struct call *call, const struct view *view, struct strv *notes)
{
    const struct decision *decision = &call->decision;
    unsigned count = 0;
    STRV_FOREACH (path, &decision->named_paths) {
        bool write = strv_has(&decision->written_paths, path);
        bool told = !write && is_mentioned(&decision->withheld, path);
        AUTO_FREE char *note =
            !told && count < PATH_NOTES_MAX ? session_explain_path(call->session, view, path, write) : NULL;
        if (note) {
            strv_add_once(notes, note);
            count++;
        }
    }
    strv_add_all(notes, &decision->withheld);
}

/* As in `cat ~/notes | head`. A person at a terminal has seen the command's own complaint. */
void call_explain_success(const struct call *call)
{
    struct result *result = call->tool.result;
    if (call->decision.misses_path && call->session->kind != SESSION_RUN && result->status == STATUS_OK)
        strv_add_once(&result->notes, call->decision.withheld.items[0]);
}
