/* Mark and sweep. The index, the open calls and the journal are marked first, then the records from the
 * newest back, for as long as they fit. Each mark remembers which record made it, so that those of the record
 * that did not fit do not count. */
#include "history/budget.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/path.h"
#include "history/journal.h"
#include "history/objects.h"

#define ALWAYS UINT64_MAX
/* For the header, and the record of the next call. */
#define SPARE (2 * PACK_BLOCK)
#define STAGE_DEPTH_MAX 200

struct key_text {
    char text[2 * KEY_SIZE + 1];
};

struct mark {
    struct key_text name;
    uint64_t record;
};

struct marking {
    struct table marks;
    uint64_t record; /* the one that is being marked */
    uint64_t bytes;
    uint64_t oldest; /* the first record that stays */
    bool incomplete; /* a record could not be read just now, so any copy may be needed */
};

static struct key_text key_text(uint64_t key)
{
    struct key_text name;
    snprintf(name.text, sizeof name.text, "%" PRIx64, key & (UINT64_MAX >> (64 - 8 * KEY_SIZE)));
    return name;
}

static void mark_version(struct marking *marking, const struct version *version)
{
    if (!(version->flags & VERSION_KEPT))
        return;
    struct key_text name = key_text(catalog_key(version->hash));
    if (table_get(&marking->marks, name.text))
        return;
    struct mark *mark = xalloc(sizeof *mark);
    *mark = (struct mark){name, marking->record};
    table_put(&marking->marks, mark->name.text, mark);
    marking->bytes += object_cost(version->size);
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
    int r = record_read(store, name, &record);
    marking->incomplete |= r == -EMFILE || r == -ENFILE || r == -ENOMEM;
    if (r == 0)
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

/* Returns the number of the oldest record that stays. The newest must fit `limit`, and the others the lower
 * `roomy`, so that the next calls need not make room again. */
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

/* The sizes of all files in a tree. */
static uint64_t measure(int dir, const char *name, unsigned depth)
{
    AUTO_DIR DIR *folder = depth < STAGE_DEPTH_MAX ? folder_open(dir, name) : NULL;
    uint64_t bytes = 0;
    struct stat status;
    for (const struct dirent *entry; folder && (entry = folder_next(folder));) {
        if (entry->d_type == DT_DIR)
            bytes += measure(dirfd(folder), entry->d_name, depth + 1);
        else if (fstatat(dirfd(folder), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0)
            bytes += store_footprint((uint64_t)status.st_size);
    }
    return bytes;
}

uint64_t budget_overhead(struct history *history)
{
    const struct store *store = &history->store;
    uint64_t bytes = SPARE + history->index.length + history->index.unwritten.length;
    AUTO_DIR DIR *stages = folder_open(store->folder, STAGE_FOLDER);
    for (const struct dirent *entry; stages && (entry = folder_next(stages));)
        if (store_owner_lives(store, strtoull(entry->d_name, NULL, 16)) ||
            tree_remove(dirfd(stages), entry->d_name) < 0)
            bytes += measure(dirfd(stages), entry->d_name, 0);
    return bytes;
}

static bool is_needed(const void *context, uint64_t key)
{
    const struct marking *marking = context;
    struct key_text name = key_text(key);
    const struct mark *mark = table_get(&marking->marks, name.text);
    return mark && mark->record >= marking->oldest;
}

static void sweep(struct store *store, const struct marking *marking, bool thorough)
{
    if (!marking->incomplete)
        objects_sweep(store, is_needed, marking, thorough);
    store->header.used = measure(store->folder, RECORDS_FOLDER, 0);
    packs_measure(store, &store->header.used);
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
           (history->settings.checkpoints && !(node->version.flags & VERSION_LEFT_OUT) &&
            !omissions_cover(&history->omissions, node->path));
}

/* Drops the copies that this session does not need, such as those of another session's further root or of a
 * folder that is now hidden or left out. A session that needs them copies them again. */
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

uint64_t budget_needed(struct history *history)
{
    struct marking marking = {0};
    release_copies(history);
    mark_present(&marking, history);
    table_free_values(&marking.marks);
    return marking.bytes;
}

bool budget_make_room(struct history *history, uint64_t wanted)
{
    struct store *store = &history->store;
    struct marking marking = {0};
    release_copies(history);
    mark_present(&marking, history);
    wanted += store->reserved;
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
        marking.oldest = oldest;
        sweep(store, &marking, true);
    }
    table_free_values(&marking.marks);
    return fits;
}

void budget_recount(struct history *history)
{
    struct marking marking = {0};
    /* An index that is not in memory cannot say what is needed. */
    if (history->index.fd < 0 || !save_index(history))
        return;
    mark_present(&marking, history);
    marking.oldest = mark_records(&marking, &history->store, UINT64_MAX, UINT64_MAX);
    sweep(&history->store, &marking, false);
    table_free_values(&marking.marks);
}
