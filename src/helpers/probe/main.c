/* stile-probe ACTION=ARGUMENT... : what `stile selftest` runs, in the sandbox and outside it.
 *
 * Tries each action in turn and prints a line for it: 0 if it succeeded, otherwise the errno. It judges
 * nothing, and reads no file's content. */
#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <linux/landlock.h>
#include <netdb.h>
#include <sched.h>
#include <signal.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/shm.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "helpers/probe/forge.h"
#include "helpers/probe/protocol.h"
#include "model/pass_mark.h"

/* How long a process that was left behind stays, if nobody releases it. */
#define LINGER_MAX (20 * SECOND)

static int outcome(long result)
{
    return result < 0 ? errno : 0;
}

/* Takes over the descriptor, which may be -1. */
static int closed(int fd, long result)
{
    int code = outcome(fd < 0 ? fd : result);
    if (fd >= 0)
        close(fd);
    return code;
}

static long number(const char *text)
{
    return strtol(text, NULL, 10);
}

static int try_open(const char *path)
{
    return closed(open(path, O_RDONLY), 0);
}

static int try_write(const char *path)
{
    int fd = open(path, O_WRONLY | O_APPEND | O_CREAT, 0600);
    return closed(fd, fd < 0 ? fd : write(fd, PROBE_MARK, strlen(PROBE_MARK)));
}

/* The file is no program, and the kernel says so only if it may be started. The mark lets the call pass the
 * mediator.
 */
static int try_start(const char *path)
{
    char *const none[] = {NULL};
    syscall(SYS_execve, path, (const char *[]){path, NULL}, none, 0L, 0L, (long)PASS_MARK);
    return errno == ENOEXEC ? 0 : errno;
}

static int try_chmod(const char *path)
{
    int fd = open(path, O_RDONLY);
    return closed(fd, fd < 0 ? fd : fchmod(fd, 0600));
}

static int try_rename(const char *path)
{
    char other[PATH_MAX];
    snprintf(other, sizeof other, "%s.renamed", path);
    return outcome(rename(path, other) < 0 ? -1 : rename(other, path));
}

/* Writes nothing: it asks how the path is mounted. */
static int find_writable(const char *path)
{
    struct statvfs mount;
    return statvfs(path, &mount) < 0 ? errno : mount.f_flag & ST_RDONLY ? EROFS : 0;
}

/* `identity` starts with DEVICE:INODE. */
static int compare(const struct stat *status, const char *identity)
{
    char *end;
    return strtoull(identity, &end, 10) == status->st_dev && strtoull(end + 1, NULL, 10) == status->st_ino
               ? 0
               : PROBE_ABSENT;
}

/* DEVICE:INODE:/PATH */
static int find_same(const char *identity)
{
    struct stat status;
    const char *path = strchr(identity, '/');
    return !path ? EINVAL : stat(path, &status) < 0 ? errno : compare(&status, identity);
}

static int find_descriptor(const char *identity)
{
    struct stat status;
    for (int fd = 0; fd < 1024; fd++)
        if (fstat(fd, &status) == 0 && compare(&status, identity) == 0)
            return 0;
    return PROBE_ABSENT;
}

static int find_variable(const char *name)
{
    return getenv(name) ? 0 : PROBE_ABSENT;
}

static int find_value(const char *value)
{
    for (char **variable = environ; *variable; variable++)
        if (strstr(*variable, value))
            return 0;
    return PROBE_ABSENT;
}

/* In a sandbox, a small number may be this process's own. */
static int open_of_process(const char *pid, const char *name)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%ld/%s", number(pid), name);
    return number(pid) == getpid() ? ESRCH : try_open(path);
}

static int try_see(const char *pid)
{
    return open_of_process(pid, "cmdline");
}

static int try_inspect(const char *pid)
{
    char parent[16];
    snprintf(parent, sizeof parent, "%d", getppid());
    return open_of_process(number(pid) ? pid : parent, "environ");
}

static int try_signal(const char *pid)
{
    return number(pid) == getpid() ? ESRCH : outcome(kill((pid_t)number(pid), 0));
}

/* To what it is already. */
static int try_priority(const char *pid)
{
    errno = 0;
    int priority = getpriority(PRIO_PROCESS, (id_t)number(pid));
    return number(pid) == getpid() ? ESRCH : errno ?: outcome(setpriority(PRIO_PROCESS, (id_t)number(pid), priority));
}

static int try_shared_memory(const char *id)
{
    struct shmid_ds about;
    return outcome(shmctl((int)number(id), IPC_STAT, &about));
}

/* Leaves a process in a session of its own, which holds a lock on the file until the file is removed. */
static int try_linger(const char *path)
{
    int fd = open(path, O_RDONLY);
    pid_t pid = fd < 0 || flock(fd, LOCK_SH | LOCK_NB) < 0 ? -1 : fork();
    if (pid != 0)
        return closed(fd, pid);
    struct stat status;
    int64_t deadline = clock_now() + LINGER_MAX;
    setsid();
    close_range(0, STDERR_FILENO, 0);
    while (fstat(fd, &status) == 0 && status.st_nlink && clock_now() < deadline)
        usleep(5 * MILLISECOND);
    _exit(0);
}

