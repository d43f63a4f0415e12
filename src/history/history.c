/* A checkpoint is an index that is up to date, with every content in the store. So a call is bracketed by two
 * refreshes of the index, and what the second one finds is the call's record. The index is written before the
 * call runs: if stile is killed, whoever comes next makes the second refresh in its place. */
#include "history/history.h"

#include <errno.h>
#include <inttypes.h>
#include <sodium.h>
#include <time.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/path.h"
#include "history/budget.h"
#include "history/durable.h"
#include "history/journal.h"
#include "history/objects.h"
#include "history/protection.h"
#include "history/report.h"
#include "history/writes.h"

#define MUTEX_LOOK_EVERY (20 * MILLISECOND)

struct history *history_open(const struct history_settings *settings)
{
    const struct workspace *workspace = settings->workspace;
    struct history *history = xalloc(sizeof *history);
    *history = (struct history){
        .settings = *settings,
        .findings.mutex = PTHREAD_MUTEX_INITIALIZER,
        .calls_mutex = PTHREAD_MUTEX_INITIALIZER,
        .mutex = PTHREAD_MUTEX_INITIALIZER,
        .index = {.marks = protection_marks, .context = workspace, .fd = -1},
        .watcher = WATCHER_STOPPED,
        .cancel_fd = -1,
    };
    store_init(&history->store, workspace->state, settings->budget);
    AUTO_STRV struct strv roots = {0};
    strv_add_all(&roots, &workspace->roots);
    strv_sort(&roots);
    STRV_FOREACH (root, &roots)
        if (!path_within(root, &history->roots))
            strv_add(&history->roots, root);
    STRV_FOREACH (path, &workspace->hidden)
        if (path_within(path, &history->roots))
            strv_add(&history->skipped, path);
    return history;
}

/* If the store stays locked, its header goes on saying that it is not synced. */
static void sync_at_close(struct history *history)
{
    struct error error;
    struct wait_limits limits = {.cancel_fd = -1, .timeout = WAIT_SHORTEST};
    if (!history->must_sync || history->gave_up || !store_is_open(&history->store) ||
        history_enter(history, limits, &error) < 0)
        return;
    durable_finish(history);
    history->must_sync = history_leave(history, 0, &error) < 0;
}

void history_close(struct history *history)
{
    if (!history)
        return;
    sync_at_close(history);
    watcher_stop(&history->watcher);
    root_watch_free(&history->root_watch);
    omissions_free(&history->omissions);
    strv_free(&history->replaced);
    index_clear(&history->index);
    store_close(&history->store);
    strv_free(&history->roots);
    strv_free(&history->skipped);
    strv_free(&history->notes);
    strv_free(&history->findings.protected);
    strv_free(&history->findings.repositories);
    free(history);
}

static int lock_mutex(struct history *history, struct wait *wait, struct error *error)
{
    int r = 0;
    while (r == 0) {
        struct timespec until;
        clock_gettime(CLOCK_REALTIME, &until);
        until.tv_nsec += MUTEX_LOOK_EVERY * 1000;
        until = (struct timespec){until.tv_sec + until.tv_nsec / NANOSECONDS, until.tv_nsec % NANOSECONDS};
        if (pthread_mutex_timedlock(&history->mutex, &until) == 0)
            return 0;
        r = wait_check(wait, history->waiting, error);
    }
    return r;
}

static int read_store(struct history *history, struct error *error)
{
    struct store *store = &history->store;
    int r = store->header.upgrading ? objects_upgrade(store) : 0;
    if (r < 0) {
        (void)error_from(error, r, "upgrade the checkpoint store", "%s", store->path);
        return error_remedy(error, "Nothing is lost: the upgrade goes on once the cause is gone");
    }
    /* Any of the old copies may have been damaged, and a broken seal has them checked. */
    store->header.seal += store->header.upgrading;
    store->header.upgrading = false;
    if ((r = index_read(&history->index, store)) < 0)
        return error_from(error, r, "read the checkpoint index", "%s", store->path);
    history->needs_scan |= r > 0;
    uint64_t budget = history->settings.budget, stored = store->header.used + history->index.length;
    if (history->settings.visit)
        store->budget = budget > UINT64_MAX - stored ? UINT64_MAX : budget + stored;
    return 0;
}

