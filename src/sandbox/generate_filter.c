/* Build-time tool: prints the seccomp program for a CPU family as C.
 *
 * libseccomp cannot allow a call for all arguments but a few, so two programs are compiled and joined: the first
 * refuses by argument, and where it would allow, it jumps to the allow-list. */
#include <errno.h>
#include <linux/filter.h>
#include <linux/sched.h>
#include <seccomp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "base/macros.h"
#include "sandbox/system_calls.h"

static void check(int result, const char *what)
{
    if (result < 0) {
        fprintf(stderr, "generate_filter: %s: %s\n", what, strerror(-result));
        exit(1);
    }
}

static scmp_filter_ctx new_filter(uint32_t otherwise, const char *family)
{
    scmp_filter_ctx filter = seccomp_init(otherwise);
    check(filter ? seccomp_arch_remove(filter, SCMP_ARCH_NATIVE) : -ENOMEM, "start");
    if (strcmp(family, "x86_64") == 0) {
        check(seccomp_arch_add(filter, SCMP_ARCH_X86_64), family);
        check(seccomp_arch_add(filter, SCMP_ARCH_X86), family);
    } else {
        check(strcmp(family, "aarch64") == 0 ? seccomp_arch_add(filter, SCMP_ARCH_AARCH64) : -ENOTSUP, family);
    }
    check(seccomp_attr_set(filter, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_ERRNO(ENOSYS)), "other architectures");
    return filter;
}

static void add_calls(scmp_filter_ctx filter, uint32_t action, const char *list)
{
    char *names = strdup(list);
    check(names ? 0 : -ENOMEM, "copy");
    for (char *name = strtok(names, " "); name; name = strtok(NULL, " ")) {
        int number = seccomp_syscall_resolve_name(name);
        /* A call that is newer than this libseccomp stays ENOSYS. */
        if (number != __NR_SCMP_ERROR)
            check(seccomp_rule_add(filter, action, number, 0), name);
    }
    free(names);
}

static void refuse(scmp_filter_ctx filter, int code, int call, struct scmp_arg_cmp when)
{
    check(seccomp_rule_add(filter, SCMP_ACT_ERRNO(code), call, 1, when), "refusal");
}

static void add_refusals(scmp_filter_ctx filter)
{
    static const unsigned namespaces[] = {CLONE_NEWUSER, CLONE_NEWNS,  CLONE_NEWPID,   CLONE_NEWNET,
                                          CLONE_NEWIPC,  CLONE_NEWUTS, CLONE_NEWCGROUP};
    for (size_t i = 0; i < COUNT(namespaces); i++) {
        refuse(filter, EPERM, SCMP_SYS(clone), SCMP_A0(SCMP_CMP_MASKED_EQ, namespaces[i], namespaces[i]));
        refuse(filter, EPERM, SCMP_SYS(unshare), SCMP_A0(SCMP_CMP_MASKED_EQ, namespaces[i], namespaces[i]));
    }
    /* The kernel ignores the upper half of an ioctl's number. */
    refuse(filter, EPERM, SCMP_SYS(ioctl), SCMP_A1(SCMP_CMP_MASKED_EQ, UINT32_MAX, TIOCSTI));
    refuse(filter, EPERM, SCMP_SYS(ioctl), SCMP_A1(SCMP_CMP_MASKED_EQ, UINT32_MAX, TIOCLINUX));
    /* Other families, such as vsock, ignore network namespaces. For 32-bit x86, libseccomp turns these rules into
     * a refusal of socketcall(SYS_SOCKET), whose arguments no filter can read. */
    refuse(filter, EAFNOSUPPORT, SCMP_SYS(socket), SCMP_A0(SCMP_CMP_GT, AF_NETLINK));
    for (unsigned family = AF_INET + 1; family < AF_NETLINK; family++)
        if (family != AF_INET6)
            refuse(filter, EAFNOSUPPORT, SCMP_SYS(socket), SCMP_A0(SCMP_CMP_EQ, family));
    add_calls(filter, SCMP_ACT_ERRNO(EPERM), refused_calls);
}

static size_t compile(scmp_filter_ctx filter, struct sock_filter *program, size_t room)
{
    FILE *file = tmpfile();
    check(file ? seccomp_export_bpf(filter, fileno(file)) : -errno, "compile");
    rewind(file);
    size_t length = fread(program, sizeof *program, room, file);
    check(length && length < room ? 0 : -E2BIG, "length");
    fclose(file);
    seccomp_release(filter);
    return length;
}

int main(int argc, char **argv)
{
    static struct sock_filter program[BPF_MAXINSNS];
    check(argc == 2 ? 0 : -EINVAL, "usage: generate_filter CPU_FAMILY");

    scmp_filter_ctx refusals = new_filter(SCMP_ACT_ALLOW, argv[1]);
    add_refusals(refusals);
    size_t length = compile(refusals, program, COUNT(program));
    for (size_t i = 0; i < length; i++)
        if (program[i].code == (BPF_RET | BPF_K) && program[i].k == SCMP_ACT_ALLOW)
            program[i] = (struct sock_filter)BPF_STMT(BPF_JMP | BPF_JA, (uint32_t)(length - i - 1));

    scmp_filter_ctx allowed = new_filter(SCMP_ACT_ERRNO(ENOSYS), argv[1]);
    check(seccomp_attr_set(allowed, SCMP_FLTATR_CTL_OPTIMIZE, 2), "binary search");
    add_calls(allowed, SCMP_ACT_ALLOW, allowed_calls);
    length += compile(allowed, program + length, COUNT(program) - length);

    printf("#include \"sandbox/filter.h\"\n\nconst struct sock_filter filter_program[] = {\n");
    for (size_t i = 0; i < length; i++)
        printf("    {%#x, %u, %u, %#x},\n", program[i].code, program[i].jt, program[i].jf, program[i].k);
    printf("};\nconst unsigned short filter_length = %zu;\n", length);
    return fflush(stdout) != 0;
}
