/* An overlay's upper folder holds whatever the command created or opened for writing, a character device for
 * each path that it removed, and an "opaque" mark on a folder that it removed and made again. With
 * `userxattr` the kernel uses no other notation. The upper folder is scanned like any tree, and each entry is
 * compared with what the workspace held when the call began. */
#include "history/overlay.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/statfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/path.h"
#include "history/budget.h"
#include "history/protection.h"
#include "history/report.h"

#define STEP "stage the call"

struct comparison {
    struct history *history;
    const struct open_call *call;
    struct index upper;
    struct changes *changes;
    struct strv refused;
    bool too_deep;
};

/* If this fails, budget_overhead removes the folder once this process has ended. */
static bool remove_folder(int dir, const char *name)
{
    return tree_remove(dir, name) == 0;
}

/* Without user attributes the kernel would mount the overlay all the same, and fail commands that remove
 * folders. */
static int check_file_system(const char *work, struct error *error)
{
    struct statfs status;
    if (statfs(work, &status) == 0 && status.f_type == OVERLAYFS_SUPER_MAGIC)
        (void)error_set(error, EOPNOTSUPP, STEP,
                        "the state folder is itself on an overlay, as in many containers");
    else if (setxattr(work, "user.stile", "", 0, 0) < 0 && errno == EOPNOTSUPP)
        (void)error_set(error, EOPNOTSUPP, STEP,
                        "the state folder's file system has no user attributes, which an overlay needs");
    else
        return 0;
    return error_remedy(error,
                        "Point XDG_STATE_HOME at a folder on ext4, XFS or Btrfs, or run without --stage");
}

/* The top of an overlay shows the upper folder's owner and mode. */
static int make_source(const char *source, const char *root, struct error *error)
{
    AUTO_FREE char *upper = path_join(source, "upper"), *work = path_join(source, "work");
    struct stat status;
    if (lstat(root, &status) < 0)
        return error_system(error, STEP, "%s", root);
    if (!S_ISDIR(status.st_mode)) {
        (void)error_set(error, ENOTDIR, STEP, "%s is not a folder, so no overlay can cover it", root);
        return error_remedy(error, "With --stage, give --writable only folders");
    }
    int r = folder_make(AT_FDCWD, work, 0700);
    if (r < 0)
        return error_from(error, r, STEP, "%s", work);
    if ((r = check_file_system(work, error)) < 0)
        return r;
    if (mkdir(upper, 0700) < 0 ||
        (geteuid() == 0 &&
         (chown(upper, status.st_uid, status.st_gid) < 0 || chown(work, status.st_uid, status.st_gid) < 0)) ||
        chmod(upper, status.st_mode & ALLPERMS) < 0)
        return error_system(error, STEP, "%s", upper);
    return 0;
}

int overlay_create(struct history_call *call, struct overlay *overlay, struct error *error)
{
    struct history *history = call->history;
    int r = history_enter(history, call->limits, error);
    if (r < 0)
        return r;
    overlay->path = xformat("%s/" STAGE_FOLDER "/%" PRIx64 ".%" PRIx64, history->store.path,
                            history->store.owner, call->token);
    const struct strv *roots = &history->settings.workspace->writable;
    for (size_t i = 0; i < roots->count && r == 0; i++) {
        strv_format(&overlay->sources, "%s/%zu", overlay->path, i);
        r = make_source(overlay->sources.items[i], roots->items[i], error);
    }
    return history_leave(history, r, error);
}

/* What was at the path when the call began. If that is no longer there, applying will meet the conflict. */
static struct version original(const struct comparison *comparison, const char *path)
{
    const struct change *edit = changes_get(&comparison->call->seen, path);
    return edit ? edit->before : index_version(&comparison->history->index, path);
}

static void add_change(struct comparison *comparison, const char *path, const struct version *after)
{
    struct version before = original(comparison, path);
    /* A file that was left out has no hash. The overlay's copy keeps its mtime, so that shows it unchanged.
     */
    bool copied = version_has_content(&before) && !(before.flags & VERSION_KEPT) &&
                  before.mode == after->mode && before.size == after->size &&
                  before.modified == after->modified;
    if (copied || version_same(&before, after))
        return;
    const struct change *change = changes_put(comparison->changes, path, &before, after);
    if (((before.flags | after->flags) & VERSION_REPOSITORY) ||
        protection_forbids(comparison->history->settings.workspace, change)) {
        strv_add(&comparison->refused, path);
        changes_remove(comparison->changes, path);
    }
}

static void add_removal(struct comparison *comparison, const struct node *node)
{
    add_change(comparison, node->path, &(struct version){0});
    for (const struct node *child = node->child; child; child = child->next)
        add_removal(comparison, child);
}

