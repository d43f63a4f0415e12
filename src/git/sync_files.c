/* Reading and writing the files of the three folders of a sync. */
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/path.h"
#include "base/resolve.h"
#include "base/text.h"
#include "git/sync_state.h"

#define COMPARED_SIZE (64 * KIB)
#define REFUSAL_LIMIT 1024
#define DRAFT "draft"

bool git_file_equal(const struct git_file *left, const struct git_file *right)
{
    return left->present == right->present && left->irregular == right->irregular &&
           left->bytes.length == right->bytes.length &&
           memcmp(buf_text(&left->bytes), buf_text(&right->bytes), left->bytes.length) == 0;
}

void git_file_copy(struct git_file *into, const struct git_file *from)
{
    git_file_free(into);
    *into = *from;
    into->bytes = (struct buf){0};
    into->borrowed = false;
    buf_add(&into->bytes, buf_text(&from->bytes), from->bytes.length);
}

void git_file_set_text(struct git_file *file, const char *text)
{
    buf_truncate(&file->bytes, 0);
    buf_add_text(&file->bytes, text ? text : "");
    file->present = text;
}

void git_file_free(struct git_file *file)
{
    if (!file->borrowed)
        buf_free(&file->bytes);
}

static int read_irregular(int folder, const char *path, struct git_file *file)
{
    AUTO_CLOSE int parent = nofollow_open_parent(folder, path, NULL);
    AUTO_FREE char *target = parent < 0 ? NULL : resolve_read_link(parent, path_name(path));
    file->irregular = parent >= 0;
    buf_add_text(&file->bytes, target ? target : "");
    return 0;
}

int sync_read(struct git_sync *sync, int folder, const char *path, struct git_file *file)
{
    struct stat status = {0};
    AUTO_CLOSE int fd = nofollow_open(folder, path, &status);
    if (fd == -ENOENT || fd == -ENOTDIR || fd == -EISDIR)
        return 0;
    if (fd == -ELOOP || fd == -EINVAL || fd == -ENXIO)
        return read_irregular(folder, path, file);
    int r = fd < 0 ? fd : (size_t)status.st_size > sync->room ? -EFBIG : 0;
    if (r == 0) {
        buf_reserve(&file->bytes, (size_t)status.st_size + 1);
        r = fd_read_all(fd, sync->room, &file->bytes);
    }
    if (r < 0)
        return error_from(&sync->error, r, "", "cannot read %s", path);
    sync->room -= file->bytes.length;
    file->present = true;
    file->time = status.st_mtim;
    file->changed = status.st_ctim.tv_sec * 1000000000 + status.st_ctim.tv_nsec;
    return 0;
}

bool sync_looks_unchanged(const struct git_sync *sync, int folder, const char *path)
{
    struct stat now, base;
    return text_equal(path_name(path), "index") && fstatat(folder, path, &now, AT_SYMLINK_NOFOLLOW) == 0 &&
           (size_t)now.st_size > COMPARED_SIZE &&
           fstatat(sync->base, path, &base, AT_SYMLINK_NOFOLLOW) == 0 && now.st_size == base.st_size &&
           base.st_mtim.tv_sec && now.st_mtim.tv_sec == base.st_mtim.tv_sec &&
           now.st_mtim.tv_nsec == base.st_mtim.tv_nsec;
}

static int write_draft(int place, const struct git_file *file, const struct owner *owner)
{
    int r = tree_remove(place, DRAFT);
    if (r < 0)
        return r;
    if (file->irregular)
        return (file->bytes.length ? symlinkat(file->bytes.data, place, DRAFT)
                                   : mkfifoat(place, DRAFT, S_IRUSR | S_IWUSR)) < 0
                   ? -errno
                   : 0;
    AUTO_CLOSE int fd = nofollow_create(place, DRAFT, owner);
    r = fd < 0 ? fd : fd_write_all(fd, file->bytes.data, file->bytes.length);
    /* git compares the index's own time with its entries', to find changes made within one clock tick. */
    return r == 0 && futimens(fd, (struct timespec[]){{.tv_nsec = UTIME_OMIT}, file->time}) < 0 ? -errno : r;
}

/* In one step, so that a kill leaves the old file or the new. */
static int put(int place, int folder, const char *path, const struct git_file *file,
               const struct owner *owner)
{
    if (!file->present && !file->irregular) {
        int r = nofollow_remove(folder, path);
        git_prune_folders(folder, path);
        return r == -EISDIR ? 0 : r;
    }
    AUTO_CLOSE int parent = nofollow_open_parent(folder, path, owner);
    int r = parent < 0 ? parent : write_draft(place, file, owner);
    if (r < 0)
        return r;
    /* An exchange also replaces a folder, and does not make ext4 write the file out. */
    if (renameat2(place, DRAFT, parent, path_name(path), RENAME_EXCHANGE) == 0)
        return tree_remove(place, DRAFT);
    unlinkat(parent, path_name(path), AT_REMOVEDIR);
    return renameat(place, DRAFT, parent, path_name(path)) < 0 ? -errno : 0;
}

