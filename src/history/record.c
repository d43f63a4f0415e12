#include "history/record.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/text.h"
#include "history/codec.h"

#define FORMAT "stile-record 1"
#define DRAFT "draft"

const char *record_state_name(enum record_state state)
{
    static const char *const names[RECORD_STATES] = {"done", "undone", "staged", "reverted"};
    return names[state];
}

void record_encode(const struct record *record, struct buf *into)
{
    encode_frame_begin(into);
    encode_text(into, FORMAT);
    encode_number(into, record->number);
    encode_number(into, record->state);
    encode_number(into, record->flags);
    encode_number(into, record->move);
    encode_number(into, record->token);
    encode_number(into, (uint64_t)record->time);
    encode_text(into, record->call ? record->call : "");
    encode_text(into, record->summary ? record->summary : "");
    size_t position = 0;
    for (const struct change *change; (change = table_next(&record->changes.table, &position));) {
        encode_text(into, change->path);
        encode_version(into, &change->before);
        encode_version(into, &change->after);
    }
    encode_frame_end(into);
}

int record_decode(const char *bytes, size_t length, struct record *record)
{
    struct decoder file = {bytes, length}, frame;
    if (!decode_frame(&file, &frame) || file.left || !text_equal(decode_text(&frame), FORMAT))
        return -EBADMSG;
    record->number = decode_number(&frame);
    uint64_t state = decode_number(&frame);
    if (state >= RECORD_STATES)
        return -EBADMSG;
    record->state = (enum record_state)state;
    record->flags = (unsigned)decode_number(&frame);
    record->move = decode_number(&frame);
    record->token = decode_number(&frame);
    record->time = (int64_t)decode_number(&frame);
    record->call = xstrdup(decode_text(&frame));
    record->summary = xstrdup(decode_text(&frame));
    while (frame.left && !frame.failed) {
        const char *path = decode_path(&frame);
        struct version before = decode_version(&frame);
        struct version after = decode_version(&frame);
        changes_put(&record->changes, path, &before, &after);
    }
    return frame.failed ? -EBADMSG : 0;
}

void record_free(struct record *record)
{
    free(record->call);
    free(record->summary);
    changes_free(&record->changes);
    *record = (struct record){0};
}

struct record_name record_name(uint64_t number)
{
    struct record_name name;
    snprintf(name.text, sizeof name.text, RECORDS_FOLDER "/%" PRIu64, number);
    return name;
}

int record_take_number(struct store *store, struct record *record)
{
    int r = folder_make(store->folder, RECORDS_FOLDER, 0700);
    if (r < 0)
        return r;
    record->number = ++store->header.sequence;
    if (record->number > RECORDS_MAX)
        record_remove(store, record->number - RECORDS_MAX);
    return store_save(store);
}

int record_write(struct store *store, const char *name, const struct record *record)
{
    AUTO_BUF struct buf bytes = {0};
    record_encode(record, &bytes);
    int r = store_count(store, store_footprint(bytes.length));
    return r < 0 ? r : file_replace_via(store->folder, DRAFT, name, bytes.data, bytes.length, 0600);
}

int record_add(struct store *store, struct record *record)
{
    int r = record_take_number(store, record);
    struct record_name name = record_name(record->number);
    return r < 0 ? r : record_write(store, name.text, record);
}

int record_read(const struct store *store, const char *name, struct record *record)
{
    AUTO_BUF struct buf bytes = {0};
    int r = file_read(store->folder, name, CODEC_FILE_MAX, &bytes);
    return r < 0 ? r : record_decode(buf_text(&bytes), bytes.length, record);
}

int record_load(const struct store *store, uint64_t number, struct record *record)
{
    struct record_name name = record_name(number);
    return record_read(store, name.text, record);
}

void record_remove(struct store *store, uint64_t number)
{
    struct record_name name = record_name(number);
    unlinkat(store->folder, name.text, 0);
}

uint64_t record_oldest(const struct store *store)
{
    return store->header.sequence > RECORDS_MAX ? store->header.sequence - RECORDS_MAX + 1 : 1;
}
