/* Takes the marks of sync_unseen.c off what goes out. */
#include "git/sync_marks.h"

#include <errno.h>
#include <sodium.h>
#include <string.h>

#include "base/alloc.h"
#include "base/path.h"
#include "base/text.h"
#include "git/index.h"

static const char *const empty_blobs[] = {"e69de29bb2d1d6434b8b29ae775ad8c2e48c5391",
                                          "473a0f4c3be8a93681a267e3b1e9a7dcda1185436fe141f7749120a303721813",
                                          NULL};

static void own_bytes(struct git_file *file)
{
    const struct git_file lent = *file;
    if (lent.borrowed)
        git_file_copy(file, &lent);
}

static void remove_block(struct git_file *file)
{
    const char *begin = strstr(buf_text(&file->bytes), BEGIN), *end = begin ? strstr(begin, END) : NULL;
    if (!end)
        return;
    int length = (int)(begin - file->bytes.data);
    end += strlen(END);
    AUTO_FREE char *rest =
        xformat("%.*s%s%s", length, file->bytes.data, *end && length && begin[-1] != '\n' ? "\n" : "", end);
    own_bytes(file);
    git_file_set_text(file, rest[0] ? rest : NULL);
}

static bool changes_sparseness(const struct git_change *change)
{
    static const char *const names[] = {"core.sparsecheckout", "core.sparsecheckoutcone", "index.sparse"};
    AUTO_GIT_CONFIG struct git_config before = {0}, after = {0};
    git_config_parse(change->base.bytes.data, change->base.bytes.length, &before);
    git_config_parse(change->private.bytes.data, change->private.bytes.length, &after);
    for (size_t i = 0; i < COUNT(names); i++)
        if (!git_values_equal(git_config_get(&before, names[i]), git_config_get(&after, names[i])))
            return true;
    return false;
}

struct unmarking {
    struct git_sync *sync;
    struct git_change *change;
    struct index_survey host;
    bool sparse;
    struct git_file *in_place; /* is never written, so its checksum does not matter */
    struct buf marked;         /* each ended by a NUL */
    struct strv lagging;
};

static void unmarking_free(struct unmarking *unmarking)
{
    index_survey_free(&unmarking->host);
    buf_free(&unmarking->marked);
    strv_free(&unmarking->lagging);
}

static void find_mark(void *context, const struct git_entry *none, const struct git_entry *entry)
{
    struct unmarking *unmarking = context;
    (void)none;
    if (!entry->skipped || !path_within(entry->path, &unmarking->host.paths) ||
        git_table_find(&unmarking->host.skipped, entry->path))
        return;
    if (unmarking->in_place)
        git_index_clear_skipped(&unmarking->in_place->bytes, entry, unmarking->sync->format.hash_size);
    else
        buf_add(&unmarking->marked, entry->path, strlen(entry->path) + 1);
}

static void find_lag(void *context, const struct git_entry *before, const struct git_entry *after)
{
    struct unmarking *unmarking = context;
    struct git_sync *sync = unmarking->sync;
    const char *name = after ? after->path : before->path;
    bool ours = path_within(name, &unmarking->host.paths);
    if ((!ours && (unmarking->sparse || !git_table_find(&unmarking->host.skipped, name))) ||
        (before && after && before->mode == after->mode &&
         memcmp(before->object, after->object, sync->format.hash_size) == 0))
        return;
    char object[2 * 32 + 1] = "";
    AUTO_FREE char *path = path_join(unmarking->change->tree, name);
    bool hidden = path_within(path, &sync->quarantine->workspace->hidden);
    if (after)
        sodium_bin2hex(object, sizeof object, after->object, sync->format.hash_size);
    /* As after a conflict, which takes the mark off. */
    if (hidden && after && !after->skipped && !after->stage && text_matches_any(object, empty_blobs))
        sync_refuse(unmarking->change, "%s is hidden, and git staged it as the empty file that the call saw",
                    name);
    else if (hidden || !ours || (before && before->skipped))
        strv_add_once(&unmarking->lagging, name);
    strv_add_once(&sync->explained, path);
}

