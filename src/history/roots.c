#include "history/roots.h"

#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/path.h"

#define TABLE_MAX (64 * MIB)

enum mount_field {
    FIELD_ID,
    FIELD_PARENT,
    FIELD_DEVICE,
    FIELD_SOURCE,
    FIELD_POINT,
    FIELDS,
};

static bool concerns(const char *point, const struct strv *roots)
{
    STRV_FOREACH (root, roots)
        if (path_beneath(point, root) || path_beneath(root, point))
            return true;
    return false;
}

static bool read_mounts(int table, const struct strv *roots, struct strv *mounts)
{
    AUTO_BUF struct buf text = {0};
    if (lseek(table, 0, SEEK_SET) < 0 || fd_read_all(table, TABLE_MAX, &text) < 0)
        return false;
    for (char *rest = text.data, *line; (line = strsep(&rest, "\n"));) {
        const char *fields[FIELDS];
        for (size_t i = 0; i < FIELDS; i++)
            fields[i] = strsep(&line, " ");
        AUTO_FREE char *point = fields[FIELD_POINT] ? path_from_mount_table(fields[FIELD_POINT]) : NULL;
        if (point && point[0] == '/' && concerns(point, roots))
            strv_format(mounts, "%s %s %s %s", fields[FIELD_ID], fields[FIELD_DEVICE], fields[FIELD_SOURCE],
                        fields[FIELD_POINT]);
    }
    return true;
}

/* A mount whose point was only renamed, as a call can do, is the same mount. */
static bool has_mount(const struct strv *mounts, const char *mount)
{
    size_t length = (size_t)(strrchr(mount, ' ') - mount) + 1;
    STRV_FOREACH (other, mounts)
        if (strncmp(other, mount, length) == 0)
            return true;
    return false;
}

/* Returns whether `one` has a mount that `other` lacks. */
static bool add_missing(const struct strv *one, const struct strv *other, const struct strv *roots,
                        struct strv *replaced)
{
    bool differs = false;
    STRV_FOREACH (mount, one) {
        differs |= !strv_has(other, mount);
        if (has_mount(other, mount))
            continue;
        AUTO_FREE char *point = path_from_mount_table(strrchr(mount, ' ') + 1);
        if (path_within(point, roots))
            strv_add_once(replaced, point);
    }
    return differs;
}

static bool look_at_mounts(struct root_watch *watch, const struct strv *roots, bool first,
                           struct strv *replaced)
{
    struct strv mounts = {0};
    if (first)
        watch->table = fd_open(AT_FDCWD, "/proc/self/mountinfo", O_RDONLY, 0, 0);
    else if (watch->table >= 0 && poll(&(struct pollfd){watch->table, POLLPRI}, 1, 0) == 0)
        return false;
    if (watch->table < 0 || !read_mounts(watch->table, roots, &mounts))
        return !first;
    bool changed = !first && add_missing(&mounts, &watch->mounts, roots, replaced);
    changed |= add_missing(&watch->mounts, &mounts, roots, replaced);
    strv_free(&watch->mounts);
    watch->mounts = mounts;
    return changed;
}

bool root_watch_look(struct root_watch *watch, const struct strv *roots, struct strv *replaced)
{
    bool first = !watch->identities, changed = look_at_mounts(watch, roots, first, replaced);
    if (first)
        watch->identities = xalloc((roots->count + 1) * sizeof *watch->identities);
    for (size_t i = 0; i < roots->count; i++) {
        struct identity found;
        if (identity_read(AT_FDCWD, roots->items[i], &found) < 0) {
            changed = true;
            continue;
        }
        if (!first && !identity_same(&found, &watch->identities[i])) {
            strv_add_once(replaced, roots->items[i]);
            changed = true;
        }
        watch->identities[i] = found;
    }
    return changed;
}

void root_watch_free(struct root_watch *watch)
{
    if (watch->identities)
        fd_close(&watch->table);
    free(TAKE(watch->identities));
    strv_free(&watch->mounts);
}
