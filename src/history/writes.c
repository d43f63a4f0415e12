/* After the version, each record is a letter from enum write_mark, a path and a NUL. */
#include "history/writes.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/path.h"
#include "base/text.h"
#include "model/writes.h"
#include "workspace/stored.h"

#define VERSION "#stile writes 1"
#define WRITES_LIMIT (1024 * MIB)

static char *path_of(const struct history *history, uint64_t token)
{
    return xformat("%s/" STORED_WRITES "/%016" PRIx64, history->settings.workspace->state, token);
}

int history_open_writes(struct history_call *call)
{
    AUTO_FREE char *path = path_of(call->history, call->token), *folder = path_parent(path);
    int r = folder_make(AT_FDCWD, folder, S_IRWXU);
    AUTO_CLOSE int fd = r < 0 ? r : fd_open(AT_FDCWD, path, O_RDWR | O_CREAT | O_EXCL | O_APPEND, 0600, 0);
    return fd < 0 ? fd : (r = fd_write_all(fd, VERSION, sizeof VERSION)) < 0 ? r : fd_take(&fd);
}

/* Returns its mark, or 0 if the call did not write it. */
static char mark_of(const struct table *marks, const char *path)
{
    const char *mark = table_get(marks, path);
    AUTO_FREE char *above = mark ? NULL : xstrdup(path);
    for (char *slash; !mark && (slash = strrchr(above, '/')) && slash > above;) {
        *slash = '\0';
        mark = table_get(marks, above);
        mark = mark && *mark == WROTE_TREE ? mark : NULL;
    }
    return mark ? *mark : 0;
}

/* A write through one name of a file changes its others. If the call only moved that name, new content may be
 * the user's. `kept` gets the text that the marks refer to. */
static void mark_other_names(const struct changes *changes, struct table *marks, struct strv *kept)
{
    static const char wrote = WROTE_PATH;
    AUTO(table_free) struct table in_place = {0}, moved = {0};
    size_t position = 0;
    for (struct change *change; (change = table_next(&changes->table, &position));) {
        if (!(change->after.flags & VERSION_LINKED) || !mark_of(marks, change->path))
            continue;
        strv_add_owned(kept, version_file_key(&change->after));
        table_put(change->before.inode == change->after.inode ? &in_place : &moved,
                  kept->items[kept->count - 1], change);
    }
    position = 0;
    for (const struct change *change; kept->count && (change = table_next(&changes->table, &position));) {
        if (!(change->after.flags & VERSION_LINKED) || change->before.inode != change->after.inode ||
            mark_of(marks, change->path))
            continue;
        AUTO_FREE char *file = version_file_key(&change->after);
        if (table_get(&in_place, file) ||
            (table_get(&moved, file) && version_same_content(&change->before, &change->after))) {
            strv_add(kept, change->path);
            table_put(marks, kept->items[kept->count - 1], (char *)&wrote);
        }
    }
}

static void credit_only_marked(struct index *index, struct open_call *call, const struct table *marks)
{
    AUTO_FREE struct change **sorted = changes_sorted(&call->credited);
    for (struct change **change = sorted; *change; change++)
        if (!mark_of(marks, (*change)->path))
            index_uncredit(index, call, (*change)->path);
}

static void keep_unvouched(struct changes *changes, const struct table *marks)
{
    AUTO_FREE struct change **sorted = changes_sorted(changes);
    for (struct change **change = sorted; *change; change++) {
        char mark = mark_of(marks, (*change)->path);
        if (!mark || mark == WROTE_VOUCHED)
            changes_remove(changes, (*change)->path);
    }
}

/* While a call runs in the foreground, changes are credited to that one and not to a job. */
static void claim_from_others(struct open_call *call, const struct table *marks)
{
    struct table recorded = {0};
    size_t position = 0;
    STRV_FOREACH (path, &call->recorded)
        table_put(&recorded, path, call);
    for (const struct change *change; (change = table_next(&call->seen.table, &position));)
        if (!changes_get(&call->credited, change->path) && !table_get(&recorded, change->path) &&
            mark_of(marks, change->path))
            changes_put(&call->credited, change->path, &change->before, &change->after);
    table_free(&recorded);
}

void writes_narrow(struct history *history, struct open_call *call, bool ending)
{
    AUTO_FREE char *path = path_of(history, call->token);
    AUTO_BUF struct buf records = {0};
    AUTO_STRV struct strv other_names = {0};
    AUTO(table_free) struct table marks = {0};
    /* A list that could not be completed was emptied. */
    if (file_read(AT_FDCWD, path, WRITES_LIMIT, &records) < 0 || !text_equal(buf_text(&records), VERSION))
        return;
    for (size_t at = sizeof VERSION; at + 1 < records.length; at += strlen(records.data + at) + 1) {
        const char *earlier = table_get(&marks, records.data + at + 1);
        if (!earlier || *earlier != WROTE_TREE)
            table_put(&marks, records.data + at + 1, records.data + at);
    }
    mark_other_names(&call->seen, &marks, &other_names);
    credit_only_marked(&history->index, call, &marks);
    if (!ending)
        return;
    if (call->flags & CALL_BACKGROUND)
        claim_from_others(call, &marks);
    keep_unvouched(&call->seen, &marks);
    call->met_call = call->met_job = false;
}

void writes_forget(const struct history *history, const struct open_call *call)
{
    AUTO_FREE char *path = path_of(history, call->token);
    unlink(path);
}
