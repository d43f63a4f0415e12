#include "protect/held_view.h"

#include <errno.h>
#include <fcntl.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/path.h"
#include "base/text.h"
#include "protect/held.h"
#include "protect/match.h"

/* For one call, once it runs. */
#define MOUNTS_MAX 4096

int held_make_stand_in(int folder, const char *name, mode_t type)
{
    int r = tree_remove(folder, name);
    if (r < 0)
        return r;
    return (type == S_IFDIR ? mkdirat(folder, name, 0555) : mknodat(folder, name, S_IFSOCK, 0)) < 0 ? -errno
                                                                                                    : 0;
}

struct shown_edit {
    char *path, *source;
    struct identity copy,
        beneath; /* what is mounted, and on which of the host's files. Zeroed if nothing is */
    struct shown_edit *next;
};

static bool get_for_call(const struct workspace *workspace, const char *path, struct held_version *edit)
{
    AUTO_HELD_VERSION struct held_version base = {0};
    return held_is_for_calls(workspace, path) && held_version_read(AT_FDCWD, path, &base) == 0 &&
           held_get_current(workspace, path, &base, edit);
}

/* Whether there is an edit to mount. It sets the host's identity in any case. */
static bool find_edit(const struct workspace *workspace, const char *path, struct identity *host,
                      struct held_version *edit)
{
    if (identity_read(AT_FDCWD, path, host) < 0)
        *host = (struct identity){0};
    return host->type == S_IFREG && get_for_call(workspace, path, edit) && !S_ISLNK(edit->mode);
}

static struct shown_edit *find_shown(const struct held_view *held, const char *path)
{
    struct shown_edit *shown = held->list;
    while (shown && !text_equal(shown->path, path))
        shown = shown->next;
    return shown;
}

static struct shown_edit *add_shown(struct held_view *held, const char *folder, const char *path)
{
    struct shown_edit *shown = xalloc(sizeof *shown);
    *shown = (struct shown_edit){xstrdup(path), xformat("%s/held-%zu", folder, held->copies++),
                                 .next = held->list};
    return held->list = shown;
}

/* One that is right already is left alone, since git would take a new time for a change. */
static int write_copy(const struct workspace *workspace, const char *source, const struct held_version *edit,
                      struct identity *copy)
{
    AUTO_HELD_VERSION struct held_version old = {0};
    AUTO_FREE char *folder = path_parent(source);
    const char *name = path_name(source);
    int r = folder_make(AT_FDCWD, folder, S_IRWXU);
    AUTO_CLOSE int fd = r < 0 ? r : nofollow_open_folder(AT_FDCWD, folder);
    if (fd < 0 || (r = identity_read(fd, name, copy)) < 0)
        return fd < 0 ? fd : r;
    if (edit->mode ? held_version_read(fd, name, &old) == 0 && held_version_equal(&old, edit)
                   : copy->type == S_IFSOCK)
        return 0;
    r = edit->mode ? held_version_write(workspace, fd, name, edit) : held_make_stand_in(fd, name, S_IFREG);
    if (r == 0)
        held_version_set_time(fd, name, edit);
    return r < 0 ? r : identity_read(fd, name, copy);
}

/* Another call may have made one only for the file's sake, which is then empty or protected. */
static bool has_own_folder(const struct workspace *workspace, const char *path)
{
    AUTO_FREE char *name = path_parent(path);
    AUTO_DIR DIR *folder = protect_reason(workspace, name) ? NULL : folder_open(AT_FDCWD, name);
    return folder && folder_next(folder);
}

int held_add_to_view(struct protect_plan *plan, const struct strv *removable, struct journal *journal,
                     struct view *view, struct held_view *held, struct error *error)
{
    const struct workspace *workspace = plan->workspace;
    AUTO_STRV struct strv paths = {0};
    int64_t now = clock_of_files(), generation = held_generation(workspace);
    held->stamp = clock_add_to_stamp(0, generation, now);
    if (generation)
        held_list(workspace, &paths);
    STRV_FOREACH (path, &paths) {
        AUTO_HELD_VERSION struct held_version edit = {0}, other = {0};
        struct identity host;
        if (path_within(path, removable))
            continue;
        bool is_shown = find_edit(workspace, path, &host, &edit);
        /* Also for a stale edit, which is shown again once the host's file is back as it was. */
        protect_plan_add(plan, ENTRY_CONSULTED, path, NULL, &host);
        held->has_new |= !host.type;
        if (is_shown ? !edit.mode : get_for_call(workspace, path, &other))
            strv_add(&held->unmounted, path);
        if (!host.type && has_own_folder(workspace, path))
            strv_add(&held->housed, path);
        if (host.type != S_IFREG)
            continue;
        int r = journal_open(journal, workspace, error);
        if (r < 0)
            return r;
        struct shown_edit *shown = add_shown(held, journal->folder, path);
        held->stamp += clock_add_to_stamp(0, host.changed, now);
        if (!is_shown)
            continue;
        if ((r = write_copy(workspace, shown->source, &edit, &shown->copy)) < 0)
            return error_from(error, r, "show held edits", "cannot write %s", shown->source);
        shown->beneath = host;
        view_add(view, VIEW_READ, path, shown->source);
    }
    return 0;
}

