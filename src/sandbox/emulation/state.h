/* What the files of this folder share with the mediator. All but the notes is for the mediator's thread
 * alone. A function that answers a call returns its result, a negative errno, LET_PASS, TRY_LATER or
 * ANSWERED. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "sandbox/emulation/emulation.h"
#include "sandbox/mediator/request.h"

struct own_terminal {
    dev_t device;
    int pin;
};

union socket_address {
    union endpoint inet;
    struct sockaddr_un local;
};

struct socket_name {
    union socket_address address;
    socklen_t length; /* 0 if there is none */
};

/* What a unix socket's file or a TCP port is known by. */
struct socket_place {
    dev_t device;
    ino_t inode;
    struct address asked, real; /* a wildcard is bound to the loopback */
    uint16_t port;
};

/* A socket that the mediator made. It keeps a copy until that is connected or listens. */
struct kept_socket {
    ino_t inode;
    int fd; /* -1 afterwards */
    int family;
    bool is_datagram; /* in truth one end of a pair, whose other end the gate has */
    bool is_bound, is_listening;
    bool wants_reuse; /* the command itself has set SO_REUSEADDR */
    bool is_open;     /* during a sweep: the command has it */
    struct socket_place place;
    struct socket_name own, peer; /* as the command knows them, where the kernel's differ */
};

#define SWEPT_KEPT 256

struct emulation {
    struct map *map;
    pid_t init;
    struct listeners *listeners, *own_listeners;
    const struct dialer *dialer;
    atomic_bool is_ending;
    atomic_bool refused_owner; /* to root, whose programs do not expect that */

    struct own_terminal *terminals;
    size_t terminal_count;
    struct kept_socket *sockets;                  /* oldest first */
    size_t socket_count, copy_count, copies_kept; /* the last by the latest sweep */
    ino_t swept[SWEPT_KEPT];                      /* the latest whose copies were dropped by a sweep */
    size_t swept_count;
    int64_t sweep_at, sweep_pause;
    bool has_datagrams;
    unsigned hidden_moves; /* when the map was last asked */

    pthread_mutex_t lock;
    struct strv notes;
};

/* emulation.c: says why a call was refused, in words that follow "Without namespaces,". Returns -code. */
int emulation_refuse(const struct request *request, int code, const char *why);

/* answer.c: for each call that does not write a path. */
MUST_CHECK int emulation_answer(struct request *request);

/* change.c. The first runs once the rules have judged a write, and fails unless the view allows it too. */
MUST_CHECK int emulation_check_write(struct request *request);
/* Of `opened`. A device opens only where the view lists one. */
MUST_CHECK int request_check_opened(const struct request *request, const struct stat *status);
MUST_CHECK int emulate_metadata(const struct request *request, int pin);
MUST_CHECK int emulate_bind_file(const struct request *request);

/* reach.c. Opens what an operand names, and fills in its `path`, `entry`, `access` and `is_fixed`. Those hold
 * after -ENOENT too, unless `path` is NULL. */
MUST_CHECK int operand_reach(struct request *request, struct operand *operand, bool follow, int flags);
/* TRY_LATER if the host has renamed something hidden, which may be what was just opened. */
MUST_CHECK int request_check_hidden(const struct request *request);
/* operand_locate, for a view that is a map. */
MUST_CHECK int operand_reach_parent(struct request *request, struct operand *operand, bool follow);
/* The target of the symlink that an operand was found to be, to be freed; NULL with errno set if it is none.
 */
char *operand_read_link(const struct request *request, const struct operand *operand, int pin);

/* proc.c and terminals.c. `rest` is a path beneath /proc or /dev/pts. Each gives an O_PATH descriptor. */
MUST_CHECK int proc_pin(struct request *request, const char *rest, int flags, enum operand_access *access);
MUST_CHECK int terminal_pin(const struct request *request, const char *rest, enum operand_access *access);
/* A program finds its own file, as for a backtrace, in its list of mappings. If `opened` is such a list and
 * names a file by another path than the view's, it becomes a corrected copy. */
MUST_CHECK int proc_name_mappings(struct request *request);
/* For /dev/tty. */
MUST_CHECK int terminal_pin_controlling(const struct request *request);
/* If the descriptor is either end of a pty, the command may open its terminal from now on. */
void terminals_add(struct emulation *emulation, int fd);

/* look.c */
MUST_CHECK int emulate_open(struct request *request);
MUST_CHECK int emulate_look(struct request *request);
MUST_CHECK int emulate_getcwd(const struct request *request);

/* preload.c: before a path is read or looked at. */
void preload_redirect(struct request *request);

/* execute.c */
MUST_CHECK int emulate_execute(struct request *request);
/* For a call that only the kernel can do in the thread itself. `pin` is what its first operand names. */
MUST_CHECK int emulate_in_place(struct request *request, int pin, bool follow);

/* steer.c. Has the thread make its call again, with the path leading to the operand. For a program, `title`
 * is to be its process's name, and `words` take the place of its first argument. Both may be NULL. */
MUST_CHECK int steer(struct request *request, const struct operand *operand, const char *title,
                     const struct strv *words);

/* processes.c */
MUST_CHECK int emulate_signal(struct request *request);
MUST_CHECK int emulate_process_setting(const struct request *request);

/* sockets.c */
/* Now and then, drops the copies of sockets that the command has closed. */
void sockets_tick(struct emulation *emulation, struct rights *rights, int64_t now);
void sockets_sweep(struct emulation *emulation);
MUST_CHECK int emulate_socket(struct request *request);
MUST_CHECK int emulate_socket_option(const struct request *request);
MUST_CHECK int emulate_socket_name(const struct request *request);
/* The socket in the call's first argument. -ENOTSOCK, -EBADF, or -ENOENT if it is not one that is kept. */
MUST_CHECK int socket_find(const struct request *request, struct kept_socket **socket);
void socket_drop_copy(struct emulation *emulation, struct kept_socket *socket);
MUST_CHECK int socket_read_name(const struct request *request, uint64_t address, uint64_t length,
                                struct socket_name *name);
/* As accept does: into a buffer whose size is read from, and then written to, `length_at`. */
MUST_CHECK int socket_write_name(const struct request *request, const struct socket_name *name,
                                 uint64_t address, uint64_t length_at);

/* connect.c */
MUST_CHECK int emulate_bind(struct request *request);
MUST_CHECK int emulate_listen(const struct request *request);
MUST_CHECK int emulate_connect(struct request *request);
/* False unless the name is an IP address and port. */
bool socket_name_split(const struct socket_name *name, struct address *address, uint16_t *port);

/* handshake.c. -EAGAIN if the listener has no room within that many microseconds. */
MUST_CHECK int socket_connect(int socket, const struct socket_name *name, int64_t patience);

/* datagrams.c */
MUST_CHECK int datagram_open(const struct request *request, int flags);
/* For connect and sendto. */
MUST_CHECK int datagram_aim(const struct request *request, struct kept_socket *socket,
                            const struct socket_name *name);
MUST_CHECK int datagram_bind(const struct request *request, const struct socket_name *name);
MUST_CHECK int emulate_send(const struct request *request);
MUST_CHECK int emulate_receive(const struct request *request);