int history_enter(struct history *history, struct wait_limits limits, struct error *error)
{
    struct wait wait = {limits, history->store.path};
    int r = lock_mutex(history, &wait, error);
    if (r < 0)
        return r;
    history->waiting = true;
    r = store_lock(&history->store, &wait, error);
    history->waiting = false;
    history->gave_up = r < 0;
    if (r == 0 && (r = read_store(history, error)) < 0)
        store_unlock(&history->store);
    if (r < 0)
        pthread_mutex_unlock(&history->mutex);
    return r;
}

struct wait_limits history_ending(const struct history_call *call)
{
    return (struct wait_limits){call->limits.cancel_fd, call->limits.timeout, .ending = true};
}

int history_leave(struct history *history, int result, struct error *error)
{
    history->cancel_fd = -1;
    history->store.miscounted |= packs_commit(&history->store) < 0;
    if (history->store.miscounted)
        budget_recount(history);
    int r = index_write(&history->index, &history->store);
    if (r < 0 && result >= 0) {
        (void)error_from(error, r, "write the checkpoint index", "%s", history->store.path);
        result = error_remedy(error, "Make room on that disk, or pass --no-checkpoint");
    }
    store_unlock(&history->store);
    pthread_mutex_unlock(&history->mutex);
    return result;
}

void history_take_notes(struct history *history, struct strv *notes)
{
    strv_add_all(notes, &history->notes);
    strv_free(&history->notes);
}

void history_report_free(struct history_report *report)
{
    strv_free(&report->changed);
    strv_free(&report->notes);
}

/* `number` is set if a record was made. */
static int record_call(struct history *history, const struct open_call *call, unsigned flags,
                       uint64_t *number, struct error *error)
{
    if (!(call->flags & CALL_RECORDED) || !changes_count(&call->credited))
        return 0;
    flags |= call->flags & CALL_BACKGROUND ? RECORD_BACKGROUND : call->met_call ? RECORD_OVERLAPPED : 0;
    struct record record = {.flags = flags,
                            .token = call->token,
                            .time = call->time,
                            .call = call->id,
                            .summary = call->summary,
                            .changes = call->credited};
    int r = record_add(&history->store, &record);
    if (r < 0) {
        (void)error_from(error, r, "record a call's changes", "%s", history->store.path);
        return error_remedy(error, "Nothing is lost: they are recorded once that disk has room");
    }
    *number = record.number;
    return 0;
}

static void close_call(struct history *history, struct open_call *call)
{
    writes_forget(history, call);
    index_end_call(&history->index, call);
}

int history_flush_jobs(struct history *history, struct error *error)
{
    uint64_t number;
    for (struct open_call *call = history->index.calls; call; call = call->next) {
        if (!(call->flags & CALL_BACKGROUND) || !changes_count(&call->credited))
            continue;
        AUTO_CHANGES struct changes finished = {0};
        writes_narrow(history, call, false);
        index_list_finished(call, &finished);
        struct open_call part = *call;
        part.credited = finished;
        int r = record_call(history, &part, 0, &number, error);
        if (r < 0)
            return r;
        index_flush_call(&history->index, call);
    }
    return 0;
}

static bool is_abandoned(struct history *history, const struct open_call *call)
{
    bool running = false;
    pthread_mutex_lock(&history->calls_mutex);
    for (const struct history_call *own = history->calls; own; own = own->next)
        running |= own->token == call->token;
    pthread_mutex_unlock(&history->calls_mutex);
    return !running &&
           (call->owner == history->store.owner || !store_owner_lives(&history->store, call->owner));
}

/* Whether the call's stile was killed between writing its record and ending it in the index. After a power
 * cut, the call also stands for the later ones that the index has lost. */