int sync_put(struct git_sync *sync, int folder, const char *path, const struct git_file *file)
{
    const struct workspace *workspace = sync->quarantine->workspace;
    struct identity there;
    if (folder == sync->base && (identity_read(folder, path, &there) < 0 || there.type != S_IFREG))
        sync->memory->base_additions++;
    int r =
        put(sync->place_folder, folder, path, file, &(struct owner){workspace->uid, workspace->gid, 0755});
    return r < 0 ? error_from(&sync->error, r, "", "cannot write %s in %s", path, sync->place) : 0;
}

void sync_add_companions(const char *path, const struct git_file *file, struct strv *paths)
{
    if (text_after(path, "refs/"))
        strv_format(paths, "logs/%s", path);
    /* The branch may have been made since its folder was listed. */
    const char *head = text_equal(path_name(path), "HEAD") ? buf_text(&file->bytes) : "";
    if (text_after(head, "ref: refs/heads/") && git_ref_value_valid(head))
        strv_add_owned(paths, xstrndup(head + strlen("ref: "), strcspn(head, "\n") - strlen("ref: ")));
    if (!text_ends_with(path, GIT_TABLE_LIST) ||
        !git_rule_accepts(git_rule_find(GIT_TABLE_LIST), &file->bytes))
        return;
    AUTO_STRV struct strv tables = {0};
    strv_split(&tables, buf_text(&file->bytes), '\n');
    STRV_FOREACH (table, &tables)
        strv_format(paths, "%.*s%s", (int)(path_name(path) - path), path, table);
}

static int look_at(struct git_sync *sync, const char *path, struct strv *more)
{
    AUTO_GIT_FILE struct git_file base = {0}, private = {0};
    size_t room = sync->room;
    int r;
    if (table_get(&sync->seen, path) || sync_looks_unchanged(sync, sync->private, path))
        return 0;
    if ((r = sync_read(sync, sync->private, path, &private)) < 0 ||
        (r = sync_read(sync, sync->base, path, &base)) < 0)
        return r;
    if (git_file_equal(&base, &private)) {
        sync->room = room;
        /* A ref that was moved and moved back has a longer log. */
        if (text_after(path, "refs/"))
            sync_add_companions(path, &private, more);
        return 0;
    }
    sync_add_companions(path, &private, more);
    struct git_seen *seen = xalloc(sizeof *seen + strlen(path) + 1);
    memcpy(seen->path, path, strlen(path));
    seen->base = base;
    seen->private = private;
    base = private = (struct git_file){0};
    table_put(&sync->seen, seen->path, seen);
    return 0;
}

int sync_take_snapshot(struct git_sync *sync)
{
    struct strv *paths = &sync->private_scan.paths;
    bool packed_may_differ = false;
    STRV_FOREACH (path, paths) {
        int r = text_equal(path, GIT_PACKED) ? 0 : look_at(sync, path, paths);
        if (r < 0)
            return r;
        const struct git_seen *seen = table_get(&sync->seen, path);
        packed_may_differ |=
            text_equal(path, GIT_PACKED) || (seen && text_after(path, "refs/") && !seen->private.present);
    }
    /* Last, since git packs a ref before it removes the loose one. */
    return packed_may_differ ? look_at(sync, GIT_PACKED, paths) : 0;
}

int sync_read_private(struct git_sync *sync, const char *path, struct git_file *file)
{
    const struct git_seen *seen = table_get(&sync->seen, path);
    if (seen)
        git_file_copy(file, &seen->private);
    return seen ? 0 : sync_read(sync, sync->base, path, file);
}

void sync_drop(struct git_sync *sync, struct git_seen *seen, const char *what)
{
    if (sync->moment == GIT_DURING) {
        sync->waiting = true;
    } else {
        strv_add(&sync->dropped, what);
        sync->spoilt = true;
    }
    if (seen) {
        seen->fate = sync->moment == GIT_DURING ? FATE_WAITS : FATE_STAYS;
        seen->worth_keeping = sync->moment != GIT_DURING;
    }
}

struct git_change *sync_add(struct git_sync *sync, const char *path, enum git_kind kind)
{
    sync->changes = xresize(sync->changes, sync->count + 1, sizeof *sync->changes);
    sync->changes[sync->count] = (struct git_change){.path = xstrdup(path), .kind = kind};
    return &sync->changes[sync->count++];
}

struct git_change *sync_find(const struct git_sync *sync, const char *path)
{
    SYNC_FOREACH(change, sync)
    if (text_equal(change->path, path))
        return change;
    return NULL;
}

void sync_refuse(struct git_change *change, const char *format, ...)
{
    char why[REFUSAL_LIMIT];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(why, sizeof why, format, arguments);
    va_end(arguments);
    change->skipped = true;
    if (!change->refusal)
        change->refusal = xstrdup(why);
}
