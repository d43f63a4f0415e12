#include "history/wait.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/path.h"
#include "base/process.h"
#include "base/strv.h"
#include "base/text.h"

#define STEP "lock the checkpoint store"
#define LOOK_EVERY (SECOND / 2)
#define PAUSE_FIRST 200
#define PAUSE_LONGEST (20 * MILLISECOND)
#define LOCKS_MAX (16 * MIB)

struct holder {
    long pid; /* 0 if it cannot be seen from here */
    bool stopped;
};

bool wait_is_cancelled(int cancel_fd)
{
    return cancel_fd >= 0 && poll(&(struct pollfd){cancel_fd, POLLIN}, 1, 0) > 0;
}

/* A line of /proc/locks reads "1: FLOCK ADVISORY WRITE pid major:minor:inode 0 EOF". On Btrfs its device is
 * not the one that stat gives, so only the inode is compared. */
static struct holder find_holder(const char *store)
{
    AUTO_FREE char *path = path_join(store, "lock");
    AUTO_BUF struct buf locks = {0};
    struct stat status;
    if (stat(path, &status) < 0 || file_read(AT_FDCWD, "/proc/locks", LOCKS_MAX, &locks) < 0)
        return (struct holder){0};
    AUTO_FREE char *inode = xformat(":%llu", (unsigned long long)status.st_ino);
    char *rest = locks.data;
    for (const char *line; (line = strsep(&rest, "\n"));) {
        AUTO_STRV struct strv words = {0};
        strv_split(&words, line, ' ');
        if (words.count > 5 && text_equal(words.items[1], "FLOCK") && text_ends_with(words.items[5], inode)) {
            long pid = strtol(words.items[4], NULL, 10);
            return (struct holder){pid, pid > 0 && process_is_stopped((pid_t)pid)};
        }
    }
    return (struct holder){0};
}

static int give_up(const struct wait *wait, bool held_elsewhere, struct error *error)
{
    long long seconds = (clock_now() - wait->begun) / SECOND;
    struct holder holder = held_elsewhere ? find_holder(wait->path) : (struct holder){0};
    AUTO_FREE char *who =
        holder.pid > 0 ? xformat("process %ld%s", holder.pid, holder.stopped ? ", which is stopped" : "")
                       : xstrdup(held_elsewhere ? "another process" : "another call of this session");
    (void)error_set(error, ETIMEDOUT, STEP, "after %lld s, %s is still held by %s", seconds, wait->path, who);
    return holder.stopped ? error_remedy(error, "Resume it with `kill -CONT %ld`, or end it", holder.pid)
                          : error_remedy(error, "Try again once it has finished");
}

static int64_t longest(const struct wait_limits *limits)
{
    if (limits->timeout <= 0 || limits->timeout > WAIT_LONGEST)
        return WAIT_LONGEST;
    return limits->timeout < WAIT_SHORTEST ? WAIT_SHORTEST : limits->timeout;
}

int wait_check(struct wait *wait, bool held_elsewhere, struct error *error)
{
    int64_t now = clock_now();
    if (!wait->begun)
        wait->begun = wait->looked = now;
    if (!wait->cancelled && wait_is_cancelled(wait->limits.cancel_fd))
        wait->cancelled = now;
    if (wait->cancelled && !wait->limits.ending)
        return error_set(error, ECANCELED, STEP, "the call was cancelled while it waited");
    if (!held_elsewhere)
        return now - wait->begun < WAIT_LONGEST ? 0 : give_up(wait, false, error);
    if (now - wait->looked >= LOOK_EVERY) {
        wait->stopped = !find_holder(wait->path).stopped ? 0 : wait->stopped ? wait->stopped : wait->looked;
        wait->looked = now;
    }
    bool over = now - wait->begun >= longest(&wait->limits) ||
                (wait->stopped && now - wait->stopped >= WAIT_SHORTEST) ||
                (wait->cancelled && now - wait->cancelled >= WAIT_SHORTEST);
    return over ? give_up(wait, true, error) : 0;
}

/* Only a signal could end a blocking flock, so this tries again and again. */
int wait_for_flock(struct wait *wait, int fd, struct error *error)
{
    for (int64_t pause = PAUSE_FIRST; flock(fd, LOCK_EX | LOCK_NB) < 0;) {
        if (errno != EWOULDBLOCK && errno != EINTR)
            return error_system(error, STEP, "%s", wait->path);
        int r = wait_check(wait, true, error);
        if (r < 0)
            return r;
        nanosleep(&(struct timespec){.tv_nsec = pause * 1000}, NULL);
        pause += pause < PAUSE_LONGEST ? pause / 2 : 0;
    }
    return 0;
}