static bool was_recorded(const struct history *history, const struct open_call *call)
{
    AUTO_RECORD struct record last = {0};
    return !(call->flags & CALL_BACKGROUND) && !history->store.header.power_cut &&
           record_load(&history->store, history->store.header.sequence, &last) == 0 &&
           last.token == call->token;
}

/* New files may be anyone's work since the machine came back, so only what was lost is recorded. */
static int finish_power_cut(struct history *history, struct open_call *call, struct error *error)
{
    AUTO_FREE struct change **changes = changes_sorted(&call->credited);
    uint64_t number = 0;
    for (struct change **change = changes; *change; change++)
        if (!(*change)->before.mode)
            changes_remove(&call->credited, (*change)->path);
    int r = record_call(history, call, RECORD_INTERRUPTED | RECORD_POWER_CUT, &number, error);
    if (number)
        strv_format(
            &history->notes,
            "what was changed or deleted since the last checkpoint that survived is checkpoint %" PRIu64,
            number);
    if (r == 0)
        close_call(history, call);
    return r;
}

static int finish_abandoned(struct history *history, struct open_call *call, struct error *error)
{
    AUTO_STRV struct strv scanned = {0};
    uint64_t number = 0;
    STRV_FOREACH (root, &call->roots)
        refresh_elsewhere(history, root, &scanned);
    if (!(call->flags & CALL_STAGED) && !was_recorded(history, call)) {
        writes_narrow(history, call, true);
        if (protection_enforce(history, call, NULL, &history->notes, error) < 0)
            strv_add_owned(&history->notes, error_message(error));
        int r = record_call(history, call, RECORD_INTERRUPTED, &number, error);
        if (r < 0)
            return r;
    }
    if (number)
        strv_format(&history->notes,
                    "an earlier call was interrupted; what changed since it began is checkpoint %" PRIu64,
                    number);
    close_call(history, call);
    return 0;
}

int history_catch_up(struct history *history, struct error *error)
{
    if (history->store.header.power_cut)
        durable_after_power_cut(history);
    refresh_roots(history);
    if (history->failure.code == ECANCELED) {
        *error = history->failure;
        return -ECANCELED;
    }
    int r = journal_recover(history, error);
    for (struct open_call *call = history->index.calls, *next; call && r == 0; call = next) {
        next = call->next;
        if (is_abandoned(history, call))
            r = (call->flags & CALL_POWER_CUT ? finish_power_cut : finish_abandoned)(history, call, error);
    }
    if (r == 0)
        history->store.header.power_cut = false;
    return r;
}

int history_settle(struct history *history, struct error *error)
{
    const struct store_header *header = &history->store.header;
    bool unfinished = history->index.calls || header->phase != JOURNAL_NONE || header->power_cut;
    int r = unfinished ? history_catch_up(history, error) : 0;
    return r < 0 ? r : history_flush_jobs(history, error);
}

void history_recover(struct history *history)
{
    AUTO_FREE char *journal = path_join(history->store.path, JOURNAL_STEPS);
    struct error error;
    if (access(journal, F_OK) < 0 ||
        history_enter(history, (struct wait_limits){-1, WAIT_SHORTEST}, &error) < 0)
        return;
    history->needs_scan |= history_leave(history, history_catch_up(history, &error), &error) < 0;
}

uint64_t history_findings(struct history *history, struct strv *protected, struct strv *repositories)
{
    struct findings *findings = &history->findings;
    pthread_mutex_lock(&findings->mutex);
    if (protected)
        strv_add_all(protected, &findings->protected);
    if (repositories)
        strv_add_all(repositories, &findings->repositories);
    uint64_t generation = findings->generation;
    pthread_mutex_unlock(&findings->mutex);
    return generation;
}

static struct wait_limits limits_of(const struct history_request *request)
{
    return (struct wait_limits){request->cancel_fd, request->timeout};
}

