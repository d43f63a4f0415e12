/* Build-time tool: prints the seccomp programs for a CPU family as C.
 *
 * For each architecture, a program is a binary search over runs of call numbers, which libseccomp resolves,
 * and then the checks of the few calls that are judged by an argument. libseccomp's own programs are far
 * longer and deeper. Every start would pay for that: the kernel compiles a filter, and runs it once for each
 * call number to fill its cache. */
#include <errno.h>
#include <linux/filter.h>
#include <linux/net.h>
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
#include "sandbox/launcher/system_calls.h"

#define CALL_NUMBER_MAX 1024

static void check(int result, const char *what)
{
    if (result < 0) {
        fprintf(stderr, "generate_filter: %s: %s\n", what, strerror(-result));
        exit(1);
    }
}

#define NEW_NAMESPACES                                                                         \
    (CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS | \
     CLONE_NEWCGROUP)

enum match {
    REFUSE_ANY_BIT,
    REFUSE_THESE,
    ALLOW_ONLY_THESE,
};

/* An allowed call that is refused for some values of one argument. Only its lower half is read: the kernel
 * ignores the upper half of a family and of an ioctl's number, and no flag here lies in it. */
static const struct argument_rule {
    const char *call;
    unsigned argument;
    int code;
    enum match match;
    uint32_t values[5]; /* up to the first 0 */
} argument_rules[] = {
    {"clone", 0, EPERM, REFUSE_ANY_BIT, {NEW_NAMESPACES}},
    {"unshare", 0, EPERM, REFUSE_ANY_BIT, {NEW_NAMESPACES}},
    {"ioctl", 1, EPERM, REFUSE_THESE, {TIOCSTI, TIOCLINUX}},
    /* Other families, such as vsock, ignore network namespaces. */
    {"socket", 0, EAFNOSUPPORT, ALLOW_ONLY_THESE, {AF_UNIX, AF_INET, AF_INET6, AF_NETLINK}},
    /* This would load any family's module, too. */
    {"socketpair", 0, EAFNOSUPPORT, ALLOW_ONLY_THESE, {AF_UNIX}},
    /* The old way to those two on 32-bit x86, whose family no filter can read. */
    {"socketcall", 0, EAFNOSUPPORT, REFUSE_THESE, {SYS_SOCKET, SYS_SOCKETPAIR}},
};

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
    BY_ARGUMENT, /* and upwards: one for each of the argument rules */
    ANSWER_COUNT = BY_ARGUMENT + COUNT(argument_rules),
};

static const uint32_t actions[] = {
    [ALLOWED] = SCMP_ACT_ALLOW, [REFUSED] = SCMP_ACT_ERRNO(EPERM), [UNKNOWN] = SCMP_ACT_ERRNO(ENOSYS)};

/* A call that is newer than this libseccomp has no name, and gets ENOSYS like any that is not listed. */
static enum call_answer answer_for(uint32_t architecture, int number, const char *allowed_list,
                                   const char *refused_list)
{
    char *name = seccomp_syscall_resolve_num_arch(architecture, number);
    bool allowed = name && is_listed(allowed_list, name), refused = name && is_listed(refused_list, name);
    enum call_answer permission = ALLOWED;
    for (size_t i = 0; name && i < COUNT(argument_rules); i++)
        if (strcmp(name, argument_rules[i].call) == 0)
            permission = (enum call_answer)(BY_ARGUMENT + i);
    free(name);
    return allowed ? permission : refused ? REFUSED : UNKNOWN;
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

static void emit_argument_rule(struct bpf_code *program, const struct argument_rule *rule)
{
    uint32_t refusal = SCMP_ACT_ERRNO(rule->code);
    bool allows = rule->match == ALLOW_ONLY_THESE;
    size_t count = 0;
    while (count < COUNT(rule->values) && rule->values[count])
        count++;
    /* Every architecture here is little-endian. */
    emit(program, BPF_LD | BPF_W | BPF_ABS,
         (uint32_t)(offsetof(struct seccomp_data, args) + rule->argument * sizeof(uint64_t)));
    size_t matched = program->length + count + 1;
    for (size_t i = 0; i < count; i++) {
        size_t jump = emit(program, BPF_JMP | BPF_K | (rule->match == REFUSE_ANY_BIT ? BPF_JSET : BPF_JEQ),
                           rule->values[i]);
        program->code[jump].jt = distance(jump, matched);
    }
    emit(program, BPF_RET | BPF_K, allows ? refusal : SCMP_ACT_ALLOW);
    emit(program, BPF_RET | BPF_K, allows ? SCMP_ACT_ALLOW : refusal);
}

/* Emits the code of each answer that a run has, and notes where it begins. */
static void emit_answers(struct bpf_code *program, const struct run *runs, size_t count,
                         size_t places[ANSWER_COUNT])
{
    for (size_t i = 0; i < count; i++) {
        enum call_answer answer = runs[i].answer;
        if (places[answer])
            continue;
        places[answer] = program->length;
        if (answer >= BY_ARGUMENT)
            emit_argument_rule(program, &argument_rules[answer - BY_ARGUMENT]);
        else
            emit(program, BPF_RET | BPF_K, actions[answer]);
    }
}

/* Writes the search among these runs from `*next` on, and returns where it begins. */
static size_t write_search(struct bpf_code *program, size_t *next, const struct run *runs, size_t count,
                           const size_t places[ANSWER_COUNT])
{
    if (count == 1)
        return places[runs->answer];
    size_t half = count / 2, jump = (*next)++;
    uint8_t below = distance(jump, write_search(program, next, runs, half, places));
    uint8_t above = distance(jump, write_search(program, next, runs + half, count - half, places));
    program->code[jump] =
        (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JGE | BPF_K, runs[half].first, above, below);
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
    size_t search = program->length, places[ANSWER_COUNT] = {0};
    program->length += count - 1;
    emit_answers(program, runs, count, places);
    write_search(program, &search, runs, count, places);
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
    static struct bpf_code program, init, subreaper;
    bool is_x86 = argc == 2 && strcmp(argv[1], "x86_64") == 0;
    check(is_x86 || (argc == 2 && strcmp(argv[1], "aarch64") == 0) ? 0 : -ENOTSUP, "CPU family");
    for (const uint32_t *architecture = is_x86 ? x86 : arm; *architecture; architecture++)
        emit_list(&program, *architecture, allowed_calls, refused_calls);
    emit_list(&init, is_x86 ? x86[0] : arm[0], init_calls, "");
    emit_list(&subreaper, is_x86 ? x86[0] : arm[0], subreaper_calls, "");

    printf("#include \"sandbox/launcher/filter.h\"\n");
    print(&program, "command_filter");
    print(&init, "init_filter");
    print(&subreaper, "subreaper_filter");
    return fflush(stdout) != 0;
}
