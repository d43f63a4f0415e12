/* A supervisor holds flock on each cgroup folder that it made. The kernel drops the lock when the supervisor
 * dies, so a sweeper that gets it has found a leftover, whatever pid namespace either of them is in.
 *
 * A folder is unlocked for a moment after mkdir. A sweeper may take it then, but holds the lock until the
 * folder is gone; so a maker that has the lock and still finds the folder knows that it is safe. A sandbox's
 * init shares the lock until it closes what it inherited, which can put a sweep off but never bring one
 * about. */
#include "cgroup/claim.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/process.h"
#include "base/text.h"

#define NAME_PREFIX "stile-"
#define NAME_DIGITS 16
#define PROCESS_LIST_SIZE_MAX (32 * MIB)
#define KILL_BATCH 64
/* A killed supervisor's tree may still be dying. One that is stuck must not slow every later run for long. */
#define SWEEP_PATIENCE (500 * MILLISECOND)

struct claim_name claim_name(void)
{
    uint64_t number;
    if (getrandom(&number, sizeof number, GRND_NONBLOCK) != sizeof number)
        number = (uint64_t)clock_now() << 22 | (uint64_t)gettid();
    struct claim_name name;
    snprintf(name.text, sizeof name.text, NAME_PREFIX "%0*" PRIx64, NAME_DIGITS, number);
    return name;
}

static bool is_claim(const char *name)
{
    const char *digits = text_after(name, NAME_PREFIX);
    return digits && strspn(digits, "0123456789abcdef") == NAME_DIGITS && !digits[NAME_DIGITS];
}

static int hold(int parent, const char *name)
{
    AUTO_CLOSE int fd = openat(parent, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return fd < 0 || flock(fd, LOCK_EX | LOCK_NB) < 0 ? -errno : fd_take(&fd);
}

int claim_make(int parent, const char *name)
{
    if (mkdirat(parent, name, 0755) < 0)
        return errno == EAGAIN ? -ENOSPC : -errno; /* EAGAIN is cgroup.max.descendants or cgroup.max.depth */
    AUTO_CLOSE int fd = hold(parent, name);
    int r = fd < 0 ? fd : faccessat(fd, "cgroup.procs", F_OK, 0) < 0 ? -errno : 0;
    if (r == 0)
        return fd_take(&fd);
    unlinkat(parent, name, AT_REMOVEDIR);
    return r == -ENOENT || r == -ENODEV ? -EAGAIN : r;
}

static void list_members(int cgroup, struct strv *members)
{
    AUTO_BUF struct buf text = {0};
    if (file_read(cgroup, "cgroup.procs", PROCESS_LIST_SIZE_MAX, &text) == 0)
        strv_split(members, buf_text(&text), '\n');
}

/* For kernels and hierarchies without cgroup.kill. A number that is still listed after its pidfd was opened
 * names that same process, or else the pidfd's process is dead. */
static void kill_some_members(int cgroup)
{
    AUTO_STRV struct strv before = {0};
    AUTO_STRV struct strv after = {0};
    int pidfds[KILL_BATCH];
    list_members(cgroup, &before);
    size_t count = before.count < KILL_BATCH ? before.count : KILL_BATCH;
    for (size_t i = 0; i < count; i++)
        pidfds[i] = (int)syscall(SYS_pidfd_open, strtol(before.items[i], NULL, 10), 0);
    list_members(cgroup, &after);
    for (size_t i = 0; i < count; i++) {
        if (pidfds[i] >= 0 && strv_has(&after, before.items[i]) && pidfd_signal(pidfds[i], SIGKILL) < 0)
            errno = 0; /* the removal that follows is the judge */
        fd_close(&pidfds[i]);
    }
}

static int remove_once(int parent, const char *name)
{
    if (unlinkat(parent, name, AT_REMOVEDIR) == 0 || errno == ENOENT || errno == ENODEV)
        return 0;
    if (errno != EBUSY)
        return -errno;
    AUTO_DIR DIR *folder = folder_open(parent, name);
    if (!folder)
        return errno == ENOENT ? 0 : -errno;
    if (file_poke(dirfd(folder), "cgroup.kill", "1") < 0)
        kill_some_members(dirfd(folder));
    for (struct dirent *entry; (entry = folder_next(folder));)
        if (entry->d_type == DT_DIR)
            remove_once(dirfd(folder), entry->d_name);
    return unlinkat(parent, name, AT_REMOVEDIR) == 0 ? 0 : -errno;
}

int claim_remove(int parent, const char *name, int64_t deadline)
{
    int r;
    /* v1 has no event for an emptied cgroup. */
    while ((r = remove_once(parent, name)) == -EBUSY && clock_now() < deadline)
        poll(NULL, 0, 2);
    return r;
}

void claim_sweep(int parent)
{
    int64_t deadline = clock_now() + SWEEP_PATIENCE;
    AUTO_DIR DIR *folder = folder_open(parent, ".");
    for (struct dirent *entry; folder && (entry = folder_next(folder));) {
        AUTO_CLOSE int held = is_claim(entry->d_name) ? hold(parent, entry->d_name) : -1;
        /* Another user's leftover refuses the removal, and is theirs to sweep. */
        if (held >= 0 && claim_remove(parent, entry->d_name, deadline) < 0)
            continue;
    }
}
