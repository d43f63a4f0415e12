#include "workspace/quarantine.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/openat2.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/path.h"

#include "base/text.h"
#include "workspace/stored.h"

#define NOTE_LIMIT 4096
#define LISTED_LIMIT 10

/* The budget. Each call that sets something aside gets one folder. */
#define FOLDERS_MAX 200
#define BYTES_MAX (256 * MIB)
/* Within that, for copies of a git directory whose objects reached the real one. They are mostly the same
 * index and refs again, and must not push out files that exist nowhere else. */
#define GIT_COPY_BYTES_MAX (8 * MIB)
#define MARKS_MAX 4096

void quarantine_close(struct quarantine *quarantine)
{
    strv_free(&quarantine->new_trees);
    strv_free(&quarantine->held);
    free(TAKE(quarantine->folder));
}

void quarantine_note(struct quarantine *quarantine, const char *format, ...)
{
    char note[NOTE_LIMIT];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(note, sizeof note, format, arguments);
    va_end(arguments);
    strv_add_owned(quarantine->notes, text_visible(note));
}

char *quarantine_list(const struct strv *items)
{
    struct buf list = {0};
    for (size_t i = 0; i < items->count && i < LISTED_LIMIT; i++)
        buf_format(&list, "%s%.200s", i ? ", " : "", items->items[i]);
    if (items->count > LISTED_LIMIT)
        buf_format(&list, " and %zu more", items->count - LISTED_LIMIT);
    return buf_take(&list);
}

void quarantine_fail(struct quarantine *quarantine, int negative, const char *path)
{
    AUTO_FREE char *shown = text_visible(path);
    if (!quarantine->unsafe) {
        error_from(&quarantine->error, negative, "clear up after the call", "cannot make %s safe", shown);
        error_remedy(&quarantine->error, "Check it before you use git, an editor or an agent in that folder");
    }
    quarantine->unsafe = true;
}

static bool is_git_copy(const char *top, const char *name)
{
    AUTO_FREE char *path = path_join(top, name);
    AUTO_DIR DIR *folder = folder_open(AT_FDCWD, path);
    for (struct dirent *entry; folder && (entry = folder_next(folder));) {
        AUTO_FREE char *objects = path_join(entry->d_name, "unlanded-objects");
        if (!text_after(entry->d_name, "unlanded-git") || faccessat(dirfd(folder), objects, F_OK, 0) == 0)
            return false;
    }
    return true;
}

void quarantine_list_excess(const char *state, struct strv *names)
{
    AUTO_FREE char *top = path_join(state, STORED_QUARANTINE);
    AUTO_USAGES struct usages folders = {0};
    usages_list(AT_FDCWD, top, true, &folders);
    uint64_t bytes = 0, git_bytes = 0;
    for (size_t i = 0, kept = 0; i < folders.count; i++) {
        const struct usage *folder = &folders.items[i];
        uint64_t git = is_git_copy(top, folder->name) ? folder->bytes : 0;
        if (i && (kept == FOLDERS_MAX || bytes + folder->bytes > BYTES_MAX ||
                  (git && git_bytes + git > GIT_COPY_BYTES_MAX))) {
            strv_add(names, folder->name);
            continue;
        }
        kept++;
        bytes += folder->bytes;
        git_bytes += git;
    }
}

char *quarantine_describe(const char *top, const char *name)
{
    AUTO_FREE char *path = path_join(top, name);
    AUTO_USAGES struct usages held = {0};
    usages_list(AT_FDCWD, path, false, &held);
    return xformat("%s/%s%s", name, held.count ? held.items[0].name : "",
                   held.count > 1 ? " and what was beside it" : "");
}

static void make_room(struct quarantine *quarantine, const char *top)
{
    AUTO_STRV struct strv excess = {0}, dropped = {0};
    quarantine_list_excess(quarantine->workspace->state, &excess);
    STRV_FOREACH (name, &excess) {
        AUTO_FREE char *path = path_join(top, name), *held = quarantine_describe(top, name);
        if (tree_remove(AT_FDCWD, path) == 0)
            strv_add(&dropped, held);
    }
    AUTO_FREE char *list = quarantine_list(&dropped);
    if (dropped.count)
        quarantine_note(quarantine,
                        "To keep %s within its budget, these older items were removed from it: %s.", top,
                        list);
}

static bool make_folder(struct quarantine *quarantine)
{
    char date[32];
    struct tm now;
    strftime(date, sizeof date, "%Y%m%dT%H%M%SZ", gmtime_r(&(time_t){time(NULL)}, &now));
    AUTO_FREE char *parent = path_join(quarantine->workspace->state, STORED_QUARANTINE);
    make_room(quarantine, parent);
    AUTO_FREE char *folder = xformat("%s/%s-XXXXXX", parent, date);
    if (folder_make(AT_FDCWD, parent, 0700) == 0 && mkdtemp(folder))
        quarantine->folder = TAKE(folder);
    return quarantine->folder;
}

char *quarantine_place(struct quarantine *quarantine, const char *path)
{
    if (!quarantine->folder && !make_folder(quarantine))
        return NULL;
    /* Flat, since an earlier item may be a link, and must not become a folder on the way to a later one. */
    struct identity taken;
    /* Under its own name, a ".git" would come to life for anyone who goes there to look at it. */
    const char *name = text_equal(path_name(path), ".git") ? "dot-git" : path_name(path);
    char *place = path_join(quarantine->folder, name);
    for (int number = 2; identity_read(AT_FDCWD, place, &taken) == 0 && taken.type; number++) {
        free(place);
        place = xformat("%s/%.200s.%d", quarantine->folder, name, number);
    }
    return place;
}