int held_view_correct(const struct held_view *held, const struct workspace *workspace,
                      struct journal *journal, struct corrections *corrections, struct error *error)
{
    int r = journal_open(journal, workspace, error);
    for (size_t i = 0; r == 0 && i < held->unmounted.count; i++) {
        const char *path = held->unmounted.items[i];
        AUTO_HELD_VERSION struct held_version edit = {0};
        AUTO_FREE char *copy = xformat("%s/added-%zu", journal->folder, i);
        if (!get_for_call(workspace, path, &edit))
            continue;
        if (edit.mode && (r = write_copy(workspace, copy, &edit, &(struct identity){0})) < 0)
            return error_from(error, r, "show held edits", "cannot write %s", copy);
        corrections_add(corrections, path, edit.mode ? copy : NULL);
    }
    return r;
}

static bool has_changed(const struct workspace *workspace, struct held_view *held)
{
    uint64_t before = held->stamp;
    int64_t now = clock_of_files();
    held->stamp = clock_add_to_stamp(0, held_generation(workspace), now);
    for (const struct shown_edit *shown = held->list; shown; shown = shown->next) {
        struct identity host;
        if (identity_read(AT_FDCWD, shown->path, &host) == 0)
            held->stamp += clock_add_to_stamp(0, host.changed, now);
    }
    return before != held->stamp;
}

static int cover(struct held_view *held, const struct sandbox *sandbox, const char *path, const char *source)
{
    return ++held->mounts > MOUNTS_MAX ? -EMLINK
                                       : sandbox_cover(sandbox, path, source, false, &(struct error){0});
}

/* A mount goes by itself with the file beneath it. */
static int show_host(struct held_view *held, const struct sandbox *sandbox, struct shown_edit *shown,
                     const struct identity *host)
{
    bool is_mounted = !sandbox_root(sandbox).map && identity_same(host, &shown->beneath);
    int r = is_mounted ? cover(held, sandbox, shown->path, shown->path) : 0;
    sandbox_lose_cover(sandbox, shown->path);
    if (r == 0)
        shown->copy = shown->beneath = (struct identity){0};
    return r;
}

static int renew(struct held_view *held, const struct held_renewal *renewal, const char *path)
{
    AUTO_HELD_VERSION struct held_version edit = {0};
    struct identity host, copy;
    struct shown_edit *shown = find_shown(held, path) ?: add_shown(held, renewal->folder, path);
    if (!find_edit(renewal->workspace, path, &host, &edit))
        return shown->copy.type ? show_host(held, renewal->sandbox, shown, &host) : 0;
    int r = write_copy(renewal->workspace, shown->source, &edit, &copy);
    if (r < 0 || (identity_same(&copy, &shown->copy) && identity_same(&host, &shown->beneath)) ||
        (r = cover(held, renewal->sandbox, path, shown->source)) < 0)
        return r;
    shown->copy = copy;
    shown->beneath = host;
    return 0;
}

bool held_view_renew(struct held_view *held, const struct held_renewal *renewal)
{
    if (!has_changed(renewal->workspace, held))
        return false;
    AUTO_STRV struct strv paths = {0};
    held_list(renewal->workspace, &paths);
    for (const struct shown_edit *shown = held->list; shown; shown = shown->next)
        strv_add_once(&paths, shown->path);
    STRV_FOREACH (path, &paths) {
        int r = renewal->skips(renewal->context, path) ? 0 : renew(held, renewal, path);
        /* In the second case the host has just removed its file. */
        if (r < 0 && r != -ENOENT)
            renewal->failed(renewal->context, path);
    }
    return true;
}

void held_view_free(struct held_view *held)
{
    strv_free(&held->unmounted);
    strv_free(&held->housed);
    for (struct shown_edit *shown; (shown = held->list); free(shown)) {
        held->list = shown->next;
        free(shown->path);
        free(shown->source);
    }
}
