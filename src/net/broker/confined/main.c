/* stile-broker: holds the session's secrets, and stands between commands and the operator's ssh-agent. See
 * ../protocol.h. It confines itself, and says so, before it is given a secret or a socket. */
#include <errno.h>
#include <malloc.h>
#include <signal.h>
#include <sodium.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/text.h"
#include "net/broker/confined/state.h"
#include "net/confine/confine.h"

/* More than the most connections need when each has every buffer full. */
#define MEMORY_MAX (1536 * MIB)
#define MEMORY_KEPT (4 * MIB)

/* OpenSSL and the C library need all but the first two. */
static const struct filter_rule own_calls[] = {
    {SYS_read}, {SYS_pread64}, {SYS_getrandom}, {SYS_getpid}, {SYS_futex}, {SYS_mremap}, {SYS_sysinfo},
};

struct program {
    struct broker_state state;
    struct source control;
    uint32_t flush_asked;
    bool finished;
    int status;
};

static void keep_value(struct broker_state *state, size_t secret, int fd)
{
    ssize_t length = pread(fd, state->arrived, TLS_BATCH, 0);
    const char *problem =
        vault_keep(&state->vault, secret, (struct bytes){state->arrived, length < 0 ? 0 : (size_t)length});
    channel_tell(&state->channel,
                 (struct message){problem ? BROKER_UNFIT : BROKER_KEPT, secret,
                                  problem ? problem : state->vault.secrets[secret].placeholder});
}

static void carry(struct broker_state *state, const struct broker_command *command, int fds[2])
{
    if (state->connections == BROKER_CONNECTIONS_MAX) {
        channel_tell(&state->channel,
                     (struct message){BROKER_FAILED, NO_BINDING,
                                      "A connection failed: the broker already has 1,024 open."});
        return;
    }
    state->connections++;
    int client = fd_take(&fds[0]), server = fd_take(&fds[1]);
    if (command->kind == BROKER_CARRY)
        tunnel_open(state, command->index, client, server);
    else
        agent_open(state, client, server);
}

static void read_command(void *owner, uint32_t events)
{
    struct program *program = owner;
    struct broker_state *state = &program->state;
    struct broker_command command;
    (void)events;
    channel_flush(&state->channel);
    while (!program->finished) {
        int fds[] = {-1, -1};
        size_t count = COUNT(fds);
        ssize_t got = fd_receive(HELPER_CONTROL_FD, &command, sizeof command, fds, &count);
        if (got == -EAGAIN)
            return;
        if (got != (ssize_t)sizeof command) {
            program->finished = true;
            program->status = got != 0;
        } else if (command.kind == BROKER_VALUE) {
            keep_value(state, command.index, fds[0]);
        } else if (command.kind == BROKER_CARRY || command.kind == BROKER_CARRY_AGENT) {
            carry(state, &command, fds);
        } else if (command.kind == BROKER_FLUSH) {
            program->flush_asked = command.number;
        } else {
            channel_answer(&state->channel, &command);
        }
        fd_close(&fds[0]);
        fd_close(&fds[1]);
    }
}

static void serve(struct program *program)
{
    for (uint32_t flushed = 0; !program->finished;) {
        /* A turn that began after the command has seen all that came before it. */
        uint32_t asked = program->flush_asked;
        loop_turn(&program->state.loop, asked == flushed ? 0 : clock_now() - MILLISECOND);
        if (asked != flushed)
            channel_tell(&program->state.channel, (struct message){BROKER_FLUSHED, .number = asked});
        flushed = asked;
    }
}

static int prepare_tls(struct broker_state *state)
{
    AUTO_BUF struct buf given = {0}, bundle = {0}, store = {0};
    int r = fd_read_all(BROKER_ROOTS_FD, BROKER_FILE_MAX, &given);
    if (r < 0)
        return r;
    roots_read(&state->tls.roots, &given);
    if (!authority_make(&state->vault.config, &state->tls.authority) || !tls_prepare(&state->tls) ||
        !roots_format(&state->tls.roots, state->tls.authority.root, &bundle, &store))
        return -ELIBBAD;
    r = fd_write_all(BROKER_BUNDLE_FD, bundle.data, bundle.length);
    return r < 0 ? r : fd_write_all(BROKER_STORE_FD, store.data, store.length);
}

static int read_config(struct broker_state *state)
{
    struct error ignored;
    AUTO_BUF struct buf text = {0};
    int r = fd_read_all(BROKER_CONFIG_FD, BROKER_FILE_MAX, &text);
    json_t *document = r < 0 ? NULL : json_loadb(buf_text(&text), text.length, 0, NULL);
    if (!document)
        return -EINVAL;
    state->keys = (struct agent_keys){&state->vault.config, json_object_get(document, "host_keys"),
                                      json_object_get(document, "login_keys"),
                                      json_object_get(document, "signing_keys")};
    return broker_config_read(document, &state->vault.config, &ignored);
}

/* Everything that the filter would forbid. Nothing that a command or a server sent is read here. */
static int prepare(struct program *program)
{
    struct broker_state *state = &program->state;
    struct error ignored;
    struct rlimit files;
    program->control = (struct source){HELPER_CONTROL_FD, read_command, program};
    state->arrived = xalloc(TLS_BATCH);
    channel_open(&state->channel);
    tzset();
    /* Otherwise each batch's buffer is mapped, faulted in and given back. */
    mallopt(M_MMAP_THRESHOLD, MEMORY_KEPT);
    mallopt(M_TRIM_THRESHOLD, MEMORY_KEPT);
    if (signal(SIGPIPE, SIG_IGN) == SIG_ERR || getrlimit(RLIMIT_NOFILE, &files) < 0 ||
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max}) < 0)
        return -errno;
    if (sodium_init() < 0 ||
        !OPENSSL_init_ssl(OPENSSL_INIT_NO_LOAD_CONFIG | OPENSSL_INIT_LOAD_SSL_STRINGS, NULL))
        return -ELIBBAD;
    int r;
    if ((r = read_config(state)) < 0 || (state->vault.config.binding_count && (r = prepare_tls(state)) < 0) ||
        (r = fd_set_nonblocking(HELPER_CONTROL_FD)) < 0 || (r = loop_open(&state->loop, &ignored)) < 0)
        return r;
    for (int fd = BROKER_CONFIG_FD; fd < BROKER_FD_COUNT; fd++)
        close(fd);
    return loop_add(&state->loop, &program->control, STREAM_EVENTS, &ignored);
}

int main(int argc, char **argv)
{
    const struct confinement confinement = {MEMORY_MAX, own_calls, COUNT(own_calls),
                                            argc == 2 && text_equal(argv[1], HELPER_WITHOUT_NAMESPACES)};
    struct program program = {0};
    enum confine_step step = CONFINE_PREPARE;
    int type = 0;
    socklen_t length = sizeof type;
    if (getsockopt(HELPER_CONTROL_FD, SOL_SOCKET, SO_TYPE, &type, &length) < 0 || type != SOCK_SEQPACKET) {
        fputs(BROKER_PROGRAM ": only stile runs this program\n", stderr);
        return 2;
    }
    int r = prepare(&program);
    if (r == 0)
        r = confine_helper(&confinement, &step);
    send(HELPER_CONTROL_FD, &(struct helper_report){step, (uint32_t)-r}, sizeof(struct helper_report),
         MSG_NOSIGNAL);
    if (r == 0)
        serve(&program);
    /* Exit handlers may make calls that the filter forbids. */
    return (int)syscall(SYS_exit_group, r < 0 ? 1 : program.status);
}
