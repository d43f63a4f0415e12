/* Build-time tool: prints the seccomp programs for a CPU family as C.
 *
 * The command's has two parts. libseccomp compiles the first, which refuses calls by their arguments. Where
 * that would allow, it jumps to the second: a binary search over runs of call numbers, which libseccomp
 * resolves. Its own form of the list tests each number by itself, and every start would pay for loading that
 * longer program. */
#include <errno.h>
#include <linux/filter.h>
#include <linux/sched.h>
#include <linux/seccomp.h>
#include <seccomp.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "base/macros.h"
#include "sandbox/namespaces/system_calls.h"

#define CALL_NUMBER_MAX 1024

static void check(int result, const char *what)
{
    if (result < 0) {
        fprintf(stderr, "generate_filter: %s: %s\n", what, strerror(-result));
        exit(1);
    }
}

static scmp_filter_ctx new_filter(const uint32_t *architectures)
{
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
    check(filter ? seccomp_arch_remove(filter, SCMP_ARCH_NATIVE) : -ENOMEM, "start");
    for (; *architectures; architectures++)
        check(seccomp_arch_add(filter, *architectures), "architecture");
    check(seccomp_attr_set(filter, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_ERRNO(ENOSYS)), "other architectures");
    return filter;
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
    /* Other families, such as vsock, ignore network namespaces. For 32-bit x86, libseccomp turns these rules
     * into a refusal of socketcall(SYS_SOCKET), whose arguments no filter can read. */
    refuse(filter, EAFNOSUPPORT, SCMP_SYS(socket), SCMP_A0(SCMP_CMP_GT, AF_NETLINK, 0));
    for (unsigned family = AF_INET + 1; family < AF_NETLINK; family++)
        if (family != AF_INET6)
            refuse(filter, EAFNOSUPPORT, SCMP_SYS(socket), SCMP_A0(SCMP_CMP_EQ, family, 0));
    /* This would load any family's module, too. */
    refuse(filter, EAFNOSUPPORT, SCMP_SYS(socketpair), SCMP_A0(SCMP_CMP_NE, AF_UNIX, 0));
}

struct bpf_code {
    struct sock_filter code[BPF_MAXINSNS];
    size_t length;
};

static size_t emit(struct bpf_code *program, uint16_t code, uint32_t value)
{
    check(program->length < COUNT(program->code) ? 0 : -E2BIG, "length");
    program->code[program->length] = (struct sock_filter){.code = code, .k = value};
    return program->length++;
}

static void emit_refusals(struct bpf_code *program, const uint32_t *architectures)
{
    scmp_filter_ctx filter = new_filter(architectures);
    add_refusals(filter);
    FILE *file = tmpfile();
    check(file ? seccomp_export_bpf(filter, fileno(file)) : -EIO, "compile");
    rewind(file);
    program->length = fread(program->code, sizeof *program->code, COUNT(program->code), file);
    check(program->length ? 0 : -EIO, "compile");
    fclose(file);
    seccomp_release(filter);
    for (size_t i = 0; i < program->length; i++)
        if (program->code[i].code == (BPF_RET | BPF_K) && program->code[i].k == SCMP_ACT_ALLOW)
            program->code[i] =
                (struct sock_filter)BPF_STMT(BPF_JMP | BPF_JA, (uint32_t)(program->length - i - 1));
}

static bool is_listed(const char *list, const char *name)
{
    size_t length = strlen(name);
    for (const char *at = list; (at = strstr(at, name)); at++)
        if ((at == list || at[-1] == ' ') && (at[length] == ' ' || !at[length]))
            return true;
    return false;
}

enum call_answer {
    ALLOWED,
    REFUSED,
    UNKNOWN,
};

static const uint32_t actions[] = {
    [ALLOWED] = SCMP_ACT_ALLOW, [REFUSED] = SCMP_ACT_ERRNO(EPERM), [UNKNOWN] = SCMP_ACT_ERRNO(ENOSYS)};

