/* hold_listener COMMAND... : runs it under a seccomp filter that has a listener already, as WSL2 is said to.
 */
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    struct sock_filter allow = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
    int status = 0;
    if (argc < 2 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ||
        syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER,
                &(struct sock_fprog){1, &allow}) < 0)
        return 2;
    if (fork() == 0)
        return execvp(argv[1], argv + 1) < 0 ? 127 : 0;
    return wait(&status) < 0 || !WIFEXITED(status) ? 2 : WEXITSTATUS(status);
}
