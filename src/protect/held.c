/* Each edit is one file, named after the hash of its path: a line with the version, and the modes and sizes
 * of the base and the edit; the path and a NUL; the base's bytes; and the edit's. It has the edit's time. */
#include "protect/held.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/openat2.h>
#include <sodium.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/nofollow.h"
#include "base/path.h"
#include "base/resolve.h"
#include "base/text.h"
#include "protect/judge.h"
#include "protect/vouch.h"
#include "workspace/stored.h"

#define VERSION "#stile held 1"
#define NOTE_START "Changes to protected files are held, and are not on the host: "
#define LOCK_PATIENCE (10 * SECOND)
#define RECORD_LIMIT (2 * HELD_SIZE_LIMIT + 2 * PATH_MAX)

int held_version_read(int dir, const char *path, struct held_version *version)
{
    struct stat status;
    AUTO_CLOSE int parent = nofollow_open_parent(dir, path, NULL);
    AUTO_CLOSE int fd = parent < 0 ? parent : nofollow_open(parent, path_name(path), &status);
    if (fd == -ENOENT || fd == -ENOTDIR)
        return 0;
    AUTO_FREE char *target = fd < 0 && parent >= 0 ? resolve_read_link(parent, path_name(path)) : NULL;
    if (target) {
        version->mode = S_IFLNK;
        buf_add_text(&version->bytes, target);
        return 0;
    }
    if (fd < 0)
        return fd == -EISDIR || fd == -ENXIO ? -EINVAL : fd;
    version->mode = status.st_mode & (S_IFMT | ACCESSPERMS);
    version->modified = status.st_mtim;
    return fd_read_all(fd, HELD_SIZE_LIMIT, &version->bytes);
}

bool held_version_equal(const struct held_version *left, const struct held_version *right)
{
    return !((left->mode ^ right->mode) & (S_IFMT | S_IXUSR)) && left->bytes.length == right->bytes.length &&
           memcmp(buf_text(&left->bytes), buf_text(&right->bytes), left->bytes.length) == 0;
}

void held_version_free(struct held_version *version)
{
    buf_free(&version->bytes);
    version->mode = 0;
}

/* Through a second name, a call could change the new content. */
static int open_in_place(int parent, const char *name, struct stat *status)
{
    if (fstatat(parent, name, status, AT_SYMLINK_NOFOLLOW) < 0 || !S_ISREG(status->st_mode) ||
        status->st_nlink != 1)
        return -ENOENT;
    return fd_open(parent, name, O_WRONLY | O_NONBLOCK, 0, RESOLVE_NO_SYMLINKS);
}

int held_version_write(const struct workspace *workspace, int dir, const char *path,
                       const struct held_version *version)
{
    const struct owner owner = {workspace->uid, workspace->gid, 0755};
    const char *name = path_name(path);
    struct stat status = {.st_mode = version->mode & ~(mode_t)(S_IWGRP | S_IWOTH)};
    if (!version->mode)
        return nofollow_remove(dir, path);
    AUTO_CLOSE int parent = nofollow_open_parent(dir, path, &owner);
    if (parent < 0)
        return parent;
    struct stat old;
    AUTO_CLOSE int fd = S_ISREG(version->mode) ? open_in_place(parent, name, &old) : -1;
    int r = fd < 0 ? nofollow_remove(parent, name) : 0;
    if (r == 0 && S_ISLNK(version->mode))
        return symlinkat(buf_text(&version->bytes), parent, name) < 0 ||
                       (geteuid() == 0 &&
                        fchownat(parent, name, owner.uid, owner.gid, AT_SYMLINK_NOFOLLOW) < 0)
                   ? -errno
                   : 0;
    /* A file that is closed to others stays so. */
    if (fd >= 0)
        status.st_mode = (old.st_mode & DEFFILEMODE) |
                         (version->mode & S_IXUSR ? (old.st_mode & (S_IRUSR | S_IRGRP | S_IROTH)) >> 2 : 0);
    else if (r == 0)
        fd = nofollow_create(parent, name, &owner);
    if (r < 0 || fd < 0 || (r = fd_write_all(fd, version->bytes.data, version->bytes.length)) < 0)
        return r < 0 ? r : fd;
    return ftruncate(fd, (off_t)version->bytes.length) < 0 || fchmod(fd, status.st_mode & ACCESSPERMS) < 0
               ? -errno
               : 0;
}

void held_version_set_time(int dir, const char *path, const struct held_version *version)
{
    AUTO_CLOSE int parent = version->modified.tv_sec ? nofollow_open_parent(dir, path, NULL) : -1;
    if (parent >= 0)
        utimensat(parent, path_name(path), (struct timespec[]){{0, UTIME_OMIT}, version->modified},
                  AT_SYMLINK_NOFOLLOW);
}

