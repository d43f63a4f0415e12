/* The file is a log of events: a path has a new version, a call began, a call ended. Every process applies
 * the same events in the same order, under the store's lock, so all agree on which call is credited with
 * what, and any of them can finish the call of one that was killed. A frame holds all the events of one turn
 * at the lock: one that was cut short is dropped, and the next scan sees its changes again. While no call is
 * open, a long log is replaced by one event for each path. */
#include "history/index.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/path.h"
#include "history/codec.h"

#define FILE_NAME "index"
#define DRAFT "draft"
/* The log is compacted when it has more events than one and a half times the paths, plus this many. */
#define SLACK_EVENTS 512

/* These values are stored. The store's header has their version. */
enum event {
    EVENT_SET_1 = 1, /* these two are of format 1, and only read */
    EVENT_SET_OWN_1,
    EVENT_BEGIN,
    EVENT_FLUSH,
    EVENT_END,
    EVENT_SET,
    EVENT_SET_OWN,
    EVENT_DISOWN,
    EVENT_UNCREDIT,
};

struct node *index_find(const struct index *index, const char *path)
{
    return table_get(&index->nodes, path);
}

struct version index_version(const struct index *index, const char *path)
{
    const struct node *node = index_find(index, path);
    return node ? node->version : (struct version){0};
}

static void attach(const struct index *index, struct node *node)
{
    AUTO_FREE char *path = path_parent(node->path);
    struct node *parent = index_find(index, path);
    if (!parent || parent == node)
        return;
    node->parent = parent;
    node->previous = NULL;
    node->next = parent->child;
    if (node->next)
        node->next->previous = node;
    parent->child = node;
}

static struct node *add_node(struct index *index, const char *path, const struct version *version)
{
    size_t size = strlen(path) + 1;
    struct node *node = xalloc(sizeof *node + size);
    memcpy(node->path, path, size);
    table_put(&index->nodes, node->path, node);
    attach(index, node);
    if ((version->flags & VERSION_REPOSITORY) || (index->marks && index->marks(index->context, path))) {
        table_put(&index->marked, node->path, node);
        index->marks_changed = true;
    }
    return node;
}

static void remove_node(struct index *index, struct node *node)
{
    for (struct node *child = node->child; child; child = child->next)
        child->parent = NULL;
    if (node->parent) {
        *(node->previous ? &node->previous->next : &node->parent->child) = node->next;
        if (node->next)
            node->next->previous = node->previous;
    }
    index->marks_changed |= table_get(&index->marked, node->path) != NULL;
    table_remove(&index->marked, node->path);
    table_remove(&index->nodes, node->path);
    free(node);
}

static void credit(struct index *index, const char *path, const struct version *before,
                   const struct version *after, bool own)
{
    bool foreground = false;
    for (const struct open_call *call = index->calls; call; call = call->next)
        foreground |= !(call->flags & (CALL_BACKGROUND | CALL_STAGED)) && path_within(path, &call->roots);
    for (struct open_call *call = index->calls; call; call = call->next) {
        if (!path_within(path, &call->roots))
            continue;
        changes_extend(&call->seen, path, before, after);
        bool blamed =
            !own && !(call->flags & CALL_STAGED) && !(foreground && (call->flags & CALL_BACKGROUND));
        if (blamed || changes_get(&call->credited, path))
            changes_extend(&call->credited, path, before, after);
    }
}

static bool is_direct(const struct version *version)
{
    return !(version->flags & VERSION_LEFT_OUT) && (version->flags & (VERSION_LINKED | VERSION_BUSY));
}

