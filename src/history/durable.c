#include "history/durable.h"

#include <errno.h>
#include <inttypes.h>
#include <sodium.h>
#include <time.h>

#include "base/alloc.h"
#include "base/path.h"
#include "history/objects.h"

static int sync_records(struct store *store)
{
    struct store_header *header = &store->header;
    int r = 0;
    if (header->synced_sequence >= header->sequence)
        return 0;
    for (uint64_t number = header->sequence;
         number > header->synced_sequence && number >= record_oldest(store) && r == 0; number--) {
        struct record_name name = record_name(number);
        r = store_sync_file(store->folder, name.text);
    }
    if (r == 0 && (r = store_sync_file(store->folder, RECORDS_FOLDER)) == 0)
        header->synced_sequence = header->sequence;
    return r;
}

int durable_sync(struct history *history)
{
    struct store *store = &history->store;
    int r = packs_sync(store);
    if (r == 0)
        r = sync_records(store);
    if (r == 0)
        r = index_append(&history->index);
    if (r == 0)
        r = store_sync_fd(history->index.fd);
    return r < 0 ? r : store_sync_fd(store->folder);
}

int durable_before_call(struct history *history, bool copied, struct error *error)
{
    struct store *store = &history->store;
    /* Outside a session, a refused undo may have copied the user's edits, and nothing has synced them. */
    copied |= store->header.unsynced_pack && !store->header.unsynced;
    int r = copied ? durable_sync(history) : 0;
    history->must_sync = true;
    if (r == 0 && !store->header.unsynced) {
        store->header.unsynced = true;
        r = store_save_synced(store);
    }
    if (r == 0)
        return 0;
    (void)error_from(error, r, "make a checkpoint", "cannot write %s to disk", store->path);
    return error_remedy(error, "Make room on that disk if it is full, or pass --no-checkpoint");
}

void durable_finish(struct history *history)
{
    if (durable_sync(history) == 0 && !history->index.calls)
        history->store.header.unsynced = false;
}

static void remove_lost_records(struct history *history)
{
    struct store *store = &history->store;
    AUTO_STRV struct strv lost = {0};
    uint64_t first = store->header.synced_sequence + 1;
    for (uint64_t number = first > record_oldest(store) ? first : record_oldest(store);
         number <= store->header.sequence; number++) {
        AUTO_RECORD struct record record = {0};
        if (record_load(store, number, &record) == -EBADMSG) {
            strv_format(&lost, "%" PRIu64, number);
            record_remove(store, number);
        }
    }
    AUTO_FREE char *numbers = strv_join(&lost, ", ");
    strv_format(&history->notes,
                "the machine went down before the checkpoints were all on disk, so the last calls before "
                "that may be missing%s%s",
                lost.count ? "; these checkpoints are lost: " : "", numbers);
}

void durable_after_power_cut(struct history *history)
{
    struct open_call call = {.flags = CALL_RECORDED | CALL_POWER_CUT,
                             .time = time(NULL),
                             .id = "",
                             .summary = "what was changed or deleted around a power cut",
                             .owner = history->store.owner,
                             .roots = history->roots};
    remove_lost_records(history);
    history->needs_scan = history->must_sync = true;
    if (history->store.header.phase != JOURNAL_NONE)
        return;
    /* An interrupted call is credited with the same changes. */
    for (const struct open_call *other = history->index.calls; other; other = other->next)
        if ((other->flags & (CALL_RECORDED | CALL_STAGED)) == CALL_RECORDED)
            return;
    randombytes_buf(&call.token, sizeof call.token);
    index_begin_call(&history->index, &call);
}

int durable_find_damage(struct history *history)
{
    struct store *store = &history->store;
    uint64_t bytes = 0, seal = packs_measure(store, &bytes);
    size_t position = 0, lost = 0;
    if (seal == store->header.seal)
        return 0;
    packs_unload(&store->packs);
    for (const struct node *node; (node = table_next(&history->index.nodes, &position));) {
        if (wait_is_cancelled(history->cancel_fd))
            return -ECANCELED;
        if ((node->version.flags & VERSION_KEPT) && object_verify(store, &node->version) < 0) {
            strv_add(&history->index.uncopied, node->path);
            index_drop_copy(&history->index, node);
            lost++;
        }
    }
    /* The seal may be mended only once the index on disk no longer names what is lost. */
    if (index_append(&history->index) == 0 && (!lost || store_sync_fd(history->index.fd) == 0))
        store->header.seal = seal;
    store->miscounted = true;
    if (lost)
        strv_format(&history->notes,
                    "%zu stored cop%s missing or damaged; what the workspace still holds was copied again",
                    lost, lost == 1 ? "y was" : "ies were");
    return lost > 0;
}
