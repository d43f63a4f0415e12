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

static void set_version(struct version *version, const char *value)
{
    version->present = value;
    if (value)
        buf_add_text(&version->bytes, value);
}

static int read_packed(struct landing *landing, int folder, struct git_table *packed, bool *peeled)
{
    AUTO_VERSION struct version file = {0};
    int r = landing_read(landing, folder, PACKED, &file);
    if (r == 0 && !git_packed_refs_parse(&file.bytes, packed, peeled))
        r = landing_stop(landing, EINVAL, PACKED " is malformed");
    git_table_sort(packed, false);
    return r;
}

static int read_refs(struct landing *landing, int folder, const struct listing *listing,
                     const struct git_table *packed, struct git_table *loose, struct git_table *all)
{
    for (size_t i = 0; i < packed->count; i++)
        git_table_add(all, packed->rows[i].name, loose_value(packed->rows[i].value));
    STRV_FOREACH (path, &listing->files) {
        AUTO_VERSION struct version file = {0};
        const struct git_rule *rule = git_rule_find(path);
        if (rule->kind != GIT_REF)
            continue;
        int r = landing_read(landing, folder, path, &file);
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

static void add_ref(struct landing *landing, const char *name, const char *base, const char *mine)
{
    if (mine && !mine[0]) {
        strv_add(&landing->dropped, name);
        return;
    }
    if (!git_ref_name_valid(name) || git_values_equal(mine, NOT_A_FILE))
        return;
    struct change *change = landing_add(landing, name, GIT_REF);
    set_version(&change->base, base);
    set_version(&change->mine, mine);
    change->optional = git_values_equal(base, mine);
}

int landing_collect_refs(struct landing *landing)
{
    AUTO_GIT_TABLE struct git_table base_packed = {0}, base_loose = {0}, base = {0}, my_loose = {0},
                                    mine = {0};
    AUTO_STRV struct strv names = {0};
    bool peeled;
    int r = read_packed(landing, landing->base, &base_packed, &peeled);
    if (r == 0)
        r = read_packed(landing, landing->mine, &landing->my_packed, &landing->my_peeled);
    if (r == 0)
        r = read_refs(landing, landing->base, &landing->base_files, &base_packed, &base_loose, &base);
    if (r == 0)
        r = read_refs(landing, landing->mine, &landing->my_files, &landing->my_packed, &my_loose, &mine);
    if (r < 0)
        return r;
    git_table_compare(&base, &mine, &names);
    /* Those that the call only packed. */
    for (size_t i = 0; i < base_loose.count; i++) {
        const char *name = base_loose.rows[i].name;
        if (!git_table_find(&my_loose, name) &&
            git_values_equal(git_table_get(&base, name), git_table_get(&mine, name)))
            strv_add(&names, name);
    }
    STRV_FOREACH (name, &names)
        add_ref(landing, name, git_table_get(&base, name), git_table_get(&mine, name));
    return 0;
}

int landing_lock_packed(struct landing *landing)
{
    bool any = false;
    for (size_t i = 0; i < landing->count; i++) {
        const struct change *change = &landing->changes[i];
        any |= change->kind == GIT_REF;
        landing->packed_changed |= change->kind == GIT_REF && (change->optional || !change->mine.present);
    }
    int r = landing->packed_changed ? git_lock_take(&landing->locks, PACKED) : 0;
    if (r < 0)
        return error_from(&landing->error, r, "", "cannot take " PACKED ".lock");
    return any ? read_packed(landing, landing->real, &landing->their_packed, &landing->their_peeled) : 0;
}

int landing_read_ref(struct landing *landing, const char *name, struct version *theirs)
{
    AUTO_VERSION struct version file = {0};
    int r = landing_read(landing, landing->real, name, &file);
    const char *value = file.present ? buf_text(&file.bytes) : git_table_get(&landing->their_packed, name);
    AUTO_FREE char *line = value ? loose_value(value) : NULL;
    set_version(theirs, line && !git_ref_value_valid(line) ? "" : line);
    return r;
}

int landing_write_packed(struct landing *landing)
{
    struct git_table *packed = &landing->their_packed;
    size_t before = packed->count;
    bool peeled = landing->their_peeled;
    for (size_t i = 0; landing->packed_changed && i < landing->count; i++) {
        const struct change *change = &landing->changes[i];
        const struct git_table sorted = {packed->rows, before};
        if (change->kind != GIT_REF || change->skipped)
            continue;
        if (change->optional) {
            git_table_add(packed, change->path, xstrdup(git_table_get(&landing->my_packed, change->path)));
            peeled &= landing->my_peeled;
        } else if (!change->mine.present && git_table_find(&sorted, change->path)) {
            git_table_add(packed, change->path, NULL);
        }
    }
    if (packed->count == before)
        return 0;
    AUTO_BUF struct buf text = {0};
    git_table_sort(packed, false);
    git_packed_refs_write(packed, peeled, &text);
    int r = git_lock_fill(&landing->locks, PACKED, &text, NULL);
    if (r == 0)
        r = git_lock_commit(&landing->locks, PACKED);
    return r < 0 ? error_from(&landing->error, r, "", "cannot write " PACKED) : 0;
}
