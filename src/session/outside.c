/* What host:read shows. The decision judged each path as it was written. Here it is judged again as it
 * resolves, and a folder is searched for what must stay covered inside it. */
#include "session/state.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/path.h"
#include "base/resolve.h"
#include "base/text.h"
#include "policy/credentials.h"
#include "view/search.h"

/* A folder past one of these is not shown. The entries are counted over the whole call. */
#define ENTRIES_MAX 200000
#define COVERS_MAX 256
#define DEPTH_MAX 64

struct outside_search {
    const struct session *session;
    size_t entries;
    struct strv covers;
    bool only_endpoints; /* the operator has named the folder, with what is private in it */
};

static bool is_settled(const struct session *session, const char *path)
{
    return strv_has(&session->visible, path) || strv_has(&session->workspace.hidden, path) ||
           text_equal(path, session->workspace.state_root);
}

static bool cover(struct outside_search *search, const char *path)
{
    strv_add(&search->covers, path);
    return search->covers.count <= COVERS_MAX;
}

/* False if the folder is past a limit. A link needs no cover: it leads only to what the view shows. */
static bool search_folder(struct outside_search *search, int parent, const char *name, const char *path,
                          unsigned depth)
{
    AUTO_DIR DIR *folder = folder_open(parent, name);
    /* The files of a folder that cannot be listed may still open by name. */
    if (!folder)
        return errno == ENOENT || cover(search, path);
    for (struct dirent *entry; (entry = folder_next(folder));) {
        bool covered = entry->d_type == DT_SOCK || entry->d_type == DT_FIFO ||
                       (!search->only_endpoints && credential_name(entry->d_name));
        if (++search->entries > ENTRIES_MAX)
            return false;
        if (entry->d_type == DT_LNK || (!covered && entry->d_type != DT_DIR))
            continue;
        AUTO_FREE char *inner = path_join(path, entry->d_name);
        if (is_settled(search->session, inner))
            continue;
        if (depth == DEPTH_MAX || strlen(inner) >= PATH_MAX ||
            !(covered ? cover(search, inner)
                      : search_folder(search, dirfd(folder), entry->d_name, inner, depth + 1)))
            return false;
    }
    return true;
}

static bool add_covers(struct call *call, struct outside_search *search, const char *folder)
{
    struct strv *notes = &call->tool.result->notes;
    bool searched = search_folder(search, AT_FDCWD, folder, folder, 0);
    AUTO_STRV struct strv covers = search->covers;
    search->covers = (struct strv){0};
    if (!searched) {
        strv_format(notes,
                    "%s is not shown: it is too large for host:read to rule out credentials in it; name a "
                    "smaller part, or use --read",
                    folder);
        return false;
    }
    STRV_FOREACH (path, &covers)
        view_add(&call->extra_view, VIEW_HIDE, path, NULL);
    if (!covers.count)
        return true;
    AUTO_FREE char *first = text_visible(covers.items[0]);
    if (covers.count == 1)
        strv_format(notes, "%s looks empty, since it may be private; only --read shows it", first);
    else
        strv_format(notes, "%s and %zu more look empty, since they may be private; only --read shows them",
                    first, covers.count - 1);
    return true;
}

void call_show_outside(struct call *call)
{
    const struct workspace *workspace = &call->session->workspace;
    struct outside_search search = {call->session};
    STRV_FOREACH (path, &call->decision.profile.host_paths) {
        AUTO_STRV struct strv links = {0};
        AUTO_FREE char *real = resolve_path(path, false, &links);
        struct stat status;
        if (!real || stat(real, &status) < 0)
            continue;
        if (credential_store(real, workspace->home) || path_beneath(real, workspace->state_root) ||
            resolve_link_within(&links, &workspace->roots) ||
            !(S_ISREG(status.st_mode) || S_ISDIR(status.st_mode))) {
            strv_format(&call->tool.result->notes,
                        "%s is not shown: it leads to %s, which host:read never shows", path, real);
            continue;
        }
        bool in_root = path_within(real, &workspace->roots);
        if (!in_root && S_ISDIR(status.st_mode) && !is_settled(call->session, real) &&
            !add_covers(call, &search, real))
            continue;
        view_add_links(&links, &call->extra_view);
        if (!in_root)
            view_add(&call->extra_view, VIEW_READ, real, NULL);
    }
}

static const char *find_objection(const struct session *session, const struct view *view, const char *path)
{
    const struct workspace *workspace = &session->workspace;
    const struct view_entry *entry = view_find(view, path);
    if (path_beneath(path, workspace->state_root) || path_within(path, &workspace->hidden))
        return "is hidden";
    if (entry && view_kind_shows_host(entry->kind))
        return "is in the sandbox's view already";
    if (credential_store(path, workspace->home))
        return "is or holds private data";
    STRV_FOREACH (hidden, &workspace->hidden)
        if (path_beneath(hidden, path))
            return "holds a hidden path";
    for (entry = view->entries; entry < view->entries + view->count; entry++)
        if (path_beneath(entry->path, path))
            return "holds something that the sandbox has a mount for";
    return NULL;
}

int session_check_showable(const struct session *session, const struct view *view, const char *path,
                           struct error *error)
{
    struct outside_search search = {session, .only_endpoints = true};
    const char *objection = find_objection(session, view, path);
    struct stat status;
    if (stat(path, &status) < 0)
        return error_system(error, "allow", "%s", path);
    if (!objection && !S_ISREG(status.st_mode) &&
        (!S_ISDIR(status.st_mode) || !search_folder(&search, AT_FDCWD, path, path, 0) || search.covers.count))
        objection = "is or holds a socket or a named pipe, or cannot be searched for them";
    strv_free(&search.covers);
    if (!objection)
        return 0;
    (void)error_set(error, EPERM, "allow", "%s %s", path, objection);
    return error_remedy(error, "Name a smaller part, or start the agent again with --read");
}