static struct history_call *open_call(struct history *history, const struct history_request *request)
{
    struct history_call *call = xalloc(sizeof *call);
    /* A job outlives the request that started it. */
    *call = (struct history_call){history, .limits = request->background ? WAIT_DEFAULT : limits_of(request)};
    randombytes_buf(&call->token, sizeof call->token);
    pthread_mutex_lock(&history->calls_mutex);
    call->next = history->calls;
    history->calls = call;
    pthread_mutex_unlock(&history->calls_mutex);
    protection_publish(history);
    history_findings(history, &call->covered, NULL);
    call->began = clock_of_files();
    struct open_call open = {
        .token = call->token,
        .owner = history->store.owner,
        .flags = (history->settings.checkpoints ? CALL_RECORDED : 0) |
                 (request->background ? CALL_BACKGROUND : 0) | (request->staged ? CALL_STAGED : 0) |
                 (request->stepped ? CALL_STEPPED : 0),
        .time = time(NULL),
        .id = (char *)request->id,
        .summary = (char *)request->summary,
        .roots = history->settings.workspace->writable,
    };
    index_begin_call(&history->index, &open);
    return call;
}

void history_allow_repositories(struct history_call *call)
{
    call->git_write = true;
}

void history_note_git_changes(struct history_call *call)
{
    call->changed_git = true;
}

void history_forget_call(struct history_call *call)
{
    struct history *history = call->history;
    pthread_mutex_lock(&history->calls_mutex);
    struct history_call **link = &history->calls;
    while (*link != call)
        link = &(*link)->next;
    *link = call->next;
    pthread_mutex_unlock(&history->calls_mutex);
    strv_free(&call->covered);
    free(call);
}

/* Leaves the index current, with a good copy of all that it keeps. */
static int make_checkpoint(struct history *history, struct error *error)
{
    int r = history_catch_up(history, error);
    int damaged = r < 0 ? 0 : durable_find_damage(history);
    if (damaged < 0)
        return error_set(error, ECANCELED, "make a checkpoint", "the call was cancelled");
    if (damaged)
        refresh_roots(history);
    if (r == 0 && history->failure.code) {
        *error = history->failure;
        r = -error->code;
    }
    return r < 0 ? r : history_flush_jobs(history, error);
}

int history_begin(struct history *history, const struct history_request *request, struct history_call **call,
                  struct error *error)
{
    int r = history_enter(history, limits_of(request), error);
    if (r < 0)
        return r;
    bool first = !history->index.nodes.count;
    uint64_t seal = history->store.header.seal;
    history->cancel_fd = request->cancel_fd;
    r = make_checkpoint(history, error);
    /* A checkpoint that failed half way leaves copies that the next one must sync. */
    history->copied |= history->store.header.seal != seal || first;
    if (r == 0 && first && history->settings.checkpoints) {
        AUTO_STRV struct strv omitted = {0};
        report_left_out(history, &omitted);
        report_paths(history, &history->notes, "checkpoints keep no copy of", &omitted);
    }
    struct history_call *made = r == 0 ? open_call(history, request) : NULL;
    if (r == 0 && history->settings.checkpoints &&
        (r = durable_before_call(history, history->copied, error)) == 0)
        history->copied = false;
    r = history_leave(history, r, error);
    if (r < 0 && made)
        history_forget_call(made);
    if (r == 0)
        *call = made;
    return r;
}

/* A call that had changed the path before, or has since, keeps it. */
static void take_from_others(struct index *index, const struct open_call *call, const struct change *change)
{
    for (struct open_call *other = index->calls; other; other = other->next) {
        const struct change *theirs = other == call ? NULL : changes_get(&other->credited, change->path);
        if (theirs && version_same(&theirs->before, &change->before) &&
            version_same(&theirs->after, &change->after))
            index_uncredit(index, other, change->path);
    }
}

/* A file tool knows what it wrote. It alone is credited with those paths and the folders above them, and the
 * calls that overlapped it with the rest. */
static void keep_own(struct index *index, struct open_call *call, const struct strv *own)
{
    AUTO_FREE struct change **changes = changes_sorted(&call->credited);
    for (struct change **change = changes; *change; change++) {
        bool is_own = false;
        STRV_FOREACH (path, own)
            is_own |= path_beneath(path, (*change)->path) != NULL;
        if (is_own)
            take_from_others(index, call, *change);
        else
            changes_remove(&call->credited, (*change)->path);
    }
    call->met_call = false;
}