/* `node` is the path's, or NULL. */
static struct node *apply_set(struct index *index, struct node *node, const char *path,
                              const struct version *version, bool own)
{
    if (!node && !version->mode)
        return NULL;
    if (!node)
        node = add_node(index, path, version);
    credit(index, path, &node->version, version, own);
    index->blind -= (node->version.flags & VERSION_BLIND) != 0;
    if (is_direct(&node->version))
        table_remove(&index->direct, path);
    if (!version->mode) {
        remove_node(index, node);
        return NULL;
    }
    if ((node->version.flags ^ version->flags) & VERSION_LEFT_OUT)
        index->marks_changed |= table_get(&index->marked, path) != NULL;
    node->version = *version;
    index->blind += (version->flags & VERSION_BLIND) != 0;
    if (is_direct(version))
        table_put(&index->direct, node->path, node);
    return node;
}

static struct buf *add_event(struct index *index, enum event event)
{
    if (!index->unwritten.length) {
        encode_frame_begin(&index->unwritten);
        index->last.version = (struct version){0};
        index->last.path[0] = '\0';
    }
    encode_number(&index->unwritten, event);
    index->events++;
    return &index->unwritten;
}

static void add_set_event(struct index *index, const char *path, const struct version *version, bool own)
{
    struct buf *event = add_event(index, own ? EVENT_SET_OWN : EVENT_SET);
    encode_entry(event, &index->last, path, version);
}

struct node *index_set(struct index *index, const char *path, const struct version *version, bool own)
{
    struct node *node = index_find(index, path);
    /* Another session may have added the path as a root, without a parent that this session has. */
    if (node && !node->parent)
        attach(index, node);
    if (node ? memcmp(&node->version, version, sizeof *version) == 0 : !version->mode)
        return node;
    while (node && node->child && !version_is_folder(version))
        index_set(index, node->child->path, &(struct version){0}, own);
    add_set_event(index, path, version, own);
    return apply_set(index, node, path, version, own);
}

void index_drop_copy(struct index *index, const struct node *node)
{
    struct version version = node->version;
    version.flags &= ~VERSION_KEPT;
    index_set(index, node->path, &version, true);
}

static void meet(struct open_call *call, const struct open_call *other)
{
    if (!(other->flags & CALL_STAGED))
        *(other->flags & CALL_BACKGROUND ? &call->met_job : &call->met_call) = true;
}

static void apply_begin(struct index *index, const struct open_call *from)
{
    struct open_call *call = xalloc(sizeof *call), **end = &index->calls;
    *call = (struct open_call){.token = from->token,
                               .owner = from->owner,
                               .flags = from->flags,
                               .time = from->time,
                               .id = xstrdup(from->id),
                               .summary = xstrdup(from->summary)};
    strv_add_all(&call->roots, &from->roots);
    for (; *end; end = &(*end)->next) {
        meet(call, *end);
        meet(*end, call);
    }
    *end = call;
}

void index_begin_call(struct index *index, const struct open_call *call)
{
    struct buf *event = add_event(index, EVENT_BEGIN);
    encode_number(event, call->token);
    encode_number(event, call->owner);
    encode_number(event, call->flags);
    encode_number(event, (uint64_t)call->time);
    encode_text(event, call->id);
    encode_text(event, call->summary);
    encode_number(event, call->roots.count);
    STRV_FOREACH (root, &call->roots)
        encode_text(event, root);
    apply_begin(index, call);
}

struct open_call *index_find_call(const struct index *index, uint64_t token)
{
    struct open_call *call = index->calls;
    while (call && call->token != token)
        call = call->next;
    return call;
}

void index_list_finished(const struct open_call *call, struct changes *finished)
{
    size_t position = 0;
    for (const struct change *change; (change = table_next(&call->credited.table, &position));)
        if (!(call->flags & CALL_STEPPED && change->after.flags & VERSION_BUSY))
            changes_put(finished, change->path, &change->before, &change->after);
}

static void apply_flush(struct open_call *call)
{
    AUTO_CHANGES struct changes finished = {0};
    size_t position = 0;
    index_list_finished(call, &finished);
    for (const struct change *change; (change = table_next(&finished.table, &position));) {
        strv_add(&call->recorded, change->path);
        changes_remove(&call->credited, change->path);
    }
}

