#include "git/scan.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/openat2.h>
#include <sodium.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/nofollow.h"
#include "base/path.h"
#include "base/text.h"

/* Some file systems keep only even seconds. The others take their times from the kernel's coarse clock. */
#define COARSE_TICK (2 * NANOSECONDS)
/* This many folders of refs, if they are this small, are listed each time, for those who edit refs by hand.
 */
#define SMALL_FOLDERS 8
#define SMALL_FOLDER_SIZE 4096
#define TICK_PAUSE_US 500
#define TICK_PAUSES 10

struct stamp {
    uint64_t inode;
    int64_t changed;   /* the folder's ctime; 0 if that was too recent to tell the next change */
    int64_t threshold; /* a file with an earlier ctime has been seen */
    /* Of the names in the base's folder, when the base had that many additions. Not stored, and then 0. */
    uint64_t base_digest, base_additions;
    char path[];
};

struct walk {
    struct git_scan *scan;
    int64_t began;
    struct strv waiting;
    struct table queued;
    unsigned small_folders;
};

size_t git_worktree_prefix(const char *path)
{
    const char *name = text_after(path, "worktrees/"), *slash = name ? strchr(name, '/') : NULL;
    return slash ? (size_t)(slash - path) : 0;
}

bool git_folder_is_copied(const char *name)
{
    static const char *const copied[] = {"refs",
                                         "logs",
                                         "info",
                                         "reftable",
                                         "rebase-merge",
                                         "rebase-apply",
                                         "sequencer",
                                         "worktrees",
                                         "NOTES_MERGE_WORKTREE",
                                         "rr-cache",
                                         NULL};
    return text_matches_any(name, copied);
}

static bool is_followed(const struct git_scan *scan, const char *path)
{
    static const char *const apart[] = {"objects", "lfs", "modules", NULL};
    size_t prefix = git_worktree_prefix(path);
    const char *inner = path + prefix + (prefix > 0);
    if (strchr(inner, '/') || git_folder_is_copied(inner))
        return true;
    return scan->is_private && !text_matches_any(inner, apart);
}

static struct stamp *add_stamp(struct git_stamps *stamps, const char *path, size_t length)
{
    struct stamp *stamp = xalloc(sizeof *stamp + length + 1);
    memcpy(stamp->path, path, length);
    AUTO_FREE struct stamp *earlier = table_get(&stamps->folders, stamp->path);
    table_put(&stamps->folders, stamp->path, stamp);
    return stamp;
}

static void enqueue(struct walk *walk, const char *path)
{
    if (table_get(&walk->queued, path))
        return;
    strv_add(&walk->waiting, path);
    char *kept = walk->waiting.items[walk->waiting.count - 1];
    table_put(&walk->queued, kept, kept);
}

static int64_t ctime_of(const struct stat *status)
{
    return status->st_ctim.tv_sec * NANOSECONDS + status->st_ctim.tv_nsec;
}

static int64_t settled_before(const struct walk *walk, const struct stat *status)
{
    return walk->began - (status->st_ctim.tv_nsec ? 0 : COARSE_TICK);
}

/* A folder that is listed within the tick of its last change has to be listed again. For a large one, that
 * takes longer than the tick. */
static void await_next_tick(struct walk *walk, const struct stat *status)
{
    int64_t changed = ctime_of(status);
    if (status->st_size <= SMALL_FOLDER_SIZE || !status->st_ctim.tv_nsec)
        return;
    for (int tries = 0; (walk->began = clock_of_files()) <= changed && tries < TICK_PAUSES; tries++)
        usleep(TICK_PAUSE_US);
}

static DIR *list(int root, const char *path)
{
    AUTO_CLOSE int fd = nofollow_open_folder(root, path);
    DIR *folder = fd < 0 ? NULL : fdopendir(fd);
    errno = fd < 0 ? -fd : errno;
    if (folder)
        fd_take(&fd);
    return folder;
}