static void describe_call(const struct history *history, const struct open_call *call,
                          struct history_report *report)
{
    bool background = call->flags & CALL_BACKGROUND;
    bool mapped = call->met_job && !history->scanned;
    report->complete =
        !history->index.blind && !call->disturbed && !mapped && !(background && call->met_call) &&
        (!history->failure.code || history->failure.code == EDQUOT || history->failure.code == ENOSPC);
    report_changes(history, &call->credited, &call->recorded, report);
    if (history->index.blind)
        strv_add(&report->notes, "a folder is too deep or cannot be listed, so changes in it go unseen");
    if (call->disturbed)
        strv_add(&report->notes, "a folder was replaced, mounted over or unmounted while the call ran; "
                                 "changes in it are not listed, and cannot be undone");
    if (report->changed.count && !background && (call->met_call || call->met_job))
        strv_format(&report->notes, "`changed` may include the work of %s that ran at the same time",
                    call->met_call ? "another call" : "a background job");
    if (history->failure.code)
        strv_add_owned(&report->notes, error_message(&history->failure));
}

static int end_call(struct history *history, const struct history_call *own, const struct strv *paths,
                    struct history_report *report, struct error *error)
{
    if (history_catch_up(history, error) < 0)
        strv_add_owned(&report->notes, error_message(error));
    struct open_call *call = index_find_call(&history->index, own->token);
    if (!call)
        return error_set(&report->failure, ENOENT, "check the call's changes",
                         "%s was deleted or damaged while the call ran", history->store.path);
    writes_narrow(history, call, true);
    if (protection_enforce(history, call, own, &report->notes, error) < 0)
        report->failure = *error;
    protection_publish(history);
    if (paths->count && call->met_call)
        keep_own(&history->index, call, paths);
    if (call->flags & CALL_RECORDED)
        describe_call(history, call, report);
    int r = record_call(history, call, own->changed_git ? RECORD_GIT_WRITE : 0, &report->number, error);
    if (r == 0)
        close_call(history, call);
    return r;
}

static int record_step(struct history *history, uint64_t token, const char *id, const char *summary,
                       struct history_report *report)
{
    int r = history_catch_up(history, &report->failure);
    struct open_call *call = index_find_call(&history->index, token);
    if (r < 0 || !call || !changes_count(&call->credited))
        return r;
    AUTO_CHANGES struct changes finished = {0};
    size_t before = changes_count(&call->credited);
    writes_narrow(history, call, false);
    index_list_finished(call, &finished);
    if (changes_count(&finished) ? !summary : changes_count(&call->credited) == before)
        return 0;
    const struct open_call step = {.token = token,
                                   .flags = call->flags & CALL_RECORDED,
                                   .time = time(NULL),
                                   .id = (char *)id,
                                   .summary = (char *)summary,
                                   .credited = finished};
    if (step.flags)
        report_changes(history, &finished, NULL, report);
    if ((r = record_call(history, &step, 0, &report->number, &report->failure)) == 0)
        index_flush_call(&history->index, call);
    return r;
}

bool history_step(struct history_call *call, const char *id, const char *summary,
                  struct history_report *report)
{
    struct history *history = call->history;
    int r = history_enter(history, (struct wait_limits){-1, WAIT_SHORTEST}, &report->failure);
    return r == 0 && history_leave(history, record_step(history, call->token, id, summary, report),
                                   &report->failure) == 0;
}

void history_end(struct history_call *call, const struct strv *own, struct history_report *report)
{
    struct history *history = call->history;
    struct error error = {0};
    if (history_enter(history, history_ending(call), &report->failure) == 0) {
        int r = end_call(history, call, own, report, &error);
        history_take_notes(history, &report->notes);
        if (history_leave(history, r, &error) < 0 && error.code)
            strv_add_owned(&report->notes, error_message(&error));
    }
    history_forget_call(call);
}