static int copy_tree(int parent, const char *name, const char *place)
{
    AUTO_FREE char *folder = path_parent(place);
    AUTO_CLOSE int to = fd_open(AT_FDCWD, folder, O_PATH | O_DIRECTORY, 0, 0);
    return to < 0 ? to
                  : nofollow_copy_tree(parent, name, to, path_name(place),
                                       &(struct owner){geteuid(), getegid(), S_IRWXU});
}

static int move(int parent, const char *name, const char *place)
{
    if (renameat(parent, name, AT_FDCWD, place) == 0)
        return 0;
    int r = errno == EXDEV ? copy_tree(parent, name, place) : -errno;
    return r < 0 ? r : tree_remove(parent, name);
}

char *quarantine_move(struct quarantine *quarantine, int parent, const char *path, const char *place)
{
    const char *name = path_name(path);
    AUTO_CLOSE int handle = nofollow_open_entry(parent, name);
    nofollow_reclaim(parent);
    nofollow_reclaim(handle);
    int r = place ? move(parent, name, place) : -ENOSPC;
    if (r == 0)
        return xstrdup(place);
    /* With no room in the state folder, another name at least keeps the host's tools from it. */
    AUTO_FREE char *renamed = xformat("%s.stile-refused-%lld", path, (long long)time(NULL));
    if (renameat(parent, name, parent, path_name(renamed)) == 0)
        return TAKE(renamed);
    if (errno != ENOENT)
        quarantine_fail(quarantine, r, path);
    return NULL;
}

bool quarantine_evict(struct quarantine *quarantine, int parent, const char *path,
                      const struct identity *identity, const char *why)
{
    quarantine_mark(quarantine->workspace, identity, MARK_MOVED);
    AUTO_FREE char *wanted = quarantine_place(quarantine, path),
                   *place = quarantine_move(quarantine, parent, path, wanted);
    if (place)
        quarantine_note(quarantine, "%s appeared during the call, and %s. It was moved to %s.", path, why,
                        place);
    return place || !quarantine->unsafe;
}

static int find_stepwise(const char *path, char **found, struct identity *identity)
{
    AUTO_CLOSE int folder = fd_open(AT_FDCWD, "/", O_PATH | O_DIRECTORY, 0, 0);
    for (const char *part = path + 1; folder >= 0;) {
        const char *end = strchrnul(part, '/');
        AUTO_FREE char *name = xstrndup(part, (size_t)(end - part));
        int r = identity_read(folder, name, identity);
        if (r == -EACCES) {
            nofollow_reclaim(folder);
            r = identity_read(folder, name, identity);
        }
        /* What is still closed belongs to another user, and was closed to the command as well. */
        if (r < 0)
            return r == -EACCES || r == -ENAMETOOLONG ? -ENOENT : r;
        if (identity->type == S_IFLNK || (identity->type && !*end)) {
            *found = xstrndup(path, (size_t)(end - path));
            return fd_take(&folder);
        }
        if (identity->type != S_IFDIR)
            return -ENOENT;
        AUTO_CLOSE int outer = folder;
        folder = fd_open(outer, name, O_PATH | O_DIRECTORY | O_NOFOLLOW, 0, 0);
        part = end + 1;
    }
    return folder;
}

int quarantine_find(const char *path, char **found, struct identity *identity)
{
    AUTO_CLOSE int fd = fd_open(AT_FDCWD, path, O_PATH, 0, RESOLVE_NO_SYMLINKS);
    return fd == -ENOENT || fd == -ENOTDIR || path[0] != '/' ? -ENOENT : find_stepwise(path, found, identity);
}

static char *mark_path(const struct workspace *workspace, const struct identity *identity,
                       enum quarantine_mark mark)
{
    AUTO_FREE char *name = identity_text(identity);
    if (mark == MARK_MOVED)
        return xformat("%s/" STORED_MARKS "/%s.moved", workspace->state, name);
    /* A file is kept for what it says, so the mark must not outlast a change to it. */
    return xformat("%s/" STORED_MARKS "/%s.%lld.kept", workspace->state, name,
                   identity->type == S_IFREG ? (long long)identity->changed : 0);
}

static void drop_old_marks(const char *path)
{
    AUTO_DIR DIR *folder = folder_open(AT_FDCWD, path);
    size_t count = 0;
    while (folder && folder_next(folder))
        count++;
    if (count < MARKS_MAX)
        return;
    AUTO_USAGES struct usages marks = {0};
    usages_list(AT_FDCWD, path, false, &marks);
    for (size_t i = MARKS_MAX / 2; i < marks.count; i++)
        unlinkat(dirfd(folder), marks.items[i].name, 0);
}

/* Without its mark the other call only acts more strictly, so a failure here needs no report. */
void quarantine_mark(const struct workspace *workspace, const struct identity *identity,
                     enum quarantine_mark mark)
{
    AUTO_FREE char *path = mark_path(workspace, identity, mark), *folder = path_parent(path);
    drop_old_marks(folder);
    if (folder_make(AT_FDCWD, folder, 0700) == 0)
        mknod(path, S_IFREG | 0600, 0);
}

bool quarantine_is_marked(const struct workspace *workspace, const struct identity *identity,
                          enum quarantine_mark mark)
{
    AUTO_FREE char *path = mark_path(workspace, identity, mark);
    return access(path, F_OK) == 0;
}

void quarantine_note_paths(struct strv *notes, const char *what, const struct strv *paths, const char *advice)
{
    AUTO_FREE char *list = quarantine_list(paths), *shown = text_visible(list);
    if (paths->count)
        strv_format(notes, "%s: %s.%s%s", what, shown, advice ? " " : "", advice ?: "");
}