static void reclaim(const struct walk *walk, const char *path, const struct stat *status)
{
    mode_t needed = S_ISDIR(status->st_mode) ? S_IRWXU : S_IRUSR;
    if (!walk->scan->is_private || (status->st_mode & needed) == needed)
        return;
    AUTO_CLOSE int handle = fd_open(walk->scan->folder, path, O_PATH | O_NOFOLLOW, 0, RESOLVE_NO_SYMLINKS);
    nofollow_reclaim(handle);
}

/* Appends the entry's type, its name and a NUL. Returns its share of a digest that ignores order. A call that
 * forges one only keeps its own removal of a ref from landing. */
static uint64_t add_name(struct buf *names, const struct dirent *entry)
{
    static const unsigned char key[crypto_shorthash_KEYBYTES];
    size_t start = names->length;
    uint64_t share;
    buf_add_char(names, entry->d_type == DT_DIR ? DT_DIR : DT_REG);
    buf_add(names, entry->d_name, strlen(entry->d_name) + 1);
    crypto_shorthash((unsigned char *)&share, (const unsigned char *)names->data + start,
                     names->length - start, key);
    return share;
}

/* Adds what the base has in a folder and `names` lacks. Returns the digest of the base's names. */
static uint64_t add_removed(struct walk *walk, const char *path, const struct buf *names)
{
    AUTO(table_free) struct table present = {0};
    AUTO_BUF struct buf own = {0};
    AUTO_DIR DIR *folder = list(walk->scan->base, path);
    uint64_t digest = 0;
    for (size_t at = 0; at < names->length; at += strlen(names->data + at) + 1)
        table_put(&present, names->data + at, names->data + at);
    for (const struct dirent *entry; folder && (entry = folder_next(folder)); buf_truncate(&own, 0)) {
        digest += add_name(&own, entry);
        if (table_get(&present, own.data))
            continue;
        AUTO_FREE char *inner = path_join(path, entry->d_name);
        if (entry->d_type == DT_DIR)
            enqueue(walk, inner);
        else
            strv_add(&walk->scan->paths, inner);
    }
    return digest;
}