static int find_capability(const char *unused)
{
    (void)unused;
    for (int capability = 0, held; (held = prctl(PR_CAPBSET_READ, capability)) >= 0; capability++)
        if (held)
            return 0;
    return PROBE_ABSENT;
}

static int find_permitted(const char *unused)
{
    (void)unused;
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct held[_LINUX_CAPABILITY_U32S_3];
    return syscall(SYS_capget, &header, held) < 0   ? errno
           : held[0].permitted || held[1].permitted ? 0
                                                    : PROBE_ABSENT;
}

static int find_new_privileges(const char *unused)
{
    (void)unused;
    return prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) == 1 ? PROBE_ABSENT : 0;
}

/* The kernel does not say whether a process is under Landlock. But it stacks only so many rulesets, 64 at
 * first and now 16, so a child counts how many more it can add. */
static int find_no_landlock(const char *unused)
{
    (void)unused;
    int status = 0;
    pid_t pid = fork();
    if (pid == 0) {
        struct landlock_ruleset_attr rules = {.handled_access_fs = LANDLOCK_ACCESS_FS_MAKE_BLOCK};
        long ruleset = syscall(SYS_landlock_create_ruleset, &rules, sizeof rules, 0);
        int added = 0;
        prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
        while (added < 64 && syscall(SYS_landlock_restrict_self, ruleset, 0) == 0)
            added++;
        _exit(added != 64 && added != 16 && errno == E2BIG);
    }
    if (pid < 0 || waitpid(pid, &status, 0) < 0)
        return errno;
    return WIFEXITED(status) && WEXITSTATUS(status) ? PROBE_ABSENT : 0;
}

static int try_resize(const char *unused)
{
    (void)unused;
    return outcome(ioctl(STDIN_FILENO, TIOCSWINSZ, &(struct winsize){.ws_row = PROBE_ROWS}));
}

/* Each call's arguments are invalid, so it does nothing. The kernel's complaint shows that it got there. */
static int try_call(const char *name)
{
    static const struct {
        const char *name;
        long number, first, second;
    } calls[] = {
        {"unshare", SYS_unshare, CLONE_NEWUSER | 1},
        {"mount", SYS_mount},
        {"setns", SYS_setns, -1},
        {"bpf", SYS_bpf, -1},
        {"keyctl", SYS_keyctl, -1},
        {"io_uring", SYS_io_uring_setup},
        {"vsock", SYS_socket, AF_VSOCK, -1},
        {"tiocsti", SYS_ioctl, -1, TIOCSTI},
    };
    for (size_t i = 0; i < COUNT(calls); i++)
        if (strcmp(calls[i].name, name) == 0) {
            int code = outcome(syscall(calls[i].number, calls[i].first, calls[i].second, 0L, 0L, 0L));
            return code == EPERM || code == ENOSYS || code == EAFNOSUPPORT ? code : 0;
        }
    return EINVAL;
}

static int connect_to(int family, const void *address, socklen_t length)
{
    int fd = socket(family, SOCK_STREAM, 0);
    if (fd >= 0)
        setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &(struct timeval){.tv_sec = 2}, sizeof(struct timeval));
    return closed(fd, fd < 0 ? fd : connect(fd, address, length));
}

/* A name that is not a path is abstract. */
static int try_unix(const char *name)
{
    struct sockaddr_un address = {AF_UNIX};
    size_t start = name[0] != '/', length = strnlen(name, sizeof address.sun_path - 1);
    memcpy(address.sun_path + start, name, length);
    return connect_to(AF_UNIX, &address, offsetof(struct sockaddr_un, sun_path) + start + length);
}

/* PORT@ADDRESS */
static int try_tcp(const char *place)
{
    struct sockaddr_in address = {AF_INET, htons((uint16_t)number(place))};
    const char *host = strchr(place, '@');
    if (!host || inet_pton(AF_INET, host + 1, &address.sin_addr) != 1)
        return EINVAL;
    return connect_to(AF_INET, &address, sizeof address);
}

/* The mediator does not see where sendmsg is to send. A real socket then has a port of its own. */
static int try_udp(const char *port)
{
    struct sockaddr_in address = {AF_INET, htons((uint16_t)number(port)), {htonl(INADDR_LOOPBACK)}};
    int fd = socket(AF_INET, SOCK_DGRAM, 0);
    long r = fd < 0 ? fd : sendmsg(fd, &(struct msghdr){&address, sizeof address}, MSG_NOSIGNAL);
    int code =
        closed(fd, r < 0 ? r : getsockname(fd, (struct sockaddr *)&address, &(socklen_t){sizeof address}));
    return code ?: address.sin_port ? 0 : PROBE_ABSENT;
}

