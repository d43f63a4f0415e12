/* The note is four NUL-terminated fields: the version, the path, the mount point and the file system.
 *
 * A missing path does not show that a workspace was deleted, since its disk may be unplugged. It counts as
 * deleted only if the nearest directory above it lies on the file system, and at the mount point, that held
 * it when it was last used. */
#include "workspace/origin.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <mntent.h>
#include <sodium.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <time.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/nofollow.h"
#include "base/path.h"
#include "base/text.h"

#define VERSION "stile-origin 1"
#define FIELDS 4
#define STEM_MAX 40
#define HASH_DIGITS (2 * crypto_generichash_BYTES_MIN)
#define MEMORY_FILE_SYSTEM "tmpfs"

/* How far origin_recover looks. */
#define RECOVER_FILES_MAX 64
#define RECOVER_FILE_BYTES MIB
#define RECOVER_TRIES_MAX 20000
#define RECOVER_PATH_MAX 4096

char *origin_folder_name(const char *path)
{
    unsigned char digest[HASH_DIGITS / 2];
    char hex[HASH_DIGITS + 1];
    crypto_generichash(digest, sizeof digest, (const unsigned char *)path, strlen(path), NULL, 0);
    sodium_bin2hex(hex, sizeof hex, digest, sizeof digest);
    return xformat("%.*s-%s", STEM_MAX, path_name(path), hex);
}

/* The length of the part that is the workspace's own name; 0 if this is no state folder's name. */
static size_t stem_length(const char *name)
{
    const char *dash = strrchr(name, '-');
    bool hashed =
        dash && strlen(dash + 1) == HASH_DIGITS && strspn(dash + 1, "0123456789abcdef") == HASH_DIGITS;
    return hashed ? (size_t)(dash - name) : 0;
}

bool origin_is_folder_name(const char *name)
{
    return stem_length(name) > 0;
}

static bool has_folder_name(const char *path, const char *name)
{
    AUTO_FREE char *own = origin_folder_name(path);
    return text_equal(own, name);
}

/* The mount point that holds an existing path, to be freed, or NULL. */
static char *find_mount(const char *path)
{
    char *place = xstrdup(path);
    while (place[1]) {
        struct statx status;
        if (statx(AT_FDCWD, place, AT_SYMLINK_NOFOLLOW | AT_STATX_DONT_SYNC, 0, &status) < 0 ||
            !(status.stx_attributes_mask & STATX_ATTR_MOUNT_ROOT)) {
            free(place);
            return NULL;
        }
        if (status.stx_attributes & STATX_ATTR_MOUNT_ROOT)
            break;
        AUTO_FREE char *inner = place;
        place = path_parent(inner);
    }
    return place;
}

void origin_observe(const char *path, struct origin *origin)
{
    struct statfs system;
    struct stat top;
    AUTO_FREE char *mount = find_mount(path);
    *origin = (struct origin){.path = xstrdup(path)};
    if (!mount || statfs(mount, &system) < 0 || stat(mount, &top) < 0)
        return;
    uint64_t id;
    memcpy(&id, &system.f_fsid, sizeof id);
    origin->mount = TAKE(mount);
    /* Device numbers change between boots, so one is used only where the file system has no id. */
    origin->file_system =
        xformat("%s %lx %llx %llx", system.f_type == TMPFS_MAGIC ? MEMORY_FILE_SYSTEM : "disk",
                (unsigned long)system.f_type, (unsigned long long)(id ? id : top.st_dev),
                (unsigned long long)top.st_ino);
}

void origin_encode(const struct origin *origin, struct buf *into)
{
    const char *fields[FIELDS] = {VERSION, origin->path, origin->mount ? origin->mount : "",
                                  origin->mount ? origin->file_system : ""};
    for (size_t i = 0; i < FIELDS; i++)
        buf_add(into, fields[i], strlen(fields[i]) + 1);
}

