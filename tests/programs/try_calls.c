/* Makes system calls that do no harm where they succeed, and prints "NAME ok" or "NAME ERRNO" for each. Where
 * an argument is invalid on purpose, the kernel's own answer tells an unfiltered call from a filtered one. */
#include <errno.h>
#include <linux/sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static void show(const char *name, long result)
{
    printf("%s %s\n", name, result < 0 ? strerrorname_np(errno) : "ok");
}

static long clone_user_namespace(void)
{
    long pid = syscall(SYS_clone, CLONE_NEWUSER | SIGCHLD, 0, 0, 0, 0);
    if (pid == 0)
        _exit(0);
    return pid < 0 ? pid : waitpid((pid_t)pid, NULL, 0);
}

#ifdef __x86_64__
static long call_32(long number, long first, long second, long third)
{
    __asm__ volatile("int $0x80"
                     : "+a"(number)
                     : "b"(first), "c"(second), "d"(third)
                     : "memory", "r8", "r9", "r10", "r11");
    errno = -(int)number;
    return (int)number;
}

static void try_32_bit_calls(void)
{
    enum {
        GETPID = 20,
        IOCTL = 54,
        SOCKETCALL = 102,
        UNSHARE = 310,
        SOCKET = 359
    };
    show("32-getpid", call_32(GETPID, 0, 0, 0));
    show("32-tiocsti", call_32(IOCTL, -1, TIOCSTI, 0));
    show("32-socketcall", call_32(SOCKETCALL, 1, 0, 0));
    show("32-socketcall-pair", call_32(SOCKETCALL, 8, 0, 0));
    show("32-socketcall-bind", call_32(SOCKETCALL, 2, 0, 0));
    show("32-vsock", call_32(SOCKET, AF_VSOCK, -1, 0));
    show("32-inet", call_32(SOCKET, AF_INET, SOCK_STREAM, 0));
    show("32-unshare", call_32(UNSHARE, CLONE_NEWUSER | 1, 0, 0));
}
#endif

int main(void)
{
    show("clone-user", clone_user_namespace());
    show("clone3", syscall(SYS_clone3, NULL, 0));
    show("unshare-user", syscall(SYS_unshare, CLONE_NEWUSER | 1));
    show("unshare-files", syscall(SYS_unshare, CLONE_FILES));
    show("setns", syscall(SYS_setns, -1, 0));
    show("mount", syscall(SYS_mount, NULL, NULL, NULL, 0, NULL));
    show("open_tree", syscall(SYS_open_tree, -1, NULL, 0));
    show("bpf", syscall(SYS_bpf, -1, NULL, 0));
    show("keyctl", syscall(SYS_keyctl, -1, 0, 0, 0, 0));
    show("io_uring", syscall(SYS_io_uring_setup, 0, NULL));
    show("tiocsti", syscall(SYS_ioctl, -1, TIOCSTI, NULL));
    show("tiocsti-high", syscall(SYS_ioctl, -1, 1UL << 32 | TIOCSTI, NULL));
    show("tioclinux", syscall(SYS_ioctl, -1, TIOCLINUX, NULL));
    show("other-ioctl", syscall(SYS_ioctl, -1, TCGETS, NULL));
    show("vsock", syscall(SYS_socket, AF_VSOCK, -1, 0));
    show("vsock-high", syscall(SYS_socket, 1UL << 32 | AF_VSOCK, -1, 0));
    show("other-pair", syscall(SYS_socketpair, AF_TIPC, -1, 0, (int[2]){0}));
    show("unix-pair", socketpair(AF_UNIX, SOCK_STREAM, 0, (int[2]){0}));
    show("inet", socket(AF_INET, SOCK_STREAM, 0));
    show("unix", socket(AF_UNIX, SOCK_STREAM, 0));
    show("netlink", socket(AF_NETLINK, SOCK_RAW, 0));
#ifdef __x86_64__
    try_32_bit_calls();
#endif
    return 0;
}
