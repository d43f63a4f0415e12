/* Notes on why something failed. They come from the view, never from a command's output. */
#include "session/state.h"

#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/path.h"
#include "base/text.h"
#include "policy/credentials.h"
#include "protect/judge.h"
#include "view/git_identity.h"

#define PATH_NOTES_MAX 3

/* What keeps a call from a path. */
enum obstacle {
    OBSTACLE_NONE,
    OBSTACLE_STATE,
    OBSTACLE_HIDDEN,
    OBSTACLE_MAY_BE_SECRET,
    OBSTACLE_PROTECTED,
    OBSTACLE_HOLDABLE,     /* protected, but a file tool's change would be held */
    OBSTACLE_NOT_WRITABLE, /* in a root */
    OBSTACLE_READ_ONLY,    /* elsewhere */
    OBSTACLE_NO_PROC,
    OBSTACLE_CREDENTIALS,
    OBSTACLE_UNSEEN,
    OBSTACLE_UNSEEN_FOR_WRITING,
};

static enum obstacle find_unseen(const struct workspace *workspace, const char *path, bool write)
{
    AUTO_FREE char *parent = path_parent(path);
    bool exists = access(path, F_OK) == 0;
    if (!exists && !(write && access(parent, F_OK) == 0))
        return OBSTACLE_NONE;
    if (credential_store(path, workspace->home))
        return exists ? OBSTACLE_CREDENTIALS : OBSTACLE_NONE;
    return write ? OBSTACLE_UNSEEN_FOR_WRITING : OBSTACLE_UNSEEN;
}

/* `refusal` completes "it is protected: ". */
static enum obstacle find_obstacle(const struct workspace *workspace, const struct view *view,
                                   const char *path, bool write, const char **refusal)
{
    if (path_beneath(path, workspace->state_root))
        return OBSTACLE_STATE;
    if (path_within(path, &workspace->hidden))
        return OBSTACLE_HIDDEN;
    if (path_within(path, &workspace->roots)) {
        if (write && (*refusal = judge_refusal(workspace, path)))
            return judge_may_hold(workspace, path) ? OBSTACLE_HOLDABLE : OBSTACLE_PROTECTED;
        return write && !path_within(path, &workspace->writable) ? OBSTACLE_NOT_WRITABLE : OBSTACLE_NONE;
    }
    const struct view_entry *entry = view_find(view, path);
    if (path_beneath(path, "/proc") && (!entry || entry->kind != VIEW_PROC))
        return write ? OBSTACLE_NONE : OBSTACLE_NO_PROC;
    if (!entry || entry->kind == VIEW_SEALED)
        return find_unseen(workspace, path, write);
    /* Scratch space and HOME are private, so the host's files there are not shown either. */
    if (entry->kind == VIEW_SHARED || view_traits(entry->kind)->is_home)
        return text_equal(path, entry->path) ||
                       (write && (entry->kind == VIEW_SHARED || access(path, F_OK) < 0))
                   ? OBSTACLE_NONE
                   : find_unseen(workspace, path, write);
    if (entry->kind == VIEW_HIDE)
        return OBSTACLE_MAY_BE_SECRET;
    return write && view_kind_shows_host(entry->kind) && entry->kind != VIEW_WRITE &&
                   entry->kind != VIEW_CACHE
               ? OBSTACLE_READ_ONLY
               : OBSTACLE_NONE;
}

static char *describe(enum obstacle obstacle, const char *path, const char *refusal)
{
    switch (obstacle) {
    case OBSTACLE_NONE:
        break;
    case OBSTACLE_STATE:
        return xformat("%s is stile's own state, which no call can see", path);
    case OBSTACLE_HIDDEN:
        return xformat("%s is hidden by --hide or the policy's \"hide\", so it looks empty and is read-only",
                       path);
    case OBSTACLE_MAY_BE_SECRET:
        return xformat("%s is hidden, since it may hold a secret", path);
    case OBSTACLE_PROTECTED:
        return xformat("%s is protected: %s", path, refusal);
    case OBSTACLE_HOLDABLE:
        return xformat(
            "%s is protected: %s. A change by write_file or patch, or by a command under --mediate, is "
            "held for the operator instead of refused",
            path, refusal);
    case OBSTACLE_NOT_WRITABLE:
        return xformat("%s is read-only, since --writable does not list it", path);
    case OBSTACLE_READ_ONLY:
        return xformat("%s is read-only in the sandbox; --add-dir would let a folder be written", path);
    case OBSTACLE_NO_PROC:
        return xstrdup("the file tools do not see /proc; a command can read the sandbox's own");
    case OBSTACLE_CREDENTIALS:
        return xformat("the host's %s is not shown, since it is or holds private data; "
                       "only the operator's --read would show it",
                       path);
    case OBSTACLE_UNSEEN:
        return xformat("%s is outside the sandbox's view; --read %s would show it", path, path);
    case OBSTACLE_UNSEEN_FOR_WRITING:
        return xformat(
            "%s is outside the workspace; --read would show it, and --add-dir would let it be written", path);
    }
    return NULL;
}

