/* deny_call NAME ERRNO [FIRST_ARGUMENT] -- PROGRAM ARG...
 * Runs a program under a filter that fails one system call, as an old kernel or an outer sandbox would. */
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

/* clang-format off */
#define CALL(name) {#name, SYS_##name}
static const struct {
    const char *name;
    unsigned number;
} calls[] = {
    CALL(capset), CALL(chdir), CALL(clone), CALL(clone3), CALL(close_range), CALL(dup3), CALL(fsconfig), CALL(fsmount),
    CALL(fsopen),
    CALL(ioctl), CALL(landlock_add_rule), CALL(landlock_create_ruleset), CALL(landlock_restrict_self), CALL(mknodat),
    CALL(mount), CALL(mount_setattr), CALL(move_mount), CALL(open_tree), CALL(pivot_root), CALL(prctl), CALL(prlimit64),
    CALL(seccomp), CALL(setns), CALL(io_uring_setup), CALL(setsid), CALL(socket), CALL(socketpair), CALL(symlinkat), CALL(umount2),
    CALL(unshare), CALL(waitid),
};
/* clang-format on */

int main(int argc, char **argv)
{
    size_t index = 0, count = sizeof calls / sizeof calls[0];
    while (argc > 4 && index < count && strcmp(calls[index].name, argv[1]) != 0)
        index++;
    if (argc <= 4 || index == count)
        return 2;
    int any = strcmp(argv[3], "--") == 0;
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, calls[index].number, 0, 3),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, (unsigned)strtoul(argv[3], NULL, 0), 0, any ? 0 : 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | (unsigned)strtoul(argv[2], NULL, 0)),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog program = {sizeof filter / sizeof filter[0], filter};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
        syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &program) == 0)
        execv(argv[5 - any], argv + 5 - any);
    perror("deny_call");
    return 2;
}