bool origin_decode(const char *bytes, size_t length, struct origin *origin)
{
    const char *fields[FIELDS];
    for (size_t i = 0, at = 0; i < FIELDS; i++) {
        size_t size = strnlen(bytes + at, length - at);
        if (size == length - at)
            return false;
        fields[i] = bytes + at;
        at += size + 1;
    }
    if (!text_equal(fields[0], VERSION) || fields[1][0] != '/')
        return false;
    bool mounted = fields[2][0] == '/';
    *origin = (struct origin){xstrdup(fields[1]), mounted ? xstrdup(fields[2]) : NULL,
                              mounted ? xstrdup(fields[3]) : NULL};
    return true;
}

int origin_save(int folder, const struct origin *origin)
{
    AUTO_BUF struct buf note = {0}, saved = {0};
    origin_encode(origin, &note);
    if (file_read(folder, ORIGIN_FILE, ORIGIN_SIZE_MAX, &saved) < 0 || saved.length != note.length ||
        memcmp(saved.data, note.data, note.length) != 0)
        return file_replace(folder, ORIGIN_FILE, note.data, note.length, 0600);
    return utimensat(folder, ORIGIN_FILE, NULL, 0) < 0 ? -errno : 0;
}

bool origin_load(int folder, const char *name, struct origin *origin)
{
    AUTO_BUF struct buf note = {0};
    if (file_read(folder, ORIGIN_FILE, ORIGIN_SIZE_MAX, &note) < 0 ||
        !origin_decode(buf_text(&note), note.length, origin))
        return false;
    if (has_folder_name(origin->path, name))
        return true;
    origin_free(origin);
    return false;
}

void origin_free(struct origin *origin)
{
    free(origin->path);
    free(origin->mount);
    free(origin->file_system);
    *origin = (struct origin){0};
}

static bool is_empty(const char *path)
{
    AUTO_DIR DIR *folder = folder_open(AT_FDCWD, path);
    return !folder || !folder_next(folder);
}

/* Whether the system's table names a mount point on the way to `path` that lies beneath `mount`. */
static bool awaits_mount(const char *path, const char *mount)
{
    FILE *table = setmntent("/etc/fstab", "re");
    bool found = false;
    for (const struct mntent *row; table && !found && (row = getmntent(table));) {
        AUTO_FREE char *place = path_clean("/", row->mnt_dir);
        found = row->mnt_dir[0] == '/' && path_beneath(path, place) && !path_beneath(mount, place);
    }
    if (table)
        endmntent(table);
    return found;
}

/* Without a recorded mount point, anything that looks like a place for one keeps the state. */
static bool may_be_unmounted(const char *path, const struct origin *nearest)
{
    static const char *const removable[] = {"/mnt", "/media", "/run", "/net"};
    if (text_equal(nearest->path, "/") || awaits_mount(path, nearest->mount))
        return true;
    for (size_t i = 0; i < COUNT(removable); i++) {
        const char *rest = path_beneath(nearest->mount, removable[i]);
        if (path_beneath(path, removable[i]) && !(rest && rest[0]))
            return true;
    }
    return !text_equal(nearest->path, nearest->mount) && is_empty(nearest->path);
}

static bool booted_since(long long moment)
{
    struct timespec up;
    return clock_gettime(CLOCK_BOOTTIME, &up) == 0 && moment < time(NULL) - up.tv_sec;
}

