/* like_container PROGRAM ARG...
 * Runs a program under the refusals of Docker 20.10's default profile, and as root with only Docker's
 * capabilities. */
#include <errno.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/sched.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define ANSWER(action) BPF_STMT(BPF_RET | BPF_K, action)
#define FAIL(name, code) \
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_##name, 0, 1), ANSWER(SECCOMP_RET_ERRNO | (code))
#define REFUSE(name) FAIL(name, EPERM)
#define HAS(name) (1ULL << CAP_##name)

/* clang-format off */
static struct sock_filter filter[] = {
    BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
    REFUSE(unshare), REFUSE(setns), REFUSE(mount), REFUSE(umount2), REFUSE(pivot_root), REFUSE(open_tree), REFUSE(move_mount),
    REFUSE(fsopen), REFUSE(fsconfig), REFUSE(fsmount), REFUSE(mount_setattr), REFUSE(pidfd_getfd), REFUSE(kcmp),
    REFUSE(process_vm_readv), REFUSE(process_vm_writev), REFUSE(bpf), REFUSE(keyctl), REFUSE(io_uring_setup),
    FAIL(clone3, ENOSYS),
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_clone, 0, 3),
    BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args)),
    BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K,
             CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS | CLONE_NEWCGROUP, 0, 1),
    ANSWER(SECCOMP_RET_ERRNO | EPERM),
    ANSWER(SECCOMP_RET_ALLOW),
};
static const unsigned long long kept =
    HAS(CHOWN) | HAS(DAC_OVERRIDE) | HAS(FOWNER) | HAS(FSETID) | HAS(KILL) | HAS(SETGID) | HAS(SETUID) | HAS(SETPCAP) |
    HAS(NET_BIND_SERVICE) | HAS(NET_RAW) | HAS(SYS_CHROOT) | HAS(MKNOD) | HAS(SETFCAP);
/* clang-format on */

int main(int argc, char **argv)
{
    struct sock_fprog program = {sizeof filter / sizeof filter[0], filter};
    for (int capability = 0; capability < 64; capability++)
        if (!(kept >> capability & 1))
            prctl(PR_CAPBSET_DROP, capability, 0, 0, 0);
    if (argc > 1 && (geteuid() == 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0) &&
        syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &program) == 0)
        execvp(argv[1], argv + 1);
    perror("like_container");
    return 2;
}
