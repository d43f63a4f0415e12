/* The input is read as an index and as a record: as it is, and inside a frame with a good checksum. */
#include "fuzz.h"

#include <stdlib.h>

#include "history/codec.h"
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
    return 0;
}