struct record_name {
    char text[2 * crypto_generichash_BYTES + 1];
};

static struct record_name hash_of(const char *bytes, size_t length)
{
    unsigned char digest[crypto_generichash_BYTES];
    struct record_name name;
    crypto_generichash(digest, sizeof digest, (const unsigned char *)bytes, length, NULL, 0);
    sodium_bin2hex(name.text, sizeof name.text, digest, sizeof digest);
    return name;
}

static struct record_name name_of(const char *path)
{
    return hash_of(path, strlen(path));
}

static char *record_path(const struct workspace *workspace, const char *path)
{
    return xformat("%s/" STORED_HELD "/%s", workspace->state, name_of(path).text);
}

/* Whether a record of this size fits, in the place of any that has its name. */
static bool has_room(const char *path, const char *name, uint64_t bytes)
{
    size_t count = 1;
    struct stat status;
    AUTO_DIR DIR *folder = folder_open(AT_FDCWD, path);
    for (const struct dirent *entry; folder && (entry = folder_next(folder));) {
        if (text_equal(entry->d_name, name) || fstatat(dirfd(folder), entry->d_name, &status, 0) < 0)
            continue;
        count++;
        bytes += (uint64_t)status.st_size;
    }
    return count <= HELD_COUNT_LIMIT && bytes <= HELD_BUDGET;
}

/* Returns the folder of the records, open. Nobody else changes them until it is closed. */
static int lock_records(const struct workspace *workspace)
{
    int r = folder_make(workspace->state_lock, STORED_HELD, S_IRWXU);
    AUTO_CLOSE int fd = r < 0 ? r : nofollow_open_folder(workspace->state_lock, STORED_HELD);
    r = fd < 0 ? fd : fd_lock(fd, LOCK_EX, LOCK_PATIENCE);
    return r < 0 ? r : fd_take(&fd);
}

/* A call cannot see a new file that is held, but can add to it. */
static bool goes_on_from(const struct held_change *change, const struct held_version *earlier)
{
    struct held_version start = *change->edit;
    if (!change->base->mode && start.bytes.length > earlier->bytes.length)
        start.bytes.length = earlier->bytes.length;
    return held_version_equal(&start, earlier);
}

int held_set_aside(struct quarantine *quarantine, const char *path, const struct held_version *edit)
{
    AUTO_FREE char *place = quarantine_place(quarantine, path);
    return place ? held_version_write(quarantine->workspace, AT_FDCWD, place, edit) : -ENOSPC;
}

static int keep_unseen(struct quarantine *quarantine, const struct held_change *change)
{
    AUTO_HELD_VERSION struct held_version base = {0}, earlier = {0};
    if (held_get(quarantine->workspace, change->path, &base, &earlier) < 0 || !earlier.mode ||
        held_version_equal(&earlier, change->seen) || goes_on_from(change, &earlier) ||
        held_version_equal(&earlier, change->base))
        return 0;
    int r = held_set_aside(quarantine, change->path, &earlier);
    AUTO_FREE char *note = xformat(
                       "This replaces a held edit of %s that it was not built on. That one is now in %s.",
                       change->path, quarantine->folder ?: ""),
                   *shown = text_visible(note);
    if (r == 0)
        strv_add_once(quarantine->notes, shown);
    return r;
}

int held_put(struct quarantine *quarantine, const struct held_change *change)
{
    const struct workspace *workspace = quarantine->workspace;
    const struct held_version *base = change->base, *edit = change->edit;
    const char *path = change->path;
    AUTO_FREE char *record = record_path(workspace, path), *folder = path_parent(record);
    AUTO_BUF struct buf bytes = {0};
    if (base->bytes.length > HELD_SIZE_LIMIT || edit->bytes.length > HELD_SIZE_LIMIT)
        return -EFBIG;
    buf_format(&bytes, VERSION " %o %zu %o %zu\n%s%c", base->mode, base->bytes.length, edit->mode,
               edit->bytes.length, path, 0);
    buf_add(&bytes, buf_text(&base->bytes), base->bytes.length);
    buf_add(&bytes, buf_text(&edit->bytes), edit->bytes.length);
    AUTO_CLOSE int fd = lock_records(workspace);
    if (fd < 0 || !has_room(folder, path_name(record), bytes.length))
        return fd < 0 ? fd : -EDQUOT;
    int r = keep_unseen(quarantine, change);
    if (r == 0 && (r = file_replace(fd, path_name(record), bytes.data, bytes.length, 0600)) == 0)
        held_version_set_time(fd, path_name(record), edit);
    return r;
}

static bool is_version(unsigned long mode, size_t size)
{
    unsigned long type = mode & ~(unsigned long)ACCESSPERMS;
    return mode ? (type == S_IFREG || type == S_IFLNK) && size <= HELD_SIZE_LIMIT : !size;
}

