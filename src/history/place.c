/* Five passes: open up folders, from the top; remove, from the bottom; make folders, from the top; create and
 * replace the rest; give folders their modes, from the bottom. No file is written in place, so each path is
 * at all times as it was, as it shall be, or absent on its way from or to being a folder.
 *
 * Files get the present time, so that make sees the change, and are written oldest first, so that it finds
 * them in the order that they had among themselves. */
#include "history/place.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/nofollow.h"
#include "base/path.h"
#include "history/objects.h"

/* With more steps than this, syncing a whole file system is quicker than syncing each path. */
#define SYNC_EACH_MAX 64
/* The path is no longer as its step expects: someone else has changed it. */
#define CHANGED_MEANWHILE (-ESTALE)

/* Where a file with several names can be found. */
struct twin {
    char inode[24];
    const char *path;
    const struct version *version;
};

struct placer {
    struct store *store;
    struct draft_name draft;
    struct table twins; /* by the inode that the file had */
    int64_t newest;     /* the time of the file that was written last */
};

struct draft_name place_draft_name(uint64_t token)
{
    struct draft_name name = {".stile-restore-in-progress"};
    /* The first release's journals have no token. */
    if (token)
        snprintf(name.text, sizeof name.text, ".stile-restore-%016" PRIx64, token);
    return name;
}

static struct twin *find_twin(const struct placer *placer, const struct version *version)
{
    struct twin key;
    snprintf(key.inode, sizeof key.inode, "%" PRIu64, version->inode);
    return table_get(&placer->twins, key.inode);
}

static struct twin *add_twin(struct placer *placer, const struct version *version)
{
    struct twin *twin = find_twin(placer, version);
    if (!twin) {
        twin = xalloc(sizeof *twin);
        snprintf(twin->inode, sizeof twin->inode, "%" PRIu64, version->inode);
        twin->version = version;
        table_put(&placer->twins, twin->inode, twin);
    }
    return twin;
}

static bool is_twin(const struct twin *twin, const struct version *version)
{
    return twin && twin->version->mode == version->mode && version_same_content(twin->version, version);
}

static void find_twins(struct placer *placer, const struct index *index, const struct changes *steps)
{
    size_t position = 0;
    for (const struct change *step; (step = table_next(&steps->table, &position));)
        if (step->after.flags & VERSION_LINKED)
            add_twin(placer, &step->after);
    position = 0;
    for (const struct node *node; placer->twins.count && (node = table_next(&index->nodes, &position));) {
        struct twin *twin = S_ISREG(node->version.mode) ? find_twin(placer, &node->version) : NULL;
        if (is_twin(twin, &node->version) && !changes_get(steps, node->path))
            twin->path = node->path;
    }
}

static int expect(int dir, const char *name, const struct version *expected)
{
    struct stat status;
    struct version found = {0};
    if (fstatat(dir, name, &status, AT_SYMLINK_NOFOLLOW) == 0)
        found = version_from(&status);
    else if (errno != ENOENT)
        return -errno;
    return version_same_file(&found, expected) ? 0 : CHANGED_MEANWHILE;
}

static int set_attributes(int handle, const struct version *version)
{
    struct stat status;
    if (fstat(handle, &status) < 0)
        return -errno;
    if ((status.st_mode & S_IFMT) != (version->mode & S_IFMT))
        return CHANGED_MEANWHILE;
    /* Only root can give a file away; others get the group if they are in it. */
    uid_t owner = geteuid() == 0 ? version->uid : status.st_uid;
    bool moves = status.st_uid != owner || status.st_gid != version->gid;
    if (moves && fchownat(handle, "", owner, version->gid, AT_EMPTY_PATH) < 0 && errno != EPERM &&
        errno != EINVAL)
        return -errno;
    if (S_ISLNK(version->mode) || (!moves && status.st_mode == version->mode))
        return 0;
    return nofollow_set_mode(handle, version->mode);
}

static int set_entry_attributes(int dir, const char *name, const struct version *version)
{
    AUTO_CLOSE int handle = nofollow_open_entry(dir, name);
    return handle < 0 ? handle : set_attributes(handle, version);
}

/* Files that are written within one tick of the clock share a time, and make takes a tie for up to date. */
static int keep_order(struct placer *placer, int fd)
{
    struct stat status;
    if (fstat(fd, &status) < 0)
        return -errno;
    int64_t written = version_from(&status).modified;
    if (written > placer->newest) {
        placer->newest = written;
        return 0;
    }
    int64_t next = ++placer->newest;
    struct timespec times[] = {{.tv_nsec = UTIME_OMIT}, {next / NANOSECONDS, next % NANOSECONDS}};
    /* A file system on which times cannot be set must still get its files back. */
    return futimens(fd, times) < 0 && errno != EPERM && errno != EOPNOTSUPP && errno != ENOSYS ? -errno : 0;
}