char *session_explain_path(const struct session *session, const struct view *view, const char *path,
                           bool write)
{
    const char *refusal = "";
    enum obstacle obstacle = find_obstacle(&session->workspace, view, path, write, &refusal);
    return describe(obstacle, path, refusal);
}

bool session_is_unseen(const struct session *session, const struct view *view, const char *path)
{
    const char *refusal;
    return find_obstacle(&session->workspace, view, path, false, &refusal) == OBSTACLE_UNSEEN;
}

enum remedy session_find_remedy(const struct session *session, const struct view *view, const char *path,
                                bool write)
{
    const char *refusal;
    switch (find_obstacle(&session->workspace, view, path, write, &refusal)) {
    case OBSTACLE_NONE:
        return REMEDY_NOT_NEEDED;
    case OBSTACLE_STATE:
    case OBSTACLE_CREDENTIALS:
        return REMEDY_UNTOLD;
    case OBSTACLE_UNSEEN:
        return REMEDY_READ;
    case OBSTACLE_UNSEEN_FOR_WRITING:
        return REMEDY_ADD_DIR;
    case OBSTACLE_READ_ONLY:
        return path_within(path, &session->workspace.read) ? REMEDY_ADD_DIR : REMEDY_NONE;
    default:
        return REMEDY_NONE;
    }
}

/* As in `tar -cf ../a.tar .` or `cmake -B ../build`. A word such as /api may be no path at all. */
static bool looks_like_output(const struct call *call, const char *path)
{
    AUTO_FREE char *folder = path_parent(path);
    return call->decision.profile.capabilities & CAP_WORKSPACE_WRITE && !call->decision.written_paths.count &&
           folder[1] &&
           (strchr(path_name(path), '.') || path_is_child(call->session->workspace.path, folder)) &&
           !path_within(path, &call->session->workspace.roots) && !path_exists_on_host(path);
}

void call_explain_failure(const struct call *call, const struct view *view, bool is_mediated,
                          struct strv *notes)
{
    const struct decision *decision = &call->decision;
    /* The decision's own notes tell of the first path that each of these keeps from being read. */
    unsigned told = 1U << OBSTACLE_CREDENTIALS | (decision->misses_path ? 1U << OBSTACLE_UNSEEN : 0);
    unsigned count = 0;
    STRV_FOREACH (path, &decision->named_paths) {
        bool write = strv_has(&decision->written_paths, path) || looks_like_output(call, path);
        const char *refusal = "";
        enum obstacle obstacle = find_obstacle(&call->session->workspace, view, path, write, &refusal);
        if (obstacle == OBSTACLE_HOLDABLE && is_mediated)
            continue;
        if (!write && told & 1U << obstacle) {
            told &= ~(1U << obstacle);
        } else if (obstacle != OBSTACLE_NONE) {
            AUTO_FREE char *note = describe(obstacle, path, refusal);
            strv_add_once(notes, note);
            if (++count == PATH_NOTES_MAX)
                break;
        } else if (notes->count < PATH_NOTES_MAX) {
            session_explain_link(call->session, view, path, write, notes);
        }
    }
    strv_add_all(notes, &decision->withheld);
}

/* As in `cat ~/notes | head`. A person at a terminal has seen the command's own complaint. */
void call_explain_success(const struct call *call)
{
    struct result *result = call->tool.result;
    if (call->decision.misses_path && call->session->traits.serves_tools && result->status == STATUS_OK)
        strv_add_once(&result->notes, call->decision.withheld.items[0]);
}

void session_explain_signing(const struct session *session, struct strv *notes)
{
    AUTO(git_signing_free) struct git_signing signing = {0};
    git_identity_read_signing(&session->workspace, &signing);
    if ((signing.signs_commits || signing.signs_tags || signing.signs_annotated_tags) &&
        !session->policy->credentials.sign_commits)
        strv_add_once(notes, "Your git settings ask for signatures, and no key is inside. If git failed to "
                             "sign, --sign-commits would sign with your ssh key, and git's own --no-gpg-sign "
                             "would leave it unsigned.");
}
