#include <errno.h>
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "git/sync_state.h"

#define PACKED "packed-refs"
/* Stands for the value of a link or the like, which was reported with the other files. A malformed value is
 * "". */
#define NOT_A_FILE "?"

/* As a loose ref would hold it. */
static char *loose_value(const char *value)
{
    return xformat("%.*s\n", (int)strcspn(value, "\n"), value);
}

static void set_version(struct git_file *version, const char *value)
{
    version->present = value;
    if (value)
        buf_add_text(&version->bytes, value);
}

static int read_packed(struct git_sync *sync, int folder, struct git_table *packed, bool *peeled)
{
    AUTO_GIT_FILE struct git_file file = {0};
    int r = sync_read(sync, folder, PACKED, &file);
    if (r == 0 && !git_packed_refs_parse(&file.bytes, packed, peeled))
        r = sync_stop(sync, EINVAL, PACKED " is malformed");
    git_table_sort(packed, false);
    return r;
}

static int read_refs(struct git_sync *sync, int folder, const struct listing *listing,
                     const struct git_table *packed, struct git_table *loose, struct git_table *all)
{
    for (size_t i = 0; i < packed->count; i++)
        git_table_add(all, packed->rows[i].name, loose_value(packed->rows[i].value));
    STRV_FOREACH (path, &listing->files) {
        AUTO_GIT_FILE struct git_file file = {0};
        const struct git_rule *rule = git_rule_find(path);
        if (rule->kind != GIT_REF)
            continue;
        int r = sync_read(sync, folder, path, &file);
        if (r < 0)
            return r;
        git_table_add(loose, path, NULL);
        git_table_add(all, path,
                      git_rule_accepts(rule, &file.bytes) ? loose_value(file.bytes.data) : xstrdup(""));
    }
    /* A ref that turned into a link was spoilt, not deleted. */
    STRV_FOREACH (path, &listing->others)
        git_table_add(all, path, xstrdup(NOT_A_FILE));
    git_table_sort(loose, false);
    git_table_sort(all, false);
    return 0;
}

static void add_ref(struct git_sync *sync, const char *name, const char *base, const char *private)
{
    if ((private && !private[0]) || (git_ref_replaces(name) && !git_values_equal(base, private))) {
        strv_add(&sync->dropped, name);
        return;
    }
    if (!git_ref_name_valid(name) || git_values_equal(private, NOT_A_FILE))
        return;
    struct git_change *change = sync_add(sync, name, GIT_REF);
    set_version(&change->base, base);
    set_version(&change->private, private);
    change->optional = git_values_equal(base, private);
}

int sync_collect_refs(struct git_sync *sync)
{
    AUTO_GIT_TABLE struct git_table base_packed = {0}, base_loose = {0}, base = {0}, private_loose = {0},
                                    private = {0};
    AUTO_STRV struct strv names = {0};
    bool peeled;
    int r = read_packed(sync, sync->base, &base_packed, &peeled);
    if (r == 0)
        r = read_packed(sync, sync->private, &sync->private_packed, &sync->private_peeled);
    if (r == 0)
        r = read_refs(sync, sync->base, &sync->base_files, &base_packed, &base_loose, &base);
    if (r == 0)
        r = read_refs(sync, sync->private, &sync->private_files, &sync->private_packed, &private_loose,
                      &private);
    if (r < 0)
        return r;
    git_table_compare(&base, &private, &names);
    /* Those that the call only packed. */
    for (size_t i = 0; i < base_loose.count; i++) {
        const char *name = base_loose.rows[i].name;
        if (!git_table_find(&private_loose, name) &&
            git_values_equal(git_table_get(&base, name), git_table_get(&private, name)))
            strv_add(&names, name);
    }
    STRV_FOREACH (name, &names)
        add_ref(sync, name, git_table_get(&base, name), git_table_get(&private, name));
    return 0;
}

int sync_lock_packed(struct git_sync *sync)
{
    bool any = false;
    for (size_t i = 0; i < sync->count; i++) {
        const struct git_change *change = &sync->changes[i];
        any |= change->kind == GIT_REF;
        sync->packed_changed |= change->kind == GIT_REF && (change->optional || !change->private.present);
    }
    int r = sync->packed_changed ? git_lock_take(&sync->locks, PACKED) : 0;
    if (r < 0)
        return error_from(&sync->error, r, "", "cannot take " PACKED ".lock");
    return any ? read_packed(sync, sync->real, &sync->host_packed, &sync->host_peeled) : 0;
}

int sync_read_ref(struct git_sync *sync, const char *name, struct git_file *host)
{
    AUTO_GIT_FILE struct git_file file = {0};
    int r = sync_read(sync, sync->real, name, &file);
    const char *value = file.present ? buf_text(&file.bytes) : git_table_get(&sync->host_packed, name);
    AUTO_FREE char *line = value ? loose_value(value) : NULL;
    set_version(host, line && !git_ref_value_valid(line) ? "" : line);
    return r;
}

int sync_write_packed(struct git_sync *sync)
{
    struct git_table *packed = &sync->host_packed;
    size_t before = packed->count;
    bool peeled = sync->host_peeled;
    for (size_t i = 0; sync->packed_changed && i < sync->count; i++) {
        const struct git_change *change = &sync->changes[i];
        const struct git_table sorted = {packed->rows, before};
        if (change->kind != GIT_REF || change->skipped)
            continue;
        if (change->optional) {
            git_table_add(packed, change->path, xstrdup(git_table_get(&sync->private_packed, change->path)));
            peeled &= sync->private_peeled;
        } else if (!change->private.present && git_table_find(&sorted, change->path)) {
            git_table_add(packed, change->path, NULL);
        }
    }
    if (packed->count == before)
        return 0;
    AUTO_BUF struct buf text = {0};
    git_table_sort(packed, false);
    git_packed_refs_write(packed, peeled, &text);
    int r = git_lock_fill(&sync->locks, PACKED, &text, NULL, true);
    if (r == 0)
        r = git_lock_commit(&sync->locks, PACKED);
    return r < 0 ? error_from(&sync->error, r, "", "cannot write " PACKED) : 0;
}