static int draft_file(struct placer *placer, int dir, const struct version *version)
{
    const struct twin *twin = version->flags & VERSION_LINKED ? find_twin(placer, version) : NULL;
    if (is_twin(twin, version) && twin->path) {
        AUTO_CLOSE int from = nofollow_open_parent(AT_FDCWD, twin->path, NULL);
        if (from >= 0 && linkat(from, path_name(twin->path), dir, placer->draft.text, 0) == 0)
            return 0;
    }
    AUTO_CLOSE int fd =
        fd_open(dir, placer->draft.text, O_WRONLY | O_CREAT | O_EXCL, 0600, RESOLVE_NO_SYMLINKS);
    int r = fd < 0 ? fd : object_copy(placer->store, version, fd);
    if (r == 0)
        r = keep_order(placer, fd);
    return r < 0 ? r : set_attributes(fd, version);
}

static int draft_other(const struct placer *placer, int dir, const struct version *version)
{
    AUTO_BUF struct buf target = {0};
    int r = S_ISLNK(version->mode) ? object_read(placer->store, version, PATH_MAX, &target) : 0;
    if (r < 0)
        return r;
    r = S_ISLNK(version->mode) ? symlinkat(buf_text(&target), dir, placer->draft.text)
                               : mkfifoat(dir, placer->draft.text, 0600);
    return r < 0 ? -errno : set_entry_attributes(dir, placer->draft.text, version);
}

static int replace(struct placer *placer, int dir, const char *name, const struct version *present,
                   const struct version *wanted)
{
    int r = S_ISREG(wanted->mode) ? draft_file(placer, dir, wanted) : draft_other(placer, dir, wanted);
    if (r == 0)
        r = expect(dir, name, present);
    /* After EEXIST, the file with the draft's name is not stile's to remove. */
    return r == -EEXIST ? r : file_finish_draft(dir, placer->draft.text, name, r);
}

static bool must_remove(const struct change *step)
{
    return step->before.mode &&
           (!step->after.mode || S_ISDIR(step->before.mode) != S_ISDIR(step->after.mode));
}

static bool must_open(const struct change *step)
{
    return S_ISDIR(step->before.mode) && (step->before.mode & S_IRWXU) != S_IRWXU &&
           step->before.uid == geteuid();
}

static int open_folder(struct placer *placer, int dir, const struct change *step)
{
    (void)placer;
    struct version open = step->before;
    open.mode |= S_IRWXU;
    return set_entry_attributes(dir, path_name(step->path), &open);
}

static int remove_entry(struct placer *placer, int dir, const struct change *step)
{
    (void)placer;
    const char *name = path_name(step->path);
    int r = expect(dir, name, &step->before);
    if (r < 0 || unlinkat(dir, name, S_ISDIR(step->before.mode) ? AT_REMOVEDIR : 0) == 0)
        return r;
    r = -errno;
    if (r == -ENOTEMPTY && must_open(step) && (r = set_entry_attributes(dir, name, &step->before)) == 0)
        r = -ENOTEMPTY;
    return r;
}

static bool must_make_folder(const struct change *step)
{
    return S_ISDIR(step->after.mode) && !S_ISDIR(step->before.mode);
}

static int make_folder(struct placer *placer, int dir, const struct change *step)
{
    (void)placer;
    return mkdirat(dir, path_name(step->path), S_IRWXU) == 0 ? 0
           : errno == EEXIST                                 ? CHANGED_MEANWHILE
                                                             : -errno;
}

static bool must_create(const struct change *step)
{
    return step->after.mode && !S_ISDIR(step->after.mode);
}

/* chmod changes all of a file's hard links, so it is enough only if the file has none, or is the recorded
 * one. */
static bool needs_only_mode(const struct change *step)
{
    return version_same_content(&step->before, &step->after) &&
           (step->before.inode == step->after.inode ||
            !((step->before.flags | step->after.flags) & VERSION_LINKED));
}

/* These come first, so that a name that is made again can be linked to one. */
static bool must_change_mode(const struct change *step)
{
    return must_create(step) && needs_only_mode(step);
}

static bool must_write(const struct change *step)
{
    return must_create(step) && !needs_only_mode(step);
}

