#include "history/amend.h"

#include <errno.h>
#include <time.h>

#include "base/alloc.h"
#include "base/path.h"
#include "history/durable.h"
#include "history/state.h"
#include "protect/judge.h"

#define STEP "make a checkpoint"

static int capture(struct history *history, const char *path, struct version *version)
{
    struct stat status;
    *version = (struct version){0};
    if (lstat(path, &status) < 0)
        return errno == ENOENT ? 0 : -errno;
    *version = version_from(&status);
    return S_ISDIR(status.st_mode) ? 0 : scan_capture(&history->store, path, version);
}

struct version history_present_version(struct history *history, const char *path)
{
    struct version version = index_version(&history->index, path);
    if (judge_is_hook(history->settings.workspace, path) && capture(history, path, &version) < 0)
        version.flags &= ~(uint32_t)VERSION_KEPT;
    return version;
}

/* Adds the path as it is now, and the folders above it that are missing. */
static int add_path(struct history *history, const char *path, struct changes *changes)
{
    struct version before;
    AUTO_FREE char *parent = path_parent(path);
    int r = capture(history, path, &before);
    if (r < 0 || S_ISDIR(before.mode))
        return r;
    changes_put(changes, path, &before, &before);
    return before.mode || judge_is_hook(history->settings.workspace, path)
               ? 0
               : add_path(history, parent, changes);
}

static int record_changes(struct history *history, struct amendment *amendment, struct record *record)
{
    AUTO_FREE struct change **changes = changes_sorted(&record->changes);
    int r = 0;
    refresh_own(history, &record->changes);
    for (struct change **change = changes; *change && r == 0; change++)
        if ((r = capture(history, (*change)->path, &(*change)->after)) == 0 &&
            version_same(&(*change)->before, &(*change)->after))
            changes_remove(&record->changes, (*change)->path);
    if (r < 0 || !changes_count(&record->changes) || (r = record_add(&history->store, record)) < 0)
        return r;
    amendment->number = record->number;
    return durable_sync(history);
}

static int amend(struct history *history, struct amendment *amendment, struct error *error)
{
    AUTO_RECORD struct record record = {
        .time = time(NULL), .call = xstrdup("operator"), .summary = xstrdup(amendment->summary)};
    int r;
    if ((r = history_catch_up(history, error)) < 0 || (r = history_flush_jobs(history, error)) < 0)
        return r;
    STRV_FOREACH (path, amendment->paths)
        if ((r = add_path(history, path, &record.changes)) < 0)
            return error_from(error, r, STEP, "cannot keep a copy of %s", path);
    if ((r = durable_sync(history)) < 0)
        return error_from(error, r, STEP, "%s", history->store.path);
    int done = amendment->run(amendment->context, error);
    r = record_changes(history, amendment, &record);
    return done < 0 || r == 0 ? done : error_from(error, r, "record the change", "%s", history->store.path);
}

int history_amend(struct history *history, struct amendment *amendment, struct strv *notes,
                  struct error *error)
{
    int r = history_enter(history, WAIT_DEFAULT, error);
    if (r < 0)
        return r;
    r = amend(history, amendment, error);
    history_take_notes(history, notes);
    return history_leave(history, r, error);
}
