/* An event is only a reason to look at a path: what is found there decides.
 *
 * inotify names the path that was written, not the file's other names, and says nothing to a file's folder
 * when the file gets a new name. So when a new name is written and is gone before anyone could look at it, it
 * may have been a hard link to any file, and fanotify is asked which files were written. Where it cannot say,
 * only a scan can tell. */
#include "history/watcher.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/inotify.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/path.h"

#define EVENTS (IN_ATTRIB | IN_CLOSE_WRITE | IN_CREATE | IN_DELETE | IN_MODIFY | IN_MOVE | IN_ONLYDIR)
#define SUSPECT (DIRTY_CREATED | DIRTY_WRITTEN)
/* A job can make events as fast as they are read. After this many, a scan is quicker. */
#define EVENTS_MAX 200000

struct watched {
    char key[12];
    char path[];
};

struct collection {
    struct table *dirty;
    bool complete;
    bool names_gone;   /* a new name was removed or replaced */
    bool written_gone; /* the same, after a write to it */
    unsigned moving;   /* the flags of the name that was last renamed away */
};

void watcher_start(struct watcher *watcher)
{
    watcher->fd = inotify_init1(IN_CLOEXEC | IN_NONBLOCK);
    if (watcher->fd < 0)
        watcher->failure = "no inotify instance is available (sysctl fs.inotify.max_user_instances)";
    else
        written_start(&watcher->written);
}

void watcher_stop(struct watcher *watcher)
{
    fd_close(&watcher->fd);
    table_free_values(&watcher->folders);
    written_stop(&watcher->written);
}

void watcher_fail(struct watcher *watcher, const char *why)
{
    if (watcher->fd >= 0)
        watcher->failure = why;
    watcher_stop(watcher);
}

static struct watched *find_folder(const struct watcher *watcher, int descriptor)
{
    struct watched wanted;
    snprintf(wanted.key, sizeof wanted.key, "%d", descriptor);
    return table_get(&watcher->folders, wanted.key);
}

static void forget_folder(struct watcher *watcher, int descriptor)
{
    AUTO_FREE struct watched *folder = find_folder(watcher, descriptor);
    if (folder)
        table_remove(&watcher->folders, folder->key);
}

void watcher_add(struct watcher *watcher, int folder, const char *path, bool new_device)
{
    if (watcher->fd < 0)
        return;
    int descriptor = inotify_add_watch(watcher->fd, path_of_fd(folder).text, EVENTS);
    if (descriptor < 0) {
        watcher_fail(watcher, errno == ENOSPC
                                  ? "there are too few inotify watches (sysctl fs.inotify.max_user_watches)"
                                  : "inotify cannot watch one of its folders");
        return;
    }
    written_add(&watcher->written, folder, new_device);
    /* A folder that was renamed keeps its descriptor. */
    forget_folder(watcher, descriptor);
    size_t size = strlen(path) + 1;
    struct watched *watched = xalloc(sizeof *watched + size);
    snprintf(watched->key, sizeof watched->key, "%d", descriptor);
    memcpy(watched->path, path, size);
    table_put(&watcher->folders, watched->key, watched);
}

static struct dirty *find_dirty(struct table *table, const char *path)
{
    struct dirty *dirty = table_get(table, path);
    if (!dirty) {
        size_t size = strlen(path) + 1;
        dirty = xalloc(sizeof *dirty + size);
        memcpy(dirty->path, path, size);
        table_put(table, dirty->path, dirty);
    }
    return dirty;
}

static void follow_file(struct collection *collection, struct dirty *dirty, uint32_t mask)
{
    if ((mask & (IN_DELETE | IN_MOVED_TO)) && (dirty->flags & DIRTY_CREATED)) {
        collection->names_gone = true;
        collection->written_gone |= (dirty->flags & DIRTY_WRITTEN) != 0;
    }
    if (mask & IN_MOVED_FROM)
        collection->moving = dirty->flags & SUSPECT;
    if (mask & (IN_DELETE | IN_MOVE))
        dirty->flags &= ~SUSPECT;
    if (mask & IN_MOVED_TO)
        dirty->flags |= collection->moving;
    if (mask & IN_CREATE)
        dirty->flags |= DIRTY_CREATED;
    if (mask & (IN_MODIFY | IN_CLOSE_WRITE | IN_ATTRIB))
        dirty->flags |= DIRTY_WRITTEN;
}

static void take_event(struct watcher *watcher, struct collection *collection,
                       const struct inotify_event *event)
{
    const struct watched *folder = find_folder(watcher, event->wd);
    if (event->mask & (IN_Q_OVERFLOW | IN_UNMOUNT))
        collection->complete = false;
    if (!folder)
        return;
    AUTO_FREE char *path = event->len ? path_join(folder->path, event->name) : xstrdup(folder->path);
    struct dirty *dirty = find_dirty(collection->dirty, path);
    if (event->mask & IN_IGNORED) {
        dirty->flags |= DIRTY_TREE;
        forget_folder(watcher, event->wd);
    } else if (!(event->mask & IN_ISDIR)) {
        follow_file(collection, dirty, event->mask);
    } else if (event->mask & (IN_CREATE | IN_MOVED_TO)) {
        dirty->flags |= DIRTY_TREE;
    }
}

/* Returns whether all events were read. */
static bool read_events(struct watcher *watcher, struct collection *collection)
{
    char events[16384] __attribute__((aligned(__alignof__(struct inotify_event))));
    for (size_t count = 0; watcher->fd >= 0 && count < EVENTS_MAX;) {
        ssize_t got = read(watcher->fd, events, sizeof events);
        if (got <= 0)
            return got < 0 && errno == EAGAIN;
        for (const char *at = events; at < events + got; count++) {
            const struct inotify_event *event = (const struct inotify_event *)at;
            take_event(watcher, collection, event);
            at += sizeof *event + event->len;
        }
    }
    return false;
}

enum watcher_news watcher_collect(struct watcher *watcher, struct table *dirty)
{
    struct collection collection = {dirty, true};
    bool complete = read_events(watcher, &collection) && collection.complete;
    written_collect(&watcher->written);
    if (complete && collection.names_gone && written_is_complete(&watcher->written))
        return WATCHER_NAMES_GONE;
    return complete && !collection.written_gone ? WATCHER_COMPLETE : WATCHER_INCOMPLETE;
}