static int create_entry(struct placer *placer, int dir, const struct change *step)
{
    const char *name = path_name(step->path);
    const struct version absent = {0}, *present = must_remove(step) ? &absent : &step->before;
    int r = needs_only_mode(step) ? set_entry_attributes(dir, name, &step->after)
                                  : replace(placer, dir, name, present, &step->after);
    struct twin *twin = step->after.flags & VERSION_LINKED ? find_twin(placer, &step->after) : NULL;
    if (r == 0 && is_twin(twin, &step->after) && !twin->path)
        twin->path = step->path;
    return r;
}

static bool must_close(const struct change *step)
{
    return S_ISDIR(step->after.mode);
}

static int close_folder(struct placer *placer, int dir, const struct change *step)
{
    (void)placer;
    return set_entry_attributes(dir, path_name(step->path), &step->after);
}

static int top_first(const void *left, const void *right)
{
    return strcmp((*(struct change *const *)left)->path, (*(struct change *const *)right)->path);
}

static int bottom_first(const void *left, const void *right)
{
    return top_first(right, left);
}

static int oldest_first(const void *left, const void *right)
{
    int64_t one = (*(struct change *const *)left)->after.modified;
    int64_t other = (*(struct change *const *)right)->after.modified;
    return one == other ? top_first(left, right) : one < other ? -1 : 1;
}

static const struct pass {
    int (*order)(const void *left, const void *right);
    bool (*applies)(const struct change *step);
    int (*run)(struct placer *placer, int dir, const struct change *step);
} passes[] = {
    {top_first, must_open, open_folder},        {bottom_first, must_remove, remove_entry},
    {top_first, must_make_folder, make_folder}, {top_first, must_change_mode, create_entry},
    {oldest_first, must_write, create_entry},   {bottom_first, must_close, close_folder},
};

static int run_step(struct placer *placer, const struct pass *pass, const struct change *step,
                    struct strv *left, struct error *error)
{
    if (!pass->applies(step))
        return 0;
    AUTO_CLOSE int dir = nofollow_open_parent(AT_FDCWD, step->path, NULL);
    int r = dir < 0 ? dir : pass->run(placer, dir, step);
    if (r == CHANGED_MEANWHILE || r == -ENOTEMPTY ||
        (dir < 0 && (r == -ENOENT || r == -ELOOP || r == -ENOTDIR))) {
        strv_add_once(left, step->path);
        return 0;
    }
    return r < 0 ? error_from(error, r, "restore", "%s", step->path) : 0;
}

int place_steps(struct store *store, const struct index *index, const struct changes *steps, uint64_t token,
                struct strv *left, struct error *error)
{
    struct placer placer = {store, place_draft_name(token)};
    AUTO_FREE struct change **sorted = changes_sorted(steps);
    size_t count = changes_count(steps);
    int r = 0;
    find_twins(&placer, index, steps);
    for (const struct pass *pass = passes; pass < passes + COUNT(passes); pass++) {
        qsort(sorted, count, sizeof(void *), pass->order);
        for (size_t i = 0; i < count && r == 0; i++)
            r = run_step(&placer, pass, sorted[i], left, error);
    }
    table_free_values(&placer.twins);
    return r;
}

/* `synced` is the device that was last synced whole. What cannot be opened was removed since, or is closed to
 * its owner, and is synced with its file system if that is known. */
static int sync_path(const struct change *step, bool whole, dev_t *synced)
{
    AUTO_CLOSE int dir = nofollow_open_parent(AT_FDCWD, step->path, NULL);
    AUTO_CLOSE int folder =
        dir < 0 ? dir : fd_open(AT_FDCWD, path_of_fd(dir).text, O_RDONLY | O_DIRECTORY, 0, 0);
    struct stat status;
    if (folder < 0 || fstat(folder, &status) < 0 || status.st_dev == *synced)
        return 0;
    int r = whole || !S_ISREG(step->after.mode) ? 0 : store_sync_file(folder, path_name(step->path));
    if (!whole && r != -EACCES)
        return r < 0 && r != -ELOOP ? r : store_sync_fd(folder);
    *synced = status.st_dev;
    return syncfs(folder) < 0 ? -errno : 0;
}

int place_sync(const struct changes *steps, struct error *error)
{
    AUTO_FREE struct change **sorted = changes_sorted(steps);
    dev_t synced = 0;
    for (struct change **step = sorted; *step; step++) {
        int r = sync_path(*step, changes_count(steps) > SYNC_EACH_MAX, &synced);
        if (r < 0)
            return error_from(error, r, "restore", "cannot write %s to disk", (*step)->path);
    }
    return 0;
}