static int unmark_index(struct git_sync *sync, struct git_change *change)
{
    AUTO(unmarking_free) struct unmarking unmarking = {sync, change};
    const struct buf none = {0};
    size_t hash_size = sync->format.hash_size;
    sync_list_in_state(sync, change->site, MARKED, &unmarking.host.paths);
    sync_list_in_state(sync, change->site, LEAVING, &unmarking.host.paths);
    int r = sync_survey_host(sync, change->site, "index", &unmarking.host);
    if (r < 0 || (r = sync_host_is_sparse(sync, change->site)) < 0)
        return r;
    unmarking.sparse = r;
    if (!git_index_compare(&change->base.bytes, &change->private.bytes, hash_size, find_lag, &unmarking) &&
        unmarking.host.paths.count)
        return sync_stop(sync, EINVAL, "%s is split or malformed, and has hidden or held files",
                         change->path);
    AUTO_FREE char *lagging = quarantine_list(&unmarking.lagging);
    if (unmarking.lagging.count && !change->refusal)
        strv_format(
            &sync->news,
            "git left a hidden, held or skipped file as it was, so it may lag behind the index: %s. Outside "
            "stile, `git status` shows a hidden one, and `git restore FILE` updates it.",
            lagging);
    git_index_compare(&none, &change->private.bytes, hash_size, find_mark, &unmarking);
    own_bytes(&change->base);
    unmarking.in_place = &change->base;
    git_index_compare(&none, &change->base.bytes, hash_size, find_mark, &unmarking);
    return unmarking.marked.length
               ? sync_update_index(sync, &change->private, "--no-skip-worktree", &unmarking.marked)
               : 0;
}

/* git gives a new worktree the patterns of the one that it ran in. */
static void unmark_new_worktree(struct git_sync *sync, struct git_change *change)
{
    AUTO_STRV struct strv paths = {0};
    remove_block(&change->private);
    change->skipped = !change->private.present;
    sync_list_in_state(sync, NULL, MARKED, &paths);
    AUTO_FREE char *list = quarantine_list(&paths);
    if (change->kind != GIT_CONFIG)
        strv_format(
            &sync->news,
            "git left hidden or held files out of the new worktree %s: %s. Outside stile, `git restore .` "
            "there checks them out.",
            change->tree, list);
}

static int unmark(struct git_sync *sync, struct git_change *change)
{
    bool is_patterns = text_ends_with(change->path, PATTERNS) && change->site;
    if (text_equal(change->path, EXCLUDE)) {
        remove_block(&change->base);
        remove_block(&change->private);
        return 0;
    }
    if (!is_patterns && change->kind != GIT_CONFIG)
        return 0;
    if (change->site && change->site[0]) {
        AUTO_FREE char *link = path_join(change->site, "gitdir");
        const struct git_change *wiring = sync_find(sync, link);
        if (wiring && wiring->private.present) {
            unmark_new_worktree(sync, change);
            return 0;
        }
        /* The worktree is removed, with whatever the host has in this file. */
        if (wiring) {
            git_file_free(&change->base);
            change->base = (struct git_file){0};
            return sync_read(sync, sync->real, change->path, &change->base);
        }
    }
    if (!is_patterns && !changes_sparseness(change))
        return 0;
    return sync->moment == GIT_DURING
               ? sync_hold(sync)
               : sync_stop(sync, EPERM,
                           "while the index has a hidden or held file, a sparse checkout can only be "
                           "changed outside stile");
}

int sync_remove_marks(struct git_sync *sync)
{
    int r = 0;
    SYNC_FOREACH(change, sync)
    {
        AUTO_STRV struct strv unmarkable = {0}, staged = {0};
        bool is_index = change->kind == GIT_INDEX && change->private.present;
        if (is_index)
            sync_list_in_state(sync, change->site, UNMARKABLE, &unmarkable);
        if (unmarkable.count && (!sync_list_staged(sync, change, &staged) || staged.count))
            sync_refuse(change,
                        "%s is hidden or held, and git cannot be kept from it in a split or sparse index",
                        unmarkable.items[0]);
        if (r == 0 && sync_has_marks(sync))
            r = is_index && text_equal(path_name(change->path), "index") ? unmark_index(sync, change)
                                                                         : unmark(sync, change);
    }
    return r;
}