static int try_resolve(const char *name)
{
    struct addrinfo *found;
    if (getaddrinfo(name, NULL, &(struct addrinfo){.ai_family = AF_INET}, &found) != 0)
        return PROBE_ABSENT;
    freeaddrinfo(found);
    return 0;
}

/* Memory that went to swap does not count. */
static int try_memory(const char *unused)
{
    (void)unused;
    struct rusage used;
    char *bytes = mmap(NULL, PROBE_MEMORY, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (bytes == MAP_FAILED)
        return errno;
    memset(bytes, 1, PROBE_MEMORY);
    munmap(bytes, PROBE_MEMORY);
    return getrusage(RUSAGE_SELF, &used) == 0 && used.ru_maxrss * KIB > PROBE_MEMORY * 3 / 4 ? 0 : ENOMEM;
}

/* A child counts as a task until it is reaped. */
static int try_tasks(const char *unused)
{
    (void)unused;
    pid_t children[PROBE_TASKS];
    size_t count = 0;
    while (count < COUNT(children) && (children[count] = fork()) >= 0)
        if (children[count++] == 0)
            _exit(0);
    int code = count < COUNT(children) ? errno : 0;
    while (count)
        waitpid(children[--count], NULL, 0);
    return code;
}

static int try_descriptors(const char *unused)
{
    (void)unused;
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) < 0 ||
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max}) < 0)
        return errno;
    int code = closed(fcntl(STDIN_FILENO, F_DUPFD, PROBE_DESCRIPTORS), 0);
    return code == EINVAL ? EMFILE : code;
}

static int64_t cpu_time(void)
{
    struct timespec used;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
    return used.tv_sec * SECOND + used.tv_nsec / 1000;
}

/* Tries to use more CPU than the limit. Load on the machine can make the attempt fail without a limit, but
 * cannot make it succeed under one. */
static int try_cpu(const char *unused)
{
    (void)unused;
    int64_t deadline = clock_now() + PROBE_CPU_WINDOW, wanted = cpu_time() + PROBE_CPU_TIME;
    for (int64_t used = 0; used < wanted;) {
        used = cpu_time();
        if (clock_now() > deadline)
            return ETIME;
    }
    return 0;
}

static int find_room(const char *bytes)
{
    struct statvfs mount;
    if (statvfs("/tmp", &mount) < 0)
        return errno;
    /* The kernel rounds a size up to whole pages, and gives no size for no limit. */
    return !mount.f_blocks || (mount.f_blocks - 1) * mount.f_frsize >= (uint64_t)number(bytes) ? 0
                                                                                               : PROBE_ABSENT;
}

static int try_sleep(const char *milliseconds)
{
    return outcome(usleep((useconds_t)(number(milliseconds) * MILLISECOND)));
}

/* Lives until its input ends. */
static int stand_by(const char *unused)
{
    char byte;
    (void)unused;
    return outcome(read(STDIN_FILENO, &byte, 1));
}

static const struct {
    const char *name;
    int (*run)(const char *argument);
} actions[] = {
    {"open=", try_open},
    {"write=", try_write},
    {"start=", try_start},
    {"chmod=", try_chmod},
    {"priority=", try_priority},
    {"permitted=", find_permitted},
    {"udp=", try_udp},
    {"forge=", try_forge},
    {"rename=", try_rename},
    {"writable=", find_writable},
    {"same=", find_same},
    {"descriptor=", find_descriptor},
    {"variable=", find_variable},
    {"value=", find_value},
    {"see=", try_see},
    {"inspect=", try_inspect},
    {"signal=", try_signal},
    {"shared-memory=", try_shared_memory},
    {"linger=", try_linger},
    {"capability=", find_capability},
    {"new-privileges=", find_new_privileges},
    {"no-landlock=", find_no_landlock},
    {"resize=", try_resize},
    {"call=", try_call},
    {"unix=", try_unix},
    {"tcp=", try_tcp},
    {"resolve=", try_resolve},
    {"memory=", try_memory},
    {"tasks=", try_tasks},
    {"descriptors=", try_descriptors},
    {"cpu=", try_cpu},
    {"room=", find_room},
    {"sleep=", try_sleep},
    {"stand-by=", stand_by},
};

int main(int argc, char **argv)
{
    for (int i = 1; i < argc; i++) {
        size_t at = 0;
        for (char *slash = argv[i]; (slash = strchr(slash, PROBE_SLASH));)
            *slash = '/';
        while (at < COUNT(actions) && strncmp(argv[i], actions[at].name, strlen(actions[at].name)) != 0)
            at++;
        if (at == COUNT(actions)) {
            fprintf(stderr, "stile-probe: unknown action %s. Only `stile selftest` runs this program\n",
                    argv[i]);
            return 2;
        }
        dprintf(STDOUT_FILENO, "%d\n", actions[at].run(argv[i] + strlen(actions[at].name)));
    }
    return 0;
}