static void compare(struct comparison *comparison, const struct node *upper, const char *path, bool opaque)
{
    struct version after = S_ISCHR(upper->version.mode) ? (struct version){0} : upper->version;
    opaque |= !version_is_folder(&after) || (after.flags & VERSION_OPAQUE);
    after.flags &= ~VERSION_OPAQUE;
    if (strlen(path) >= PATH_MAX) {
        comparison->too_deep = true;
        return;
    }
    add_change(comparison, path, &after);
    const struct node *lower = opaque ? index_find(&comparison->history->index, path) : NULL;
    for (const struct node *child = lower ? lower->child : NULL; child; child = child->next) {
        AUTO_FREE char *over = path_join(upper->path, path_name(child->path));
        if (!index_find(&comparison->upper, over))
            add_removal(comparison, child);
    }
    for (const struct node *child = upper->child; child; child = child->next) {
        AUTO_FREE char *beneath = path_join(path, path_name(child->path));
        compare(comparison, child, beneath, opaque);
    }
}

static struct scan scan_uppers(struct comparison *comparison, const struct strv *uppers)
{
    struct scan scan = {.index = &comparison->upper,
                        .store = &comparison->history->store,
                        .keep = KEEP_ANYTHING,
                        .overlay = true};
    index_clear(&comparison->upper);
    STRV_FOREACH (upper, uppers)
        if (!scan_path(&scan, upper, SCAN_TREE | SCAN_ROOT) || !index_find(&comparison->upper, upper))
            (void)error_set(&scan.failure, ENOENT, STEP, "cannot reach %s", upper);
    scan_finish(&scan);
    return scan;
}

static int collect(struct comparison *comparison, const struct overlay *overlay, struct error *error)
{
    struct history *history = comparison->history;
    AUTO_STRV struct strv uppers = {0};
    STRV_FOREACH (source, &overlay->sources)
        strv_add_owned(&uppers, path_join(source, "upper"));
    uint64_t used = history->store.header.used;
    struct scan scan = scan_uppers(comparison, &uppers);
    /* Making room sweeps away what this scan stored, since nothing names it yet. */
    if (scan.unstored && budget_make_room(history, scan.unstored + history->store.header.used - used))
        scan = scan_uppers(comparison, &uppers);
    if (scan.failure.code) {
        *error = scan.failure;
        return scan.unstored ? error_remedy(error, "Raise checkpoint_budget in the policy") : -error->code;
    }
    for (size_t i = 0; i < uppers.count; i++)
        compare(comparison, index_find(&comparison->upper, uppers.items[i]),
                history->settings.workspace->writable.items[i], false);
    if (comparison->too_deep || comparison->upper.blind)
        return error_set(error, ENAMETOOLONG, STEP, "the command made a folder that is too deep to be read");
    return 0;
}

static int record_overlay(struct history *history, struct open_call *call, const struct overlay *overlay,
                          struct history_report *report, struct error *error)
{
    AUTO_RECORD struct record record = {.state = RECORD_STAGED,
                                        .time = call->time,
                                        .call = xstrdup(call->id),
                                        .summary = xstrdup(call->summary)};
    struct comparison comparison = {history, call, .upper.fd = -1, .changes = &record.changes};
    int r = collect(&comparison, overlay, error);
    if (r == 0 && changes_count(&record.changes) && (r = record_add(&history->store, &record)) < 0)
        r = error_from(error, r, STEP, "%s", history->store.path);
    if (r == 0) {
        report->number = record.number;
        report->complete = true;
        report_changes(history, &record.changes, NULL, report);
        /* Applying stores whatever it replaces, so the warning about missing copies does not hold. */
        strv_free(&report->notes);
        report_paths(history, &report->notes, "protected, and so not among the staged changes",
                     &comparison.refused);
    }
    index_clear(&comparison.upper);
    strv_free(&comparison.refused);
    return r;
}

static int end_staged(const struct history_call *own, const struct overlay *overlay,
                      struct history_report *report, struct error *error)
{
    struct history *history = own->history;
    int r = history_enter(history, history_ending(own), error);
    if (r < 0)
        return r;
    r = history_catch_up(history, error);
    struct open_call *call = index_find_call(&history->index, own->token);
    if (r == 0 && !call)
        r = error_set(error, ENOENT, STEP, "%s was deleted or damaged while the call ran",
                      history->store.path);
    else if (r == 0)
        r = record_overlay(history, call, overlay, report, error);
    if (call)
        index_end_call(&history->index, call);
    history_take_notes(history, &report->notes);
    return history_leave(history, r, error);
}

void overlay_abandon(struct history_call *call, struct overlay *overlay)
{
    history_forget_call(call);
    if (overlay->path)
        remove_folder(AT_FDCWD, overlay->path);
    free(TAKE(overlay->path));
    strv_free(&overlay->sources);
}

int overlay_end(struct history_call *call, struct overlay *overlay, struct history_report *report,
                struct error *error)
{
    int r = end_staged(call, overlay, report, error);
    overlay_abandon(call, overlay);
    return r;
}
