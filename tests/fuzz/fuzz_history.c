/* The input is read as an index and as a record: as it is, and inside a frame with a good checksum.
 * It is also read as a pack's key file, and as a .gitignore. */
#include "fuzz.h"

#include <stdlib.h>
#include <string.h>

#include "history/catalog.h"
#include "history/codec.h"
#include "history/ignore.h"
#include "history/index.h"
#include "history/record.h"

static void read_index(const char *bytes, size_t length)
{
    struct index index = {.fd = -1};
    if (index_replay(&index, bytes, length) > length)
        abort();
    /* Whatever was read must be a tree that can be taken down again. */
    for (size_t position = 0; index.nodes.count; position = 0) {
        const struct node *node = table_next(&index.nodes, &position);
        index_set(&index, node->path, &(struct version){0}, false);
    }
    if (index.blind || index.direct.count || index.marked.count)
        abort();
    index_clear(&index);
}

static void read_record(const char *bytes, size_t length)
{
    AUTO_RECORD struct record record = {0}, again = {0};
    AUTO_BUF struct buf encoded = {0};
    if (record_decode(bytes, length, &record) < 0)
        return;
    record_encode(&record, &encoded);
    if (record_decode(encoded.data, encoded.length, &again) < 0 ||
        changes_count(&again.changes) != changes_count(&record.changes))
        abort();
}

static void read_keys(const char *bytes, size_t length)
{
    AUTO(catalog_free) struct catalog catalog = {0};
    uint64_t end, last = 0;
    catalog_decode(&catalog, 1, bytes, length, &end);
    for (size_t i = 0; i < catalog.count; i++) {
        const struct packed *entry = &catalog.entries[i];
        if (entry->offset < last || !catalog_find(&catalog, entry->key, entry->size, NULL))
            abort();
        last = entry->offset + entry->size;
    }
    if (end != last || end > PACK_OFFSET_MAX)
        abort();
}

/* Whatever came before, the last rule decides. */
static void read_ignore_rules(const char *bytes, size_t length)
{
    AUTO(ignore_free) struct ignore_rules rules = {0};
    ignore_parse(&rules, "/w", bytes, length);
    bool ignored = ignore_matches(&rules, "/w/a/a/b/data", true), room = rules.count < IGNORE_RULES_MAX;
    const char *opposite = ignored ? "!data" : "data";
    ignore_parse(&rules, "/w/a", opposite, strlen(opposite));
    if (room && ignore_matches(&rules, "/w/a/a/b/data", true) == ignored)
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_BUF struct buf framed = {0};
    encode_frame_begin(&framed);
    buf_add(&framed, data, size);
    encode_frame_end(&framed);
    read_index((const char *)data, size);
    read_index(framed.data, framed.length);
    read_record((const char *)data, size);
    read_record(framed.data, framed.length);
    read_keys((const char *)data, size);
    read_ignore_rules((const char *)data, size);
    return 0;
}
