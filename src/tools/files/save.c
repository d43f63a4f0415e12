#include "tools/files/save.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/path.h"
#include "base/size.h"
#include "base/text.h"

#include "protect/judge.h"
#include "tools/files/render.h"
#include "tools/files/replace.h"
#include "tools/state.h"

#define LOCK_TIME (60 * SECOND)
#define LOCK_RETRY_MILLISECONDS 2

/* The lock is in the state folder, where no command can hold it. */
static bool take_lock(struct tool_call *call, struct file_change *change)
{
    AUTO_FREE char *path = path_join(call->workspace->state, "write.lock");
    int64_t deadline = clock_now() + LOCK_TIME;
    change->lock = open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    while (change->lock < 0 || flock(change->lock, LOCK_EX | LOCK_NB) < 0) {
        if (errno != EWOULDBLOCK)
            result_refuse(call->result, STATUS_FAILED, "cannot lock %s: %s", path, strerror(errno));
        else if (clock_now() > deadline)
            result_refuse(call->result, STATUS_TIMEOUT, "another write in this workspace has not finished");
        else if (poll(&(struct pollfd){call->cancel_fd, POLLIN, 0}, 1, LOCK_RETRY_MILLISECONDS) > 0)
            result_refuse(call->result, STATUS_CANCELLED, "the call was cancelled");
        else
            continue;
        return false;
    }
    return true;
}

/* A path that only strayed into the session's /tmp, by a link or as the neighbour of a root there, was meant
 * for the host's. */
static bool is_scratch(const struct tool_path *place)
{
    const char *beneath = path_beneath(place->path, "/tmp");
    if (place->call->one_shot || !beneath || !text_equal(place->given, place->path))
        return false;
    AUTO_FREE char *top = xformat("/tmp/%.*s", (int)strcspn(beneath, "/"), beneath);
    STRV_FOREACH (root, &place->call->workspace->roots)
        if (path_beneath(root, top))
            return false;
    return true;
}

bool change_check_allowed(const struct tool_path *place, bool *held)
{
    struct tool_call *call = place->call;
    const struct workspace *workspace = call->workspace;
    AUTO_FREE char *absolute = tool_path(call, place->given);
    AUTO_FREE char *spelled = path_clean("/", absolute);
    AUTO_FREE char *name = text_equal(spelled, place->path)
                               ? xstrdup(place->given)
                               : xformat("%s (which leads to %s)", place->given, place->path);
    /* A protected name that is a link protects what it leads to. */
    const char *why = judge_refusal(workspace, place->path);
    if ((*held = why && judge_may_hold(workspace, place->path)))
        why = NULL;
    else if (!why && !text_equal(spelled, place->path))
        why = judge_refusal(workspace, spelled);
    if (!why && !path_within(place->path, &workspace->roots) && !is_scratch(place))
        why = "outside the workspace; the operator can add its folder with --add-dir";
    if (!why && path_within(place->path, &workspace->roots) &&
        !path_within(place->path, &workspace->writable))
        why = "outside the parts of the workspace that --writable lists";
    if (!why && !(call->profile->capabilities & CAP_WORKSPACE_WRITE))
        why = "read-only without workspace:write";
    if (why)
        result_refuse(call->result, STATUS_DENIED, "%s cannot be changed: it is %s", name, why);
    return !why;
}

static bool check_kind(const struct tool_path *place, enum change_kind kind)
{
    struct result *result = place->call->result;
    const char *name = path_name(place->given);
    if (!place->exists && kind != CHANGE_WRITE)
        return place_refuse(place, -ENOENT, false);
    if (!place->exists && (!name[0] || text_equal(name, ".")))
        result_refuse(result, STATUS_INVALID, "%s names a folder, not a file", place->given);
    else if (place->exists && S_ISDIR(place->status.st_mode))
        result_refuse(result, STATUS_INVALID, "%s is a folder; this tool takes one file", place->given);
    else if (place->exists && !S_ISREG(place->status.st_mode) && kind != CHANGE_DELETE)
        result_refuse(result, STATUS_INVALID, "%s is %s, not a regular file", place->given,
                      place_kind(place));
    else
        return true;
    place_name_error(place->call, !place->exists || S_ISDIR(place->status.st_mode) ? EISDIR : EINVAL);
    return false;
}