char *held_decode(const struct buf *record, struct held_version *base, struct held_version *edit)
{
    unsigned long modes[2] = {0};
    size_t sizes[2] = {0};
    char *at = (char *)text_after(buf_text(record), VERSION);
    for (size_t i = 0; at && i < COUNT(modes); i++) {
        modes[i] = strtoul(at, &at, 8);
        sizes[i] = strtoul(at, &at, 10);
    }
    if (!at || !text_after(at, "\n/") || !is_version(modes[0], sizes[0]) || !is_version(modes[1], sizes[1]) ||
        strlen(record->data) + 1 + sizes[0] + sizes[1] != record->length)
        return NULL;
    AUTO_FREE char *path = path_clean("/", at + 1);
    if (!text_equal(path, at + 1))
        return NULL;
    base->mode = (mode_t)modes[0];
    edit->mode = (mode_t)modes[1];
    buf_add(&base->bytes, record->data + record->length - sizes[0] - sizes[1], sizes[0]);
    buf_add(&edit->bytes, record->data + record->length - sizes[1], sizes[1]);
    return TAKE(path);
}

/* Returns the path in the record, to be freed, or NULL with errno set. */
static char *read_record(int dir, const char *name, struct held_version *base, struct held_version *edit)
{
    AUTO_BUF struct buf bytes = {0};
    int r = file_read(dir, name, RECORD_LIMIT, &bytes);
    char *path = r < 0 ? NULL : held_decode(&bytes, base, edit);
    struct stat status;
    if (path && fstatat(dir, name, &status, 0) == 0)
        edit->modified = status.st_mtim;
    errno = r < 0 ? -r : EBADMSG;
    return path;
}

int held_get(const struct workspace *workspace, const char *path, struct held_version *base,
             struct held_version *edit)
{
    AUTO_FREE char *record = record_path(workspace, path), *found = read_record(AT_FDCWD, record, base, edit);
    return found ? 0 : -errno;
}

bool held_get_current(const struct workspace *workspace, const char *path, const struct held_version *host,
                      struct held_version *edit)
{
    AUTO_HELD_VERSION struct held_version base = {0};
    return held_get(workspace, path, &base, edit) == 0 && held_version_equal(&base, host);
}

int held_drop(const struct workspace *workspace, const char *path, const struct held_version *edit)
{
    AUTO_FREE char *record = record_path(workspace, path);
    AUTO_HELD_VERSION struct held_version base = {0}, stored = {0};
    AUTO_CLOSE int fd = access(record, F_OK) < 0 ? -errno : lock_records(workspace);
    int r = fd < 0 ? fd : held_get(workspace, path, &base, &stored);
    if (r == 0 && held_version_equal(&stored, edit) && unlink(record) < 0)
        r = -errno;
    return r == -ENOENT || r == -EBADMSG ? 0 : r;
}

void held_list(const struct workspace *workspace, struct strv *paths)
{
    AUTO_DIR DIR *folder = folder_open(workspace->state_lock, STORED_HELD);
    for (const struct dirent *entry; folder && (entry = folder_next(folder));) {
        AUTO_HELD_VERSION struct held_version base = {0}, edit = {0};
        char *path = read_record(dirfd(folder), entry->d_name, &base, &edit);
        /* Any other name is a draft's. */
        if (path && text_equal(name_of(path).text, entry->d_name))
            strv_add(paths, path);
        free(path);
    }
    strv_sort(paths);
}

int64_t held_generation(const struct workspace *workspace)
{
    struct identity identity;
    return identity_read(workspace->state_lock, STORED_HELD, &identity) == 0 ? identity.changed : 0;
}

void held_list_names(const struct workspace *workspace, struct strv *names)
{
    AUTO_DIR DIR *folder = folder_open(workspace->state_lock, STORED_HELD);
    for (const struct dirent *entry; folder && (entry = folder_next(folder));)
        strv_add(names, entry->d_name);
}

bool held_is_among(const struct strv *names, const char *path)
{
    return names->count && strv_has(names, name_of(path).text);
}

/* The mark of a version in the file that is at the path now, to be freed. NULL if there is no such file. */
static char *mark_path(const struct workspace *workspace, const char *path,
                       const struct held_version *version)
{
    struct identity identity;
    struct stat status;
    if (lstat(path, &status) < 0 || status.st_nlink != 1 || identity_read(AT_FDCWD, path, &identity) < 0)
        return NULL;
    AUTO_FREE char *file = identity_text(&identity);
    AUTO_BUF struct buf all = {0};
    buf_format(&all, "%s %o %s%c", file, version->mode & (S_IFMT | S_IXUSR), path, 0);
    buf_add(&all, buf_text(&version->bytes), version->bytes.length);
    return xformat("%s/" STORED_MARKS "/%s.applied", workspace->state, hash_of(all.data, all.length).text);
}