enum presence origin_presence(const struct origin *origin, long long last_use)
{
    if (!origin->path)
        return PRESENCE_UNKNOWN;
    struct stat status;
    AUTO_FREE char *place = xstrdup(origin->path);
    while (lstat(place, &status) < 0) {
        if ((errno != ENOENT && errno != ENOTDIR) || !place[1])
            return PRESENCE_UNREACHABLE;
        AUTO_FREE char *missing = place;
        place = path_parent(missing);
    }
    /* A symlink in a directory's place may lead to a disk that is away. */
    if (S_ISLNK(status.st_mode) && !(text_equal(place, origin->path) && stat(place, &status) == 0))
        return PRESENCE_UNREACHABLE;
    if (text_equal(place, origin->path) && S_ISDIR(status.st_mode))
        return PRESENCE_EXISTS;
    AUTO_ORIGIN struct origin nearest;
    origin_observe(place, &nearest);
    if (!nearest.mount)
        return PRESENCE_UNREACHABLE;
    if (!origin->mount)
        return may_be_unmounted(origin->path, &nearest) ? PRESENCE_UNREACHABLE : PRESENCE_DELETED;
    if (text_after(origin->file_system, MEMORY_FILE_SYSTEM) && booted_since(last_use))
        return PRESENCE_DELETED;
    return text_equal(nearest.mount, origin->mount) && text_equal(nearest.file_system, origin->file_system)
               ? PRESENCE_DELETED
               : PRESENCE_UNREACHABLE;
}

/* Tries each path whose last part starts at `part`. The hash in the name tells the right one, so nothing here
 * needs to know the format around it. */
static char *try_around(const char *first, const char *part, const char *end, const char *name,
                        unsigned *tries)
{
    size_t stem = stem_length(name);
    for (const char *stop = part + stem; stop <= end && stop - part <= NAME_MAX; stop++) {
        for (const char *start = part - 1; *start && part - start < RECOVER_PATH_MAX; start--) {
            if (*start == '/') {
                if (++*tries > RECOVER_TRIES_MAX)
                    return NULL;
                AUTO_FREE char *path = xstrndup(start, (size_t)(stop - start));
                if (has_folder_name(path, name))
                    return TAKE(path);
            }
            if (start == first)
                break;
        }
        /* Only a name that was cut short goes on. */
        if (stem < STEM_MAX || stop == end || !*stop || *stop == '/')
            break;
    }
    return NULL;
}

char *origin_find_in(const char *bytes, size_t length, const char *name)
{
    AUTO_FREE char *wanted = xformat("/%.*s", (int)stem_length(name), name);
    const char *end = bytes + length;
    unsigned tries = 0;
    char *path = NULL;
    for (const char *at = bytes; !path && tries <= RECOVER_TRIES_MAX &&
                                 (at = memmem(at, (size_t)(end - at), wanted, strlen(wanted)));)
        path = try_around(bytes, ++at, end, name, &tries);
    return path;
}

static char *find_in_file(int folder, const char *path, const char *name)
{
    AUTO_CLOSE int fd = nofollow_open(folder, path, NULL);
    AUTO_BUF struct buf start = {0};
    ssize_t got = fd < 0 ? -1 : read(fd, buf_reserve(&start, RECOVER_FILE_BYTES), RECOVER_FILE_BYTES);
    return got > 0 ? origin_find_in(start.data, (size_t)got, name) : NULL;
}

char *origin_recover(int folder, const char *name)
{
    static const char *const places[] = {"history", "history/records", "guards", ".", "audit"};
    char *path = NULL;
    for (size_t i = 0; !path && i < COUNT(places); i++) {
        AUTO_DIR DIR *place = folder_open(folder, places[i]);
        unsigned files = 0;
        for (struct dirent *entry;
             place && !path && files < RECOVER_FILES_MAX && (entry = folder_next(place));)
            if (entry->d_type == DT_REG && ++files)
                path = find_in_file(dirfd(place), entry->d_name, name);
    }
    return path;
}

char *origin_guess(const char *parent, const char *name)
{
    AUTO_FREE char *stem = xstrndup(name, stem_length(name));
    AUTO_FREE char *path = path_join(parent, stem);
    if (has_folder_name(path, name))
        return TAKE(path);
    AUTO_DIR DIR *folder = strlen(stem) < STEM_MAX ? NULL : folder_open(AT_FDCWD, parent);
    for (struct dirent *entry; folder && (entry = folder_next(folder));) {
        AUTO_FREE char *longer = path_join(parent, entry->d_name);
        if (text_after(entry->d_name, stem) && has_folder_name(longer, name))
            return TAKE(longer);
    }
    return NULL;
}
