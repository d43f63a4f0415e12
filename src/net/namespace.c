/* A thread cannot join a user namespace, so this work is done by a child that shares the supervisor's memory
 * and descriptor table, while the calling thread is suspended. What the child opens is then already the
 * supervisor's. It takes no lock and allocates nothing, since other threads run on. */
#include "net/namespace.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/nsfs.h>
#include <sched.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/file.h"

#define CHILD_STACK_SIZE (64 * KIB)

struct namespace_task {
    const struct namespace *namespace; /* NULL: make a user namespace */
    bool create;                       /* make a network namespace rather than join it */
    char uid_map[32], gid_map[32];
    struct opening *openings;
    size_t count;
    const char *action, *object; /* the step that the child reached */
    int result;
};

static int become_root(struct namespace_task *job)
{
    job->action = "make", job->object = "a user namespace";
    if (unshare(CLONE_NEWUSER) < 0)
        return -errno;
    job->action = "map", job->object = "the user and group";
    int result = file_poke(AT_FDCWD, "/proc/self/setgroups", "deny");
    if (result == 0)
        result = file_poke(AT_FDCWD, "/proc/self/uid_map", job->uid_map);
    return result < 0 ? result : file_poke(AT_FDCWD, "/proc/self/gid_map", job->gid_map);
}

static int enter(struct namespace_task *job)
{
    job->action = "join", job->object = "the user namespace";
    if (job->namespace && setns(job->namespace->user, CLONE_NEWUSER) < 0)
        return -errno;
    int result = job->namespace ? 0 : become_root(job);
    if (result < 0)
        return result;
    job->action = "make", job->object = "a network namespace";
    if (job->create || !job->namespace)
        return unshare(CLONE_NEWNET) < 0 ? -errno : 0;
    job->action = "join", job->object = "the network namespace";
    return setns(job->namespace->net, CLONE_NEWNET) < 0 ? -errno : 0;
}

static int run_child(void *argument)
{
    struct namespace_task *job = argument;
    int result = enter(job);
    for (size_t i = 0; i < job->count && result == 0; i++) {
        struct opening *one = &job->openings[i];
        job->action = "open", job->object = one->path ? one->path : "a socket";
        one->fd = one->path ? open(one->path, one->flags | O_CLOEXEC | O_NONBLOCK)
                            : socket(one->family, one->type | SOCK_CLOEXEC | SOCK_NONBLOCK, one->protocol);
        result = one->fd < 0 ? -errno : 0;
    }
    job->result = result;
    return 0;
}

static int run_in_child(struct namespace_task *job, struct error *error)
{
    char stack[CHILD_STACK_SIZE] __attribute__((aligned(16)));
    sigset_t all, before;
    for (size_t i = 0; i < job->count; i++)
        job->openings[i].fd = -1;
    job->action = "start", job->object = "a process";
    job->result = -EINTR; /* stays if the child is killed */

    /* A handler must not run in the child, on the supervisor's memory. */
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pid_t child = clone(run_child, stack + sizeof stack, CLONE_VM | CLONE_VFORK | CLONE_FILES, job);
    if (child < 0)
        job->result = -errno;
    else
        waitpid(child, NULL, __WALL);
    pthread_sigmask(SIG_SETMASK, &before, NULL);

    if (job->result == 0)
        return 0;
    for (size_t i = 0; i < job->count; i++)
        fd_close(&job->openings[i].fd);
    return error_from(error, job->result, "attach network", "cannot %s %s", job->action, job->object);
}

int namespace_open(const struct namespace *namespace, struct opening *openings, size_t count,
                   struct error *error)
{
    struct namespace_task job = {.namespace = namespace, .openings = openings, .count = count};
    return run_in_child(&job, error);
}

int namespace_create(const struct namespace *sibling, struct namespace *made, struct error *error)
{
    struct opening self = {.path = "/proc/self/ns/net", .flags = O_RDONLY};
    struct namespace_task job = {.namespace = sibling, .create = true, .openings = &self, .count = 1};
    snprintf(job.uid_map, sizeof job.uid_map, "0 %u 1", geteuid());
    snprintf(job.gid_map, sizeof job.gid_map, "0 %u 1", getegid());
    int result = run_in_child(&job, error);
    if (result == 0)
        result = namespace_pin(self.fd, made, error);
    fd_close(&self.fd);
    return result;
}

int namespace_pin(int fd, struct namespace *pinned, struct error *error)
{
    static const char step[] = "pin network namespace";
    struct stat given, own;
    if (fstat(fd, &given) < 0 || stat("/proc/thread-self/ns/net", &own) < 0)
        return error_system(error, step, "cannot identify it");
    if (ioctl(fd, NS_GET_NSTYPE) != CLONE_NEWNET)
        return error_set(error, EINVAL, step, "the descriptor is not a network namespace");
    if (given.st_dev == own.st_dev && given.st_ino == own.st_ino)
        return error_set(error, EINVAL, step, "it is the host's own");
    AUTO_CLOSE int user = ioctl(fd, NS_GET_USERNS);
    int net = user < 0 ? -1 : fcntl(fd, F_DUPFD_CLOEXEC, 0);
    if (net < 0)
        return error_system(error, step, "cannot hold it and its owner");
    *pinned = (struct namespace){net, fd_take(&user)};
    return 0;
}

void namespace_close(struct namespace *namespace)
{
    fd_close(&namespace->net);
    fd_close(&namespace->user);
}