static bool check_fresh(const struct file_change *change, enum change_kind kind)
{
    const struct tool_path *place = &change->place;
    if (place->call->program)
        return true;
    struct file_stamp version = file_stamp_of(&place->status, change->content.data, change->content.length);
    enum freshness freshness = read_tracker_check(&place->call->state->read_tracker, place->path, &version);
    /* If the session only wrote the file and never read it, an edit needs nothing but its exact match. */
    if (freshness == FRESH || (freshness == CHANGED_SINCE_WRITTEN && kind == CHANGE_EDIT))
        return true;
    result_refuse(place->call->result, STATUS_FAILED,
                  "%s has changed since this session %s it; read it again first", place->given,
                  freshness == CHANGED_SINCE_READ ? "read" : "wrote");
    return false;
}

static bool load_old(struct file_change *change, enum change_kind kind)
{
    struct tool_path *place = &change->place;
    struct result *result = place->call->result;
    change->old = place_open(place);
    if (change->old == -EACCES && kind == CHANGE_DELETE)
        return true;
    size_t limit =
        kind == CHANGE_EDIT && place->status.st_size <= (off_t)EDIT_MAX ? EDIT_MAX : STAMP_CONTENT_MAX;
    int failure = change->old < 0 ? change->old : fd_read_all(change->old, limit, &change->content);
    if (failure == -EFBIG && kind == CHANGE_EDIT) {
        result_refuse(result, STATUS_INVALID,
                      "%s is larger than the %s that patch can edit; use a command such as sed", place->given,
                      size_format(EDIT_MAX).text);
        return false;
    }
    if (failure && failure != -EFBIG)
        return place_refuse(place, failure, true);
    return check_fresh(change, kind);
}

static bool load_held(struct file_change *change, enum change_kind kind)
{
    struct tool_path *place = &change->place;
    const struct buf *bytes = &change->holding.seen.bytes;
    /* A view shows a held removal as a socket. */
    if ((place->exists && !S_ISSOCK(place->status.st_mode) && !check_kind(place, kind)) ||
        !holding_open(place, &change->holding))
        return false;
    if (!place->exists && kind != CHANGE_WRITE) {
        result_refuse(place->call->result, STATUS_NOT_FOUND, "%s: %s", place->given,
                      change->holding.edited ? "its removal is held for the operator"
                                             : "no such file or folder");
        return false;
    }
    if (!check_kind(place, kind))
        return false;
    if (!S_ISREG(place->status.st_mode))
        return true;
    buf_add(&change->content, buf_text(bytes), bytes->length);
    return check_fresh(change, kind);
}

bool change_begin(struct tool_call *call, const char *path, enum change_kind kind, struct file_change *change)
{
    struct tool_path *place = &change->place;
    *change = (struct file_change){.lock = -1, .old = -1, .begun = true};
    if (!take_lock(call, change) || !place_find(call, path, kind != CHANGE_DELETE, place) ||
        !change_check_allowed(place, &change->held))
        return false;
    if (change->held)
        return load_held(change, kind);
    return check_kind(place, kind) &&
           (!place->exists || !S_ISREG(place->status.st_mode) || load_old(change, kind));
}

static int open_parent(const struct tool_path *place, const char *path)
{
    return root_open_to_change(place->root, path);
}

/* Opens the folder that `path` is in, and lists those that it had to make, outermost first. */
static int make_parent(const struct tool_path *place, const char *path, struct strv *made)
{
    int folder = open_parent(place, path);
    if (folder != -ENOENT)
        return folder;
    AUTO_FREE char *parent = path_parent(path);

    AUTO_CLOSE int above = make_parent(place, parent, made);
    if (above < 0)
        return above;
    if (mkdirat(above, path_name(parent), 0777) == 0)
        strv_add(made, parent);
    else if (errno != EEXIST)
        return -errno;
    return open_parent(place, path);
}

static void remove_folders(const struct tool_path *place, const struct strv *made)
{
    for (size_t i = made->count; i--;) {
        AUTO_CLOSE int above = open_parent(place, made->items[i]);
        if (above >= 0)
            unlinkat(above, path_name(made->items[i]), AT_REMOVEDIR);
    }
}

static bool refuse_loss(const struct tool_path *place, const char *what)
{
    result_refuse(
        place->call->result, place->call->program ? STATUS_INVALID : STATUS_FAILED,
        "%s was not changed: an atomic write cannot keep its %s. A command can write to it in place",
        place->given, what);
    return false;
}

static void report_change(const struct tool_path *place)
{
    const struct workspace *workspace = place->call->workspace;
    struct result *result = place->call->result;
    const char *relative = path_beneath(place->path, workspace->path);
    if (path_within(place->path, &workspace->roots))
        strv_add(&result->changed, relative ? relative : place->path);
    else
        strv_add(&result->notes,
                 "this /tmp is the session's own: the user cannot see it, and it ends with the session");
}

