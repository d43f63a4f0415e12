/* Closing an inotify descriptor waits for a kernel grace period, several times as long as a whole call may
 * take, and a user gets only 128 of them. dnotify has neither cost. It reports by signal, which is directed
 * at one thread and read from a signalfd. SIGURG is ignored by default and does not queue, so a late or
 * frequent one does no harm. inotify serves where dnotify is switched off. */
#include "protect/watch.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <sys/inotify.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/text.h"

#define STEP "watch protected files"

static sigset_t block_signal(void)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGURG);
    pthread_sigmask(SIG_BLOCK, &set, NULL);
    return set;
}

static int direct(int folder, pid_t thread)
{
    return fcntl(folder, F_SETOWN_EX, &(struct f_owner_ex){F_OWNER_TID, thread});
}

static bool start_dnotify(struct folder_watch *watch, const struct strv *folders)
{
    sigset_t set = block_signal();
    watch->thread = gettid();
    watch->folders = xresize(NULL, folders->count, sizeof *watch->folders);
    watch->fd = signalfd(-1, &set, SFD_NONBLOCK | SFD_CLOEXEC);
    STRV_FOREACH (path, folders) {
        int fd = watch->folders[watch->count++] = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        if (fd < 0 && errno == ENOENT)
            continue;
        if (fd < 0 || fcntl(fd, F_SETSIG, SIGURG) < 0 || direct(fd, watch->thread) < 0 ||
            fcntl(fd, F_NOTIFY, DN_CREATE | DN_DELETE | DN_MULTISHOT) < 0)
            return false;
    }
    return watch->fd >= 0;
}

int folder_watch_start(struct folder_watch *watch, const struct strv *folders, struct error *error)
{
    if (!folders->count || start_dnotify(watch, folders))
        return 0;
    folder_watch_stop(watch);
    watch->fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    if (watch->fd < 0) {
        error_system(error, STEP, "neither dnotify nor inotify is available");
        return error_remedy(error, "Set fs.dir-notify-enable to 1, or raise fs.inotify.max_user_instances");
    }
    STRV_FOREACH (path, folders) {
        AUTO_FREE char *shown = text_visible(path);
        if (inotify_add_watch(watch->fd, path, IN_CREATE | IN_DELETE | IN_MOVE) < 0 && errno != ENOENT) {
            error_system(error, STEP, "cannot watch %s", shown);
            return error_remedy(error, "Make the folder readable, or raise fs.inotify.max_user_watches");
        }
    }
    return 0;
}

void folder_watch_claim(struct folder_watch *watch)
{
    if (!watch->count || watch->thread == gettid())
        return;
    block_signal();
    watch->thread = gettid();
    for (size_t i = 0; i < watch->count; i++)
        direct(watch->folders[i], watch->thread);
    /* The previous thread may have been told of a change that it never looked at. */
    pthread_kill(pthread_self(), SIGURG);
}

void folder_watch_drain(struct folder_watch *watch)
{
    char events[4096];
    if (watch->fd >= 0)
        (void)!read(watch->fd, events, sizeof events);
}

void folder_watch_stop(struct folder_watch *watch)
{
    for (size_t i = 0; i < watch->count; i++)
        fd_close(&watch->folders[i]);
    free(watch->folders);
    fd_close(&watch->fd);
    *watch = (struct folder_watch){.fd = -1};
}