void index_flush_call(struct index *index, struct open_call *call)
{
    encode_number(add_event(index, EVENT_FLUSH), call->token);
    apply_flush(call);
}

static void apply_end(struct index *index, struct open_call *call)
{
    struct open_call **link = &index->calls;
    while (*link != call)
        link = &(*link)->next;
    *link = call->next;
    free(call->id);
    free(call->summary);
    strv_free(&call->roots);
    strv_free(&call->recorded);
    changes_free(&call->credited);
    changes_free(&call->seen);
    free(call);
}

void index_end_call(struct index *index, struct open_call *call)
{
    encode_number(add_event(index, EVENT_END), call->token);
    apply_end(index, call);
}

static void remove_beneath(struct changes *changes, const char *path)
{
    AUTO_FREE struct change **sorted = changes_sorted(changes);
    for (struct change **change = sorted; *change; change++)
        if (path_beneath((*change)->path, path))
            changes_remove(changes, (*change)->path);
}

static void apply_disown(struct open_call *call, const char *path)
{
    remove_beneath(&call->credited, path);
    remove_beneath(&call->seen, path);
    call->disturbed = true;
}

void index_disown(struct index *index, struct open_call *call, const char *path)
{
    struct buf *event = add_event(index, EVENT_DISOWN);
    encode_number(event, call->token);
    encode_text(event, path);
    apply_disown(call, path);
}

void index_uncredit(struct index *index, struct open_call *call, const char *path)
{
    struct buf *event = add_event(index, EVENT_UNCREDIT);
    encode_number(event, call->token);
    encode_text(event, path);
    changes_remove(&call->credited, path);
}

static void replay_set(struct index *index, const char *path, const struct version *version, bool own)
{
    apply_set(index, index_find(index, path), path, version, own);
    if (version_has_content(version) && !(version->flags & VERSION_KEPT))
        strv_add(&index->uncopied, path);
}

static void replay_begin(struct index *index, struct decoder *frame)
{
    struct open_call call = {0};
    call.token = decode_number(frame);
    call.owner = decode_number(frame);
    call.flags = (unsigned)decode_number(frame);
    call.time = (int64_t)decode_number(frame);
    call.id = (char *)decode_text(frame);
    call.summary = (char *)decode_text(frame);
    for (uint64_t roots = decode_number(frame); roots && !frame->failed; roots--)
        strv_add(&call.roots, decode_path(frame));
    if (!frame->failed)
        apply_begin(index, &call);
    strv_free(&call.roots);
}

static void replay_event(struct index *index, struct decoder *frame, struct entry_context *last)
{
    uint64_t event = decode_number(frame);
    index->events++;
    if (event == EVENT_SET || event == EVENT_SET_OWN) {
        struct version version = decode_entry(frame, last);
        if (!frame->failed)
            replay_set(index, last->path, &version, event == EVENT_SET_OWN);
    } else if (event == EVENT_SET_1 || event == EVENT_SET_OWN_1) {
        const char *path = decode_path(frame);
        struct version version = decode_version(frame);
        if (!frame->failed)
            replay_set(index, path, &version, event == EVENT_SET_OWN_1);
    } else if (event == EVENT_DISOWN || event == EVENT_UNCREDIT) {
        struct open_call *call = index_find_call(index, decode_number(frame));
        const char *path = decode_path(frame);
        if (call && !frame->failed && event == EVENT_DISOWN)
            apply_disown(call, path);
        else if (call && !frame->failed)
            changes_remove(&call->credited, path);
    } else if (event == EVENT_BEGIN) {
        replay_begin(index, frame);
    } else if (event == EVENT_FLUSH || event == EVENT_END) {
        struct open_call *call = index_find_call(index, decode_number(frame));
        if (call && event == EVENT_FLUSH)
            apply_flush(call);
        else if (call)
            apply_end(index, call);
    } else {
        frame->failed = true;
    }
}