/* Without its mark the file is only held again, so a failure here needs no report. */
void held_mark_applied(const struct workspace *workspace, const char *path, const struct held_version *edit)
{
    AUTO_FREE char *mark = mark_path(workspace, path, edit);
    if (!mark || folder_make(workspace->state_lock, STORED_MARKS, S_IRWXU) < 0)
        return;
    unlink(mark);
    mknod(mark, S_IFREG | 0600, 0);
}

bool held_was_applied(const struct workspace *workspace, const char *path, int64_t since)
{
    AUTO_HELD_VERSION struct held_version host = {0};
    struct identity identity;
    AUTO_FREE char *mark =
        held_version_read(AT_FDCWD, path, &host) < 0 ? NULL : mark_path(workspace, path, &host);
    return mark && identity_read(AT_FDCWD, mark, &identity) == 0 && identity.type &&
           identity.changed >= since;
}

/* An older policy may allow more. What a symlink leads to was not protected while the link was away. */
bool held_is_vouched(const struct workspace *workspace, const char *path, const struct held_version *version)
{
    return !judge_is_policy_file(workspace, path) && !S_ISLNK(version->mode) &&
           vouch_is_users_own(workspace, path, version);
}

/* What is replaced unasked may come back unasked, so it has to be the user's. */
static bool may_replace(const struct workspace *workspace, const char *path, const struct held_version *host)
{
    return !host->mode || !vouch_may_be_planted(workspace, path) || held_is_vouched(workspace, path, host);
}

int held_offer(struct quarantine *quarantine, const struct held_change *change)
{
    const struct workspace *workspace = quarantine->workspace;
    const struct held_version *base = change->base, *edit = change->edit;
    const char *path = change->path;
    AUTO_HELD_VERSION struct held_version host = {0}, later = {0};
    int r = held_version_read(AT_FDCWD, path, &host), outcome = HELD_UNCHANGED;
    if (r < 0 || !held_version_equal(&host, edit)) {
        /* Asking git takes a while, so the host's file is read again. */
        if (r < 0 || !held_version_equal(&host, base) || !held_is_vouched(workspace, path, edit) ||
            !may_replace(workspace, path, base) || held_version_read(AT_FDCWD, path, &later) < 0 ||
            !held_version_equal(&later, base))
            return (r = held_put(quarantine, change)) < 0 ? r : HELD_KEPT;
        vouch_remember(workspace, path, base);
        if ((r = held_version_write(workspace, AT_FDCWD, path, edit)) < 0)
            return r;
        outcome = HELD_APPLIED;
    }
    return (r = held_drop(workspace, path, change->seen)) < 0 || (r = held_drop(workspace, path, edit)) < 0
               ? r
               : outcome;
}

/* False if it left one out only because the host has a file there for now. */
static bool list_new(const struct workspace *workspace, struct strv *paths)
{
    AUTO_STRV struct strv all = {0};
    bool is_whole = true;
    held_list(workspace, &all);
    STRV_FOREACH (path, &all) {
        AUTO_HELD_VERSION struct held_version base = {0}, edit = {0};
        if (held_get(workspace, path, &base, &edit) < 0 || base.mode)
            continue;
        if (faccessat(AT_FDCWD, path, F_OK, AT_SYMLINK_NOFOLLOW) < 0)
            strv_add(paths, path);
        else
            is_whole = false;
    }
    return is_whole;
}

void held_list_new(const struct workspace *workspace, struct strv *paths)
{
    list_new(workspace, paths);
}

void held_find_new(const struct workspace *workspace, uint64_t *stamp, struct strv *paths)
{
    int64_t now = clock_of_files();
    uint64_t before = *stamp;
    *stamp = clock_add_to_stamp(0, held_generation(workspace), now);
    bool is_current = *stamp == before;
    /* The user may have made the file, and may remove it again. */
    STRV_FOREACH (path, paths)
        is_current &= faccessat(AT_FDCWD, path, F_OK, AT_SYMLINK_NOFOLLOW) < 0;
    if (is_current)
        return;
    strv_free(paths);
    if (!list_new(workspace, paths))
        *stamp = 0;
}

bool held_is_for_calls(const struct workspace *workspace, const char *path)
{
    return path_within(path, &workspace->roots) && !path_within(path, &workspace->hidden);
}

void held_note(const struct strv *paths, struct strv *notes)
{
    AUTO_FREE char *list = quarantine_list(paths), *shown = text_visible(list);
    if (paths->count)
        strv_format(notes, NOTE_START "%s. The operator can review and apply them with `stile held`.", shown);
}

void held_withdraw_notes(struct strv *notes)
{
    struct strv others = {0};
    STRV_FOREACH (note, notes)
        if (!text_after(note, NOTE_START))
            strv_add(&others, note);
    strv_free(notes);
    *notes = others;
}
