/* Writes down what a sync is about to bring in, from what it has read anyway. provenance.c works out what
 * that means, and only when someone asks. */
#include <fcntl.h>
#include <sodium.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/text.h"
#include "git/index.h"
#include "git/ledger.h"
#include "git/sync_state.h"

/* In a place: the ledger has the host's branches, as far as they have come into the private folder. */
#define BRANCHES_NOTED "branches-noted"

void sync_note_staged(void *context, const struct git_entry *before, const struct git_entry *after)
{
    struct git_sync *sync = context;
    char object[2 * 32 + 1] = "";
    if (before && after && before->mode == after->mode &&
        memcmp(before->object, after->object, sync->format.hash_size) == 0)
        return;
    if (after)
        sodium_bin2hex(object, sizeof object, after->object, sync->format.hash_size);
    const char *path = after ? after->path : before ? before->path : "";
    /* In a split index, an entry that replaces another has no path. */
    strv_add_owned(&sync->staged, path[0] ? git_event_staged(path, after ? after->mode : 0, object)
                                          : git_event_object(object));
}

static void list_names(const struct git_sync *sync, const struct buf *text, size_t at,
                       struct git_table *names)
{
    for (size_t length; at < text->length; at += length + 1) {
        length = strspn(text->data + at, "0123456789abcdef");
        if (length == 2 * sync->format.hash_size && strspn(text->data + at, "0") < length) {
            AUTO_FREE char *event = xformat("%c%.*s", EVENT_NAMED, (int)length, text->data + at);
            git_table_add(names, event, NULL);
        }
    }
    git_table_sort(names, false);
}

static void add_named(const struct git_sync *sync, const struct git_change *change, struct strv *events)
{
    AUTO_GIT_TABLE struct git_table before = {0}, after = {0};
    const struct buf *base = &change->base.bytes, *private = &change->private.bytes;
    bool grew = base->length && private->length > base->length && base->data[base->length - 1] == '\n' &&
                memcmp(base->data, private->data, base->length) == 0;
    if (!grew)
        list_names(sync, base, 0, &before);
    list_names(sync, private, grew ? base->length : 0, &after);
    for (size_t i = 0; i < after.count; i++)
        if (!git_table_find(&before, after.rows[i].name))
            strv_add(events, after.rows[i].name);
}

static void list_brought(struct git_sync *sync, struct strv *events)
{
    SYNC_FOREACH(change, sync)
    {
        /* sync_check_index has seen the others. */
        if (change->kind == GIT_INDEX && !change->private.present)
            git_index_compare(&change->base.bytes, &change->private.bytes, sync->format.hash_size,
                              sync_note_staged, sync);
        else if (change->kind != GIT_INDEX && change->kind != GIT_CONFIG &&
                 !strstr(change->path, "reftable/"))
            add_named(sync, change, events);
    }
    strv_add_all(events, &sync->staged);
    /* These outlast a commit that gc removes, such as a stash that the user has applied. */
    STRV_FOREACH (path, &sync->object_files.files) {
        const char *name = text_after(path, "objects/");
        if (name && strlen(name) == 2 * sync->format.hash_size + 1 && name[2] == '/') {
            AUTO_FREE char *object = xformat("%.2s%s", name, name + 3);
            strv_add_owned(events, git_event_object(object));
        }
    }
}

int sync_record(struct git_sync *sync)
{
    const struct workspace *workspace = sync->quarantine->workspace;
    AUTO_STRV struct strv brought = {0}, events = {0};
    AUTO_GIT_TABLE struct git_table branches = {0};
    struct error ignored;
    list_brought(sync, &brought);
    if (!brought.count)
        return 0;
    /* Without the branches, less counts as the user's own. */
    bool listed =
        (faccessat(sync->place_folder, BRANCHES_NOTED, F_OK, 0) < 0 ||
         !git_ledger_exists(workspace, sync->common)) &&
        git_list_branches(&sync->store, sync->common, sync->format.reftable, &branches, &ignored) == 0;
    for (size_t i = 0; i < branches.count; i++)
        strv_format(&events, "%c%s", EVENT_BRANCH, branches.rows[i].value);
    strv_add_all(&events, &brought);
    int r = git_ledger_add(workspace, sync->common, &events);
    if (r < 0)
        return error_from(&sync->error, r, "", "cannot record them in %s", workspace->state_root);
    AUTO_CLOSE int mark =
        listed ? fd_open(sync->place_folder, BRANCHES_NOTED, O_WRONLY | O_CREAT, 0600, 0) : -1;
    return 0;
}

void sync_record_arrival(const struct git_sync *sync, const char *path)
{
    if (text_after(path, "refs/heads/") || text_equal(path, GIT_PACKED) || text_equal(path, GIT_TABLE_LIST))
        unlinkat(sync->place_folder, BRANCHES_NOTED, 0);
}