size_t index_replay(struct index *index, const char *bytes, size_t length)
{
    struct decoder file = {bytes, length}, frame;
    while (decode_frame(&file, &frame)) {
        struct entry_context last = {0};
        while (frame.left && !frame.failed)
            replay_event(index, &frame, &last);
    }
    return length - file.left;
}

static bool is_current(const struct index *index, const struct store *store)
{
    struct stat status;
    return index->fd >= 0 && index->generation == store->header.generation &&
           fstat(index->fd, &status) == 0 && status.st_nlink && (uint64_t)status.st_size >= index->length;
}

int index_read(struct index *index, struct store *store)
{
    bool afresh = !is_current(index, store);
    if (afresh) {
        index_clear(index);
        index->generation = store->header.generation;
        index->fd = fd_open(store->folder, FILE_NAME, O_RDWR | O_CREAT, 0600, 0);
    }
    /* The descriptor's position is always `length`. */
    AUTO_BUF struct buf bytes = {0};
    int r = index->fd < 0 ? index->fd : fd_read_all(index->fd, CODEC_FILE_MAX, &bytes);
    size_t whole = r < 0 ? 0 : index_replay(index, buf_text(&bytes), bytes.length);
    index->length += whole;
    if (afresh)
        strv_free(&index->uncopied);
    /* Other processes may have read what is no longer in the file. */
    if (afresh && (whole < bytes.length || !whole))
        index->generation = ++store->header.generation;
    if (r == 0 && whole < bytes.length &&
        (ftruncate(index->fd, (off_t)index->length) < 0 || lseek(index->fd, 0, SEEK_END) < 0))
        r = -errno;
    if (r < 0)
        index_clear(index);
    return r < 0 ? r : afresh;
}

int index_append(struct index *index)
{
    if (!index->unwritten.length)
        return 0;
    encode_frame_end(&index->unwritten);
    int r = lseek(index->fd, (off_t)index->length, SEEK_SET) < 0
                ? -errno
                : fd_write_all(index->fd, index->unwritten.data, index->unwritten.length);
    if (r < 0)
        return r;
    index->length += index->unwritten.length;
    buf_free(&index->unwritten);
    return 0;
}

static void add_tree_events(struct index *index, const struct node *node)
{
    add_set_event(index, node->path, &node->version, false);
    for (const struct node *child = node->child; child; child = child->next)
        add_tree_events(index, child);
}

/* Replaces the log with one event for each path. If that fails, the old log stays in use. */
static void compact(struct index *index, struct store *store)
{
    struct index draft = {.fd = fd_open(store->folder, DRAFT, O_RDWR | O_CREAT | O_TRUNC, 0600, 0)};
    size_t position = 0;
    for (const struct node *node; (node = table_next(&index->nodes, &position));)
        if (!node->parent)
            add_tree_events(&draft, node);
    index->generation = ++store->header.generation;
    bool written =
        draft.fd >= 0 && index_append(&draft) == 0 && store_sync_fd(draft.fd) == 0 && store_save(store) == 0;
    if (file_finish_draft(store->folder, DRAFT, FILE_NAME, written ? 0 : -EIO) == 0) {
        fd_close(&index->fd);
        index->fd = fd_take(&draft.fd);
        index->length = draft.length;
    }
    index->events = draft.events;
    index_clear(&draft);
}

int index_write(struct index *index, struct store *store)
{
    int r = index_append(index);
    if (r < 0)
        index_clear(index);
    else if (!index->calls && index->events > index->nodes.count * 3 / 2 + SLACK_EVENTS)
        compact(index, store);
    return r;
}

void index_clear(struct index *index)
{
    while (index->calls)
        apply_end(index, index->calls);
    strv_free(&index->uncopied);
    table_free(&index->direct);
    table_free(&index->marked);
    table_free_values(&index->nodes);
    buf_free(&index->unwritten);
    fd_close(&index->fd);
    *index =
        (struct index){.marks = index->marks, .context = index->context, .marks_changed = true, .fd = -1};
}