/* A call that is newer than this libseccomp has no name, and gets ENOSYS like any that is not listed. */
static enum call_answer answer_for(uint32_t architecture, int number, const char *allowed_list,
                                   const char *refused_list)
{
    char *name = seccomp_syscall_resolve_num_arch(architecture, number);
    bool allowed = name && is_listed(allowed_list, name), refused = name && is_listed(refused_list, name);
    free(name);
    return allowed ? ALLOWED : refused ? REFUSED : UNKNOWN;
}

/* Call numbers from `first` up to the next run's. */
struct run {
    uint32_t first;
    enum call_answer answer;
};

static uint8_t distance(size_t jump, size_t target)
{
    check(target - jump - 1 <= UINT8_MAX ? 0 : -ERANGE, "jump");
    return (uint8_t)(target - jump - 1);
}

/* Returns where the search among these runs begins. `returns` is where the actions will be. */
static size_t emit_search(struct bpf_code *program, const struct run *runs, size_t count, size_t returns)
{
    if (count == 1)
        return returns + runs->answer;
    size_t half = count / 2, jump = emit(program, BPF_JMP | BPF_JGE | BPF_K, runs[half].first);
    program->code[jump].jf = distance(jump, emit_search(program, runs, half, returns));
    program->code[jump].jt = distance(jump, emit_search(program, runs + half, count - half, returns));
    return jump;
}

static void emit_list(struct bpf_code *program, uint32_t architecture, const char *allowed,
                      const char *refused)
{
    struct run runs[CALL_NUMBER_MAX + 1];
    size_t count = 0;
    for (int number = 0; number <= CALL_NUMBER_MAX; number++) {
        enum call_answer answer =
            number < CALL_NUMBER_MAX ? answer_for(architecture, number, allowed, refused) : UNKNOWN;
        if (!count || runs[count - 1].answer != answer)
            runs[count++] = (struct run){(uint32_t)number, answer};
    }
    emit(program, BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, arch));
    size_t skip = emit(program, BPF_JMP | BPF_JEQ | BPF_K, architecture);
    emit(program, BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr));
    /* A search among n runs has n - 1 comparisons. */
    emit_search(program, runs, count, program->length + count - 1);
    for (size_t i = 0; i < COUNT(actions); i++)
        emit(program, BPF_RET | BPF_K, actions[i]);
    program->code[skip].jf = distance(skip, program->length);
}

/* Ends the program, and prints it as the variable `name`. */
static void print(struct bpf_code *program, const char *name)
{
    emit(program, BPF_RET | BPF_K, SCMP_ACT_ERRNO(ENOSYS));
    printf("\nstatic const struct sock_filter %s_code[] = {\n", name);
    for (const struct sock_filter *at = program->code; at < program->code + program->length; at++)
        printf("    {%#x, %u, %u, %#x},\n", at->code, at->jt, at->jf, at->k);
    printf("};\nconst struct sock_fprog %s = {%zu, (struct sock_filter *)%s_code};\n", name, program->length,
           name);
}

int main(int argc, char **argv)
{
    static const uint32_t x86[] = {SCMP_ARCH_X86_64, SCMP_ARCH_X86, 0}, arm[] = {SCMP_ARCH_AARCH64, 0};
    static struct bpf_code program, init;
    bool is_x86 = argc == 2 && strcmp(argv[1], "x86_64") == 0;
    check(is_x86 || (argc == 2 && strcmp(argv[1], "aarch64") == 0) ? 0 : -ENOTSUP, "CPU family");
    emit_refusals(&program, is_x86 ? x86 : arm);
    for (const uint32_t *architecture = is_x86 ? x86 : arm; *architecture; architecture++)
        emit_list(&program, *architecture, allowed_calls, refused_calls);
    emit_list(&init, is_x86 ? x86[0] : arm[0], init_calls, "");

    printf("#include \"sandbox/namespaces/filter.h\"\n");
    print(&program, "command_filter");
    print(&init, "init_filter");
    return fflush(stdout) != 0;
}
