#include <errno.h>
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "git/sync_state.h"

/* As a loose ref would hold it, to be freed. */
static char *loose_value(const char *value)
{
    return value ? xformat("%.*s\n", (int)strcspn(value, "\n"), value) : NULL;
}

static int parse_packed(struct git_sync *sync, const struct git_file *file, struct git_packed *packed)
{
    bool parsed = !file->irregular && git_packed_refs_parse(&file->bytes, &packed->refs, &packed->peeled);
    git_table_sort(&packed->refs, false);
    packed->loaded = true;
    return parsed ? 0 : sync_stop(sync, EINVAL, GIT_PACKED " is malformed");
}

/* A repository can have very many packed refs, so they are read only when a loose one is missing. */
static int load_packed(struct git_sync *sync, int folder, struct git_packed *packed)
{
    AUTO_GIT_FILE struct git_file file = {0};
    if (packed->loaded)
        return 0;
    int r = folder == sync->private ? sync_read_private(sync, GIT_PACKED, &file)
                                    : sync_read(sync, folder, GIT_PACKED, &file);
    return r < 0 ? r : parse_packed(sync, &file, packed);
}

/* Sets `value`, to be freed: NULL for no ref, and "" for a malformed one. */
static int read_value(struct git_sync *sync, int folder, struct git_packed *packed, const char *name,
                      char **value)
{
    AUTO_GIT_FILE struct git_file loose = {0};
    int r = folder == sync->private ? sync_read_private(sync, name, &loose)
                                    : sync_read(sync, folder, name, &loose);
    if (loose.present || loose.irregular)
        *value = loose.present && git_rule_accepts(git_rule_find(name), &loose.bytes)
                     ? loose_value(loose.bytes.data)
                     : xstrdup("");
    else if (r == 0 && (r = load_packed(sync, folder, packed)) == 0)
        *value = loose_value(git_table_get(&packed->refs, name));
    return r;
}

void sync_add_ref(struct git_sync *sync, const char *name, const char *base, const char *private,
                  int64_t changed)
{
    struct git_change *change = sync_add(sync, name, GIT_REF);
    git_file_set_text(&change->base, base);
    git_file_set_text(&change->private, private);
    change->private.changed = changed;
    change->optional = git_values_equal(base, private);
}

static int consider_ref(struct git_sync *sync, const char *name)
{
    struct git_seen *seen = table_get(&sync->seen, name), *packed = table_get(&sync->seen, GIT_PACKED);
    AUTO_FREE char *base = NULL, *private = NULL;
    int r;
    if ((r = read_value(sync, sync->base, &sync->base_packed, name, &base)) < 0 ||
        (r = read_value(sync, sync->private, &sync->private_packed, name, &private)) < 0)
        return r;
    bool same = git_values_equal(base, private);
    AUTO_FREE char *stored =
        sync->private_packed.loaded ? loose_value(git_table_get(&sync->private_packed.refs, name)) : NULL;
    bool is_packed = private && git_values_equal(stored, private);
    if (!same && (git_values_equal(private, "") || git_ref_replaces(name))) {
        if (sync->moment == GIT_DURING)
            return sync_hold(sync);
        sync_drop(sync, seen, name);
    } else if (!same || is_packed) {
        /* The second is a ref that the call only packed. */
        const struct git_seen *source = seen && seen->private.present ? seen : packed;
        sync_add_ref(sync, name, base, private, source ? source->private.changed : 0);
        sync->changes[sync->count - 1].packed = is_packed;
    }
    return 0;
}

int sync_collect_refs(struct git_sync *sync)
{
    AUTO_GIT_TABLE struct git_table names = {0};
    AUTO_STRV struct strv repacked = {0};
    size_t position = 0;
    int r = 0;
    for (const struct git_seen *seen; (seen = table_next(&sync->seen, &position));)
        if (git_rule_find(seen->path)->kind == GIT_REF)
            git_table_add(&names, seen->path, NULL);
    if (table_get(&sync->seen, GIT_PACKED) && (r = load_packed(sync, sync->base, &sync->base_packed)) == 0 &&
        (r = load_packed(sync, sync->private, &sync->private_packed)) == 0)
        git_table_compare(&sync->base_packed.refs, &sync->private_packed.refs, &repacked);
    STRV_FOREACH (name, &repacked)
        git_table_add(&names, name, NULL);
    git_table_sort(&names, false);
    for (size_t i = 0; r == 0 && i < names.count; i++)
        r = consider_ref(sync, names.rows[i].name);
    return r;
}

