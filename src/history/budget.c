/* Mark and sweep. The index, the open calls and the journal are marked first, then the records from the
 * newest back, for as long as they fit. Each mark remembers which record made it, so that those of the record
 * that did not fit do not count. */
#include "history/budget.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/path.h"
#include "history/journal.h"
#include "history/objects.h"

#define ALWAYS UINT64_MAX

struct mark {
    struct object_name name;
    uint64_t record;
};

struct marking {
    struct table marks;
    uint64_t record; /* the one that is being marked */
    uint64_t bytes;
};

static void mark_version(struct marking *marking, const struct version *version)
{
    if (!(version->flags & VERSION_KEPT))
        return;
    struct object_name name = object_name(version);
    if (table_get(&marking->marks, name.text))
        return;
    struct mark *mark = xalloc(sizeof *mark);
    *mark = (struct mark){name, marking->record};
    table_put(&marking->marks, mark->name.text, mark);
    marking->bytes += store_footprint(version->size);
}

static void mark_changes(struct marking *marking, const struct changes *changes)
{
    size_t position = 0;
    for (const struct change *change; (change = table_next(&changes->table, &position));) {
        mark_version(marking, &change->before);
        mark_version(marking, &change->after);
    }
}

static void mark_record(struct marking *marking, const struct store *store, const char *name)
{
    AUTO_RECORD struct record record = {0};
    struct stat status;
    if (fstatat(store->folder, name, &status, 0) < 0)
        return;
    marking->bytes += store_footprint((uint64_t)status.st_size);
    if (record_read(store, name, &record) == 0)
        mark_changes(marking, &record.changes);
}

static void mark_present(struct marking *marking, const struct history *history)
{
    size_t position = 0;
    marking->record = ALWAYS;
    for (const struct node *node; (node = table_next(&history->index.nodes, &position));)
        mark_version(marking, &node->version);
    for (const struct open_call *call = history->index.calls; call; call = call->next) {
        mark_changes(marking, &call->seen);
        mark_changes(marking, &call->credited);
    }
    mark_record(marking, &history->store, JOURNAL_STEPS);
    mark_record(marking, &history->store, JOURNAL_RECORD);
}

/* Returns the number of the oldest record that stays. To make this rare, all but the newest must fit `roomy`.
 */
static uint64_t mark_records(struct marking *marking, const struct store *store, uint64_t limit,
                             uint64_t roomy)
{
    for (marking->record = store->header.sequence; marking->record >= record_oldest(store);
         marking->record--) {
        uint64_t before = marking->bytes;
        struct record_name name = record_name(marking->record);
        mark_record(marking, store, name.text);
        if (marking->bytes > before &&
            marking->bytes > (marking->record == store->header.sequence ? limit : roomy)) {
            marking->bytes = before;
            break;
        }
    }
    return marking->record + 1;
}

static void sweep(struct store *store, const struct marking *marking, uint64_t oldest)
{
    AUTO_DIR DIR *objects = folder_open(store->objects, ".");
    for (const struct dirent *fan; objects && (fan = folder_next(objects));) {
        AUTO_DIR DIR *folder = folder_open(store->objects, fan->d_name);
        if (!folder)
            unlinkat(store->objects, fan->d_name, 0);
        for (const struct dirent *entry; folder && (entry = folder_next(folder));) {
            AUTO_FREE char *name = path_join(fan->d_name, entry->d_name);
            const struct mark *mark = table_get(&marking->marks, name);
            if (!mark || mark->record < oldest)
                unlinkat(dirfd(folder), entry->d_name, 0);
        }
    }
    store->header.used = marking->bytes;
    store->miscounted = false;
}

static bool needs_copy(const struct history *history, const struct node *node)
{
    for (const struct open_call *call = history->index.calls; call; call = call->next)
        if (call->owner != history->store.owner && path_within(node->path, &call->roots))
            return true;
    if (!path_within(node->path, &history->roots) || path_within(node->path, &history->skipped))
        return false;
    return table_get(&history->index.marked, node->path) ||
           (history->settings.checkpoints && !(node->version.flags & VERSION_LEFT_OUT));
}

/* What a session with other settings copied would otherwise hold its share for ever: a further root, or a
 * folder that is now hidden. That session copies it again when it needs it. */
static void release_copies(struct history *history)
{
    size_t position = 0;
    if (history->store.header.phase != JOURNAL_NONE)
        return;
    for (const struct node *node; (node = table_next(&history->index.nodes, &position));)
        if ((node->version.flags & VERSION_KEPT) && !needs_copy(history, node))
            index_drop_copy(&history->index, node);
}

/* The index on disk must not name an object that is gone, should this process be killed. */
static bool save_index(struct history *history)
{
    return index_append(&history->index) == 0;
}

bool budget_make_room(struct history *history, uint64_t wanted)
{
    struct store *store = &history->store;
    struct marking marking = {0};
    release_copies(history);
    mark_present(&marking, history);
    bool fits = marking.bytes + wanted <= store->budget && save_index(history);
    if (fits) {
        uint64_t limit = store->budget - wanted;
        uint64_t oldest = mark_records(&marking, store, limit, limit - (limit - marking.bytes) / 4);
        for (uint64_t number = record_oldest(store); number < oldest; number++)
            record_remove(store, number);
        if (oldest > record_oldest(store))
            strv_format(&history->notes,
                        "to stay within the checkpoint budget, checkpoints up to %" PRIu64 " were dropped",
                        oldest - 1);
        sweep(store, &marking, oldest);
    }
    table_free_values(&marking.marks);
    return fits;
}

void budget_recount(struct history *history)
{
    struct marking marking = {0};
    if (!save_index(history))
        return;
    mark_present(&marking, history);
    sweep(&history->store, &marking, mark_records(&marking, &history->store, UINT64_MAX, UINT64_MAX));
    table_free_values(&marking.marks);
}