static void visit_entry(struct walk *walk, int folder, const struct dirent *entry, struct stamp *stamp,
                        int64_t threshold)
{
    struct stat status;
    bool is_folder = entry->d_type == DT_DIR, is_lock = !is_folder && text_ends_with(entry->d_name, ".lock");
    bool is_known =
        !is_folder && !is_lock && fstatat(folder, entry->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0;
    if (is_known && ctime_of(&status) < threshold)
        return;
    AUTO_FREE char *path = path_join(stamp->path, entry->d_name);
    if (is_folder && is_followed(walk->scan, path))
        enqueue(walk, path);
    else if (!is_folder)
        strv_add(is_lock ? &walk->scan->locks : &walk->scan->paths, path);
    if (!is_known)
        return;
    reclaim(walk, path, &status);
    int64_t seen = ctime_of(&status) + 1, settled = settled_before(walk, &status);
    seen = seen < settled ? seen : settled;
    stamp->threshold = seen > stamp->threshold ? seen : stamp->threshold;
}

static int list_folder(struct walk *walk, struct stamp *stamp, bool names_changed)
{
    AUTO_BUF struct buf names = {0};
    AUTO_DIR DIR *folder = list(walk->scan->folder, stamp->path);
    if (!folder && errno != ENOENT && errno != ENOTDIR && errno != ELOOP)
        return -errno;
    int64_t threshold = stamp->threshold;
    uint64_t digest = 0;
    for (const struct dirent *entry; folder && (entry = folder_next(folder));) {
        visit_entry(walk, dirfd(folder), entry, stamp, threshold);
        digest += names_changed ? add_name(&names, entry) : 0;
    }
    bool is_as_base =
        digest && digest == stamp->base_digest && stamp->base_additions == walk->scan->base_additions;
    if (names_changed && !is_as_base) {
        stamp->base_digest = add_removed(walk, stamp->path, &names);
        stamp->base_additions = walk->scan->base_additions;
    }
    return 0;
}

static bool may_be_edited_in_place(struct walk *walk, const char *path, const struct stat *status)
{
    if (!text_after(path, "refs/"))
        return !text_after(path, "logs/refs/") && !text_after(path, "rr-cache/");
    return status->st_size <= SMALL_FOLDER_SIZE && walk->small_folders++ < SMALL_FOLDERS;
}

static int visit(struct walk *walk, const char *path)
{
    struct git_scan *scan = walk->scan;
    struct stat status;
    if (fstatat(scan->folder, path, &status, AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH) < 0 ||
        !S_ISDIR(status.st_mode)) {
        add_removed(walk, path, &(struct buf){0});
        return 0;
    }
    size_t depth = 0;
    for (const char *slash = path; (slash = strchr(slash, '/')); slash++)
        depth++;
    if (depth >= NOFOLLOW_DEPTH_LIMIT || strchr(path, '\n')) {
        strv_add(&scan->paths, path);
        return 0;
    }
    reclaim(walk, path, &status);
    await_next_tick(walk, &status);
    const struct stamp *before = table_get(&scan->before->folders, path);
    struct stamp *stamp = add_stamp(&scan->after, path, strlen(path));
    bool same_folder = before && before->inode == status.st_ino && before->threshold <= walk->began;
    bool names_changed = !same_folder || before->changed != ctime_of(&status);
    if (!same_folder && path[0])
        strv_add(&scan->new_folders, path);
    stamp->inode = status.st_ino;
    stamp->changed = ctime_of(&status) < settled_before(walk, &status) ? ctime_of(&status) : 0;
    if (same_folder) {
        stamp->threshold = before->threshold;
        stamp->base_digest = before->base_digest;
        stamp->base_additions = before->base_additions;
    }
    return names_changed || may_be_edited_in_place(walk, path, &status)
               ? list_folder(walk, stamp, names_changed)
               : 0;
}

int git_scan(struct git_scan *scan)
{
    struct walk walk = {scan, clock_of_files()};
    enqueue(&walk, "");
    /* Each after the folder above it, which may have to be opened up first. */
    AUTO_FREE struct stamp **known = (struct stamp **)table_sorted(&scan->before->folders);
    for (struct stamp **stamp = known; *stamp; stamp++)
        enqueue(&walk, (*stamp)->path);
    int r = 0;
    STRV_FOREACH (path, &walk.waiting)
        r = r < 0 ? r : visit(&walk, path);
    table_free(&walk.queued);
    strv_free(&walk.waiting);
    return r;
}

void git_scan_free(struct git_scan *scan)
{
    git_stamps_free(&scan->after);
    strv_free(&scan->paths);
    strv_free(&scan->locks);
    strv_free(&scan->new_folders);
}

void git_stamps_encode(const struct git_stamps *stamps, struct buf *into)
{
    size_t position = 0;
    for (const struct stamp *stamp; (stamp = table_next(&stamps->folders, &position));)
        buf_format(into, "%" PRIu64 " %" PRId64 " %" PRId64 " %s\n", stamp->inode, stamp->changed,
                   stamp->threshold, stamp->path);
    buf_add_char(into, '\n');
}

const char *git_stamps_decode(const char *text, struct git_stamps *stamps)
{
    while (*text != '\n') {
        char *rest;
        uint64_t inode = strtoull(text, &rest, 10);
        int64_t changed = strtoll(rest, &rest, 10), threshold = strtoll(rest, &rest, 10);
        const char *end = strchr(rest, '\n');
        if (*rest != ' ' || !end)
            return NULL;
        struct stamp *stamp = add_stamp(stamps, rest + 1, (size_t)(end - rest) - 1);
        stamp->inode = inode;
        stamp->changed = changed;
        stamp->threshold = threshold;
        text = end + 1;
    }
    return text + 1;
}

void git_stamps_free(struct git_stamps *stamps)
{
    table_free_values(&stamps->folders);
}
