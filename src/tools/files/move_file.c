/* `mv` does the work, in the call's sandbox, so that all that holds for a command holds for this. The checks
 * before it give clear reasons, and keep a folder from being moved in part. */
#include <errno.h>
#include <fcntl.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/nofollow.h"
#include "base/path.h"
#include "base/text.h"
#include "protect/judge.h"
#include "tools/builtin.h"
#include "tools/files/save.h"
#include "tools/state.h"
#include "tools/terminal/capture.h"

#define MOVE_TIME (600 * SECOND)
/* With -n, mv may leave the file where it is and still succeed. */
#define SCRIPT "mkdir -p -- \"${2%/*}/\" && mv -nT -- \"$1\" \"$2\" && [[ ! -e $1 && ! -L $1 ]]"

static bool find(struct tool_call *call, const char *argument, struct tool_path *place)
{
    bool held;
    if (!place_find(call, argument_string(call, argument), false, place) ||
        !change_check_allowed(place, &held))
        return false;
    if (held)
        result_refuse(call->result, STATUS_DENIED,
                      "%s is protected. With write_file and delete_file, the change is held for the operator",
                      place->given);
    return !held;
}

static bool check_inside(const struct tool_path *from, const char *to, const struct strv *paths)
{
    const struct workspace *workspace = from->call->workspace;
    STRV_FOREACH (path, paths) {
        AUTO_FREE char *old = path_clean(from->path, path), *new = path_clean(to, path);
        const char *refused = judge_refusal(workspace, old)   ? old
                              : judge_refusal(workspace, new) ? new
                                                              : NULL;
        if (!refused)
            continue;
        AUTO_FREE char *shown = text_visible(tool_short_path(from->call, refused));
        result_refuse(from->call->result, STATUS_DENIED, "%s cannot be moved, since %s is %s", from->given,
                      shown, judge_refusal(workspace, refused));
        return false;
    }
    return true;
}

static bool check_folder(const struct tool_path *from, const char *to)
{
    const struct workspace *workspace = from->call->workspace;
    AUTO_LISTING struct listing listing = {0};
    if (path_beneath(to, from->path) || path_holds_any(from->path, &workspace->roots) ||
        path_holds_any(from->path, &workspace->hidden)) {
        result_refuse(from->call->result, STATUS_INVALID, "%s cannot be moved %s", from->given,
                      path_beneath(to, from->path) ? "into itself"
                                                   : "while it holds a root or a hidden path");
        return false;
    }
    AUTO_CLOSE int folder = place_open_path(from, from->path, O_RDONLY | O_DIRECTORY);
    int failure = folder < 0 ? folder : listing_add(&listing, folder, "", false);
    return failure ? place_refuse(from, failure, true)
                   : check_inside(from, to, &listing.folders) && check_inside(from, to, &listing.files) &&
                         check_inside(from, to, &listing.others);
}

/* Between two mounts, mv copies and then removes. */
static bool check_mounts(const struct tool_path *from, const char *to)
{
    const struct workspace *workspace = from->call->workspace;
    if (path_within(from->path, &workspace->roots) && !path_within(to, &workspace->roots))
        result_refuse(from->call->result, STATUS_DENIED,
                      "%s cannot be moved to this /tmp, which is the session's own and ends with it. Copy it "
                      "with a command, or use delete_file",
                      from->given);
    else if (path_holds_any(from->path, &workspace->writable))
        result_refuse(from->call->result, STATUS_INVALID,
                      "%s cannot be moved, since it is or holds a path that --writable lists", from->given);
    else
        return true;
    return false;
}

static bool check(struct tool_call *call, struct tool_path *from, struct tool_path *to)
{
    if (!find(call, "to", to))
        return false;
    if (to->exists) {
        result_refuse(call->result, STATUS_INVALID,
                      "%s exists. Give the whole new path, or delete that first", to->given);
        return false;
    }
    place_step_out(to);
    if (!find(call, "path", from))
        return false;
    if (!from->exists)
        return place_refuse(from, -ENOENT, false);
    if (!S_ISDIR(from->status.st_mode) && text_ends_with(to->given, "/")) {
        result_refuse(call->result, STATUS_INVALID, "%s names a folder. Give the whole new path", to->given);
        return false;
    }
    return (!S_ISDIR(from->status.st_mode) || check_folder(from, to->path)) && check_mounts(from, to->path);
}

static void note_changed(struct tool_call *call, const char *path)
{
    if (path_within(path, &call->workspace->roots))
        strv_add(&call->result->changed, path_beneath(path, call->workspace->path) ?: path);
}

static void run(struct tool_call *call)
{
    struct result *result = call->result;
    AUTO_PLACE struct tool_path from = {0}, to = {0};
    if (!check(call, &from, &to))
        return;
    place_step_out(&from);
    AUTO_CAPTURE struct capture said = {.limit = KIB, .clean = true};
    AUTO_BUF struct buf complaint = {0};
    char *argv[] = {"bash", "-c", SCRIPT, "move_file", from.path, to.path, NULL};
    struct process *process;
    struct error error = {0};
    if (call->host->start(call, &(struct process_request){{argv, .input = -1, .out = capture_sink(&said)}},
                          &process, &error) < 0) {
        result_fail(result, STATUS_FAILED, &error);
        return;
    }
    call->host->wait(process, MOVE_TIME, call->cancel_fd, NULL, result);
    capture_take(&said, &complaint);
    result->ran = false;
    if (result->status == STATUS_OK && result->exit_code)
        result_refuse(result, STATUS_FAILED, "%s",
                      complaint.length ? complaint.data : "something took the new path meanwhile");
    if (result->status != STATUS_OK)
        return;
    buf_format(&result->text, "Moved %s to %s.", from.given, to.given);
    read_tracker_note_moved(&call->state->read_tracker, from.path, to.path);
    note_changed(call, from.path);
    note_changed(call, to.path);
}

static int describe(const struct tool_call *call, struct tool_intent *intent, struct error *error)
{
    (void)error;
    AUTO_FREE char *verb = xformat("move_file %s to", argument_string(call, "path"));
    tool_intend_path(call, verb, argument_string(call, "to"), CAP_WORKSPACE_WRITE, intent);
    return 0;
}

static const struct parameter parameters[] = {
    {"path", PATH_PARAMETER, .required = true},
    {"to", PATH_PARAMETER, .required = true, .description = "The whole new path, which must not exist."},
    {0},
};

const struct tool move_file_tool = {
    .name = "move_file",
    .title = "Move a file",
    .description = "Moves or renames a file or folder.",
    .parameters = parameters,
    .destructive = true,
    .describe = describe,
    .run = run,
};