/* `bytes` is NULL for a removal. */
static bool hold(struct file_change *change, const char *bytes, size_t length)
{
    struct tool_path *place = &change->place;
    struct read_tracker *tracker = &place->call->state->read_tracker;
    AUTO_HELD_VERSION struct held_version edit = {0};
    bool applied;
    /* git ignores a hook that is not executable, and no call could make it so afterwards. */
    mode_t new_mode = S_IFREG | (judge_is_hook(place->call->workspace, place->path) ? 0755 : 0644);
    if (bytes) {
        edit.mode = place->exists ? place->status.st_mode : new_mode;
        buf_add(&edit.bytes, bytes, length);
    }
    if (!holding_put(place, &change->holding, &edit, &applied))
        return false;
    struct file_stamp version =
        file_stamp_of(&(struct stat){.st_size = (off_t)length}, buf_text(&edit.bytes), length);
    if (bytes && !place->call->program)
        read_tracker_note_written(tracker, place->path, &version);
    else if (!bytes)
        read_tracker_forget(tracker, place->path);
    if (applied)
        report_change(place);
    else if (place->call->program)
        result_set(place->call->result, "held", json_true());
    return true;
}

static bool is_notebook(const struct buf *bytes)
{
    AUTO_BUF struct buf cells = {0};
    return render_notebook(bytes, &cells);
}

/* read_file shows its cells, which a model may take for the file's text. A large one may merely be too large
 * to show. */
static void note_broken_notebook(const struct file_change *change, const char *bytes, size_t length)
{
    struct tool_call *call = change->place.call;
    if (length && !call->program && text_ends_with(change->place.path, ".ipynb") &&
        !is_notebook(&(struct buf){(char *)bytes, length}) && (length < MIB || is_notebook(&change->content)))
        strv_add(&call->result->notes,
                 "this is not a notebook's JSON, so Jupyter cannot open it. In JSON, a quote in a "
                 "cell is \\\" and a line break is \\n; read_file with encoding=\"utf-8\" shows the file as "
                 "it is");
}

bool change_write(struct file_change *change, const char *bytes, size_t length)
{
    if (change->held)
        return hold(change, bytes ? bytes : "", length);
    struct tool_path *place = &change->place;
    struct tool_call *call = place->call;
    AUTO_STRV struct strv made = {0};
    AUTO_CLOSE int folder = make_parent(place, place->path, &made);
    struct replacement replacement = {folder, path_name(place->path), change->old, &place->status, bytes,
                                      length};
    int failure = folder < 0 ? folder : 0;
    /* A rename needs only the folder's permission. Check the file's too, so that a tool cannot replace what a
     * command could not write. */
    if (!failure && place->exists && faccessat(folder, replacement.name, W_OK, AT_EACCESS) < 0)
        failure = -errno;
    if (!failure && place->exists && place->status.st_nlink > 1)
        return refuse_loss(place, "hard links");
    if (!failure && place->exists && strv_has(&call->workspace->writable, place->path))
        return refuse_loss(place, "place, since --writable lists the file and not its folder");
    if (failure || (failure = replace_file(&replacement))) {
        remove_folders(place, &made);
        return replacement.lost ? refuse_loss(place, replacement.lost) : place_refuse(place, failure, true);
    }
    struct file_stamp version = file_stamp_of(&replacement.status, bytes, length);
    /* What a program wrote, the model has not seen. */
    if (!call->program)
        read_tracker_note_written(&call->state->read_tracker, place->path, &version);
    note_broken_notebook(change, bytes, length);
    report_change(place);
    return true;
}

bool change_delete(struct file_change *change)
{
    if (change->held)
        return hold(change, NULL, 0);
    struct tool_path *place = &change->place;
    AUTO_CLOSE int folder = open_parent(place, place->path);
    if (folder < 0 || unlinkat(folder, path_name(place->path), 0) < 0)
        return place_refuse(place, folder < 0 ? folder : -errno, true);
    read_tracker_forget(&place->call->state->read_tracker, place->path);
    report_change(place);
    return true;
}

void change_end(struct file_change *change)
{
    if (!change->begun)
        return;
    place_leave(&change->place);
    buf_free(&change->content);
    holding_free(&change->holding);
    fd_close(&change->old);
    /* Unlock before closing, since a process that is being started by another thread may hold a copy of the
     * descriptor. */
    if (change->lock >= 0)
        flock(change->lock, LOCK_UN);
    fd_close(&change->lock);
}

bool tool_save(struct tool_call *call, const char *path, const char *bytes, size_t length)
{
    AUTO_CHANGE struct file_change change = {0};
    return change_begin(call, path, CHANGE_WRITE, &change) && change_write(&change, bytes, length);
}