bool sync_ref_was(struct git_sync *sync, const char *name, const char *value)
{
    AUTO_FREE char *found = NULL;
    return read_value(sync, sync->base, &sync->base_packed, name, &found) == 0 &&
           git_values_equal(found, value);
}

int sync_lock_packed(struct git_sync *sync)
{
    SYNC_FOREACH(change, sync)
    sync->packed_changed |= change->kind == GIT_REF && (change->packed || !change->private.present);
    int r = sync->packed_changed ? git_lock_take(&sync->locks, GIT_PACKED) : 0;
    if (r < 0)
        return error_from(&sync->error, r, "", "cannot take " GIT_PACKED ".lock");
    return sync->packed_changed ? load_packed(sync, sync->real, &sync->host_packed) : 0;
}

int sync_read_ref(struct git_sync *sync, const char *name, struct git_file *host)
{
    AUTO_FREE char *value = NULL;
    int r = sync->format.reftable ? 0 : read_value(sync, sync->real, &sync->host_packed, name, &value);
    git_file_set_text(host, sync->format.reftable ? git_table_get(&sync->host_reftable, name) : value);
    return r;
}

static void add_refs_beneath(const struct git_table *refs, const char *name, struct strv *names)
{
    AUTO_FREE char *folder = xformat("%s/", name);
    size_t first = 0;
    for (size_t end = refs->count; first < end;) {
        size_t middle = first + (end - first) / 2;
        if (strcmp(refs->rows[middle].name, folder) < 0)
            first = middle + 1;
        else
            end = middle;
    }
    for (; first < refs->count && text_after(refs->rows[first].name, folder); first++)
        strv_add(names, refs->rows[first].name);
}

int sync_check_ref_name(struct git_sync *sync, struct git_change *change)
{
    AUTO_LISTING struct listing near = {0};
    if (change->kind != GIT_REF || change->skipped || change->base.present)
        return 0;
    int r = sync->format.reftable ? 0 : listing_add(&near, sync->real, change->path, false);
    if (r < 0 && r != -ENOTDIR)
        return error_from(&sync->error, r, "", "cannot read %s", change->path);
    add_refs_beneath(sync->format.reftable ? &sync->host_reftable : &sync->host_packed.refs, change->path,
                     &near.files);
    for (const char *slash = change->path; (slash = strchr(slash + 1, '/'));)
        strv_add_owned(&near.files, xstrndup(change->path, (size_t)(slash - change->path)));
    STRV_FOREACH (name, &near.files) {
        AUTO_GIT_FILE struct git_file host = {0};
        if (git_ref_name_valid(name) && (r = sync_read_ref(sync, name, &host)) < 0)
            return r;
        const struct git_change *removal = host.present ? sync_find(sync, name) : NULL;
        if (host.present && (!removal || removal->skipped || removal->private.present))
            sync_refuse(change, "the ref %s stands in the way of %s", name, change->path);
    }
    return 0;
}

int sync_write_packed(struct git_sync *sync)
{
    struct git_table *packed = &sync->host_packed.refs;
    size_t before = packed->count;
    bool peeled = sync->host_packed.peeled;
    SYNC_FOREACH(change, sync)
    {
        const struct git_table sorted = {packed->rows, before};
        if (!sync->packed_changed || change->kind != GIT_REF || change->skipped)
            continue;
        if (change->packed) {
            git_table_add(packed, change->path,
                          xstrdup(git_table_get(&sync->private_packed.refs, change->path)));
            peeled &= sync->private_packed.peeled;
        } else if (!change->private.present && git_table_find(&sorted, change->path)) {
            git_table_add(packed, change->path, NULL);
        }
    }
    if (packed->count == before)
        return 0;
    AUTO_BUF struct buf text = {0};
    git_table_sort(packed, false);
    git_packed_refs_write(packed, peeled, &text);
    int r = git_lock_fill(&sync->locks, GIT_PACKED, &text, NULL, true);
    if (r == 0)
        r = git_lock_commit(&sync->locks, GIT_PACKED);
    return r < 0 ? error_from(&sync->error, r, "", "cannot write " GIT_PACKED) : 0;
}
