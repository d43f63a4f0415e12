/* One trapped call. Private to this folder and sandbox/emulation. Functions that return an int return a
 * negative errno on failure.
 */
#pragma once

#include <errno.h>
#include <limits.h>
#include <sched.h>

#include "sandbox/mediator/calls.h"
#include "sandbox/mediator/mediator.h"
#include "sandbox/permissions.h"

/* Instead of an errno: the call goes on in the kernel; it would block, and is tried again; or it has its
 * answer. */
#define LET_PASS (-4096)
#define TRY_LATER (-4097)
#define ANSWERED (-4098)

/* A system call's result as 0 or a negative errno. */
static inline int checked(long result)
{
    return result < 0 ? -errno : 0;
}

/* places.c. A root, a private git folder outside the roots, or a folder that holds a root. Each is opened
 * once: in HOME, the folders above a root can be renamed, and a path then says nothing about what it leads
 * to. The list ends with a NULL path. */
struct served_place {
    const char *path;
    int fd;
    bool is_root; /* or such a git folder */
};

struct served_place *served_places_open(const struct mediator_settings *settings);
/* The innermost that is or holds the path, or NULL. */
const struct served_place *served_place_find(const struct served_place *places, const char *path);
/* Opens a path that the place is or holds, and follows no symlink. */
MUST_CHECK int served_place_open(const struct served_place *place, const char *path, int flags, mode_t mode);
void served_places_close(struct served_place *places);

enum operand_access {
    ACCESS_READ,
    ACCESS_CONTENT, /* it may be opened for writing, as a device may */
    ACCESS_ALL,
};

/* A path that a call names. */
struct operand {
    int dir; /* the command's descriptor, or AT_FDCWD */
    char written[PATH_MAX];

    char *path;          /* in the view, without symlinks */
    bool must_be_folder; /* it was written with a final slash */
    int parent;          /* the open folder that holds it, or its draft */
    char *name;
    const struct served_place *place; /* from which that was reached, if any */
    int unnamed;                      /* instead: a file without a name that the command has open */
    bool is_assumed;                  /* instead: a new file that is made straight from its place */
    enum write_verdict verdict;

    /* Where the view is a map. */
    const struct map_entry *entry; /* NULL for a pipe or the like */
    enum operand_access access;
    bool is_fixed, is_pinned; /* it cannot be removed; it cannot be renamed */
};

#define THREADS_KEPT 32

/* For streak.c. */
struct streak {
    struct caller_streak {
        pid_t thread;
        unsigned length;
        int64_t last_call;
    } threads[THREADS_KEPT], *last;
    int64_t company_until;
    bool has_company; /* another thread called just before this call */
    char *folder;     /* of the last write, if that could have made a file */
    bool may_hold, has_shared_memory;
    int64_t stays_until; /* 0 unless the mediator is held to `here` */
    cpu_set_t here, own, callers;
};

/* For turn.c. */
struct turn {
    const struct turn_files *files; /* NULL where no turns are taken */
    enum {
        TURN_NONE,
        TURN_IN_USE,
        TURN_KEPT
    } state;
    bool is_alone;
    int64_t checked_until;
};

/* The thread has the command's permissions from one call to the next, and may keep its processor and its
 * turn. It has its own back only for some rules, which may start threads or take long. */
struct rights {
    const struct mediator_settings *settings;
    struct streak streak;
    struct turn turn;
    struct permissions *own;
    bool lowered;
    mode_t umask; /* the supervisor's */
};

/* perform.c */
MUST_CHECK int rights_lower(struct rights *rights);
void rights_restore(struct rights *rights);

/* Of a thread's folder in /proc. */
enum thread_part {
    THREAD_FOLDER,
    THREAD_MEMORY,
    THREAD_TASKS,
    THREAD_ARGUMENTS, /* its memory again, kept through a streak */
    THREAD_START,     /* the link to the folder that a path last started from. It is read anew each time */
    THREAD_PARTS,
};

struct open_thread {
    pid_t id;
    int parts[THREAD_PARTS];
    int64_t expires;
    int start;     /* the thread's descriptor that the link is for, or AT_FDCWD */
    uint64_t code; /* where the call came from that opened THREAD_ARGUMENTS, or 0 */
};

struct request {
    const struct mediator_settings *settings;
    const struct trapped_call *call;
    pid_t thread;
    struct emulation *emulation;
    int listener;
    uint64_t id;
    int64_t began, first_came; /* this try, and the first */
    int *held;                 /* a descriptor that is kept from one try to the next, or -1 */
    uint64_t values[6], code;  /* the second is the address that it came from */
    bool read_by_number;       /* something was read that is another thread's if this one has died */
    const uint64_t *rest;      /* those after its first path; NULL if it has none */
    struct operand first, second;
    bool has_second, is_in_streak;
    char target[PATH_MAX]; /* of a symlink; or an attribute's name */
    int flags;
    mode_t mode, umask;
    int64_t length;
    uint64_t resolve;
    struct rights *rights;
    struct open_thread *threads;
    struct removed_files *removed;
    const struct served_place *places;
    pid_t *index_holder; /* the last thread that locked an index of git's, or 0 */
    pid_t *last_writer;
    int opened;                 /* the descriptor for the command, or -1 */
    bool empties;               /* that file, once the command has it */
    struct kept_socket *socket; /* to bind */
    struct {
        pid_t pid;
        int folder;
    } proc; /* the last process that a path led through */
};

/* hand_over.c: returns its number in the command. With `answers`, that is the call's result too. */
MUST_CHECK int request_add_descriptor(const struct request *request, int fd, bool closes_on_exec,
                                      bool answers);
/* Takes over `opened`. */
MUST_CHECK int request_hand_over(struct request *request);

/* drafted.c. Whether a write to the first operand would succeed, though a read-only mount covers it. */
bool request_may_draft(const struct request *request);
/* Once the command has been told that it may write such a file. An editor refuses to save if the file that it
 * opens is not the one that it looked at. */
void request_expect_write(const struct request *request, int pin);
MUST_CHECK int request_answer_access(struct request *request);
MUST_CHECK int request_answer_chdir(struct request *request);
/* Whether the first operand, which is not located yet and stays so, has a draft already. */
bool request_names_draft(struct request *request);

/* arguments.c: copies them from the command. */
MUST_CHECK int request_read(const struct seccomp_notif *notification, struct request *request);
bool request_writes(const struct request *request);
bool request_makes_unnamed(const struct request *request);
/* Whether the call may make a file at this operand. */
bool request_creates(const struct request *request, const struct operand *operand);
/* Whether the operand is a descriptor itself. */
bool request_names_descriptor(const struct request *request, const struct operand *operand);
bool request_follows_last(const struct request *request);

/* streak.c */
void streak_start(struct streak *streak, int listener);
/* It is told of each call, and says whether that is part of a streak. */
bool streak_add(struct streak *streak, pid_t thread, int64_t now);
void streak_answer(const struct streak *streak, int listener, struct seccomp_notif_resp *response);
/* Before a descriptor is handed over. If it is true, the next must follow before the call is answered. */
MUST_CHECK bool streak_hold_caller(const struct request *request);
void streak_release_caller(const struct request *request);
void streak_leave_processor(struct streak *streak);

/* turn.c */
MUST_CHECK int turn_join(struct turn *turn, const struct turn_files *files);
MUST_CHECK int turn_await(const struct request *request);
void turn_end(const struct request *request);
/* Between two writes. */
bool turn_may_be_kept(const struct turn *turn, int64_t now);
void turn_give_up(struct turn *turn);

/* threads.c. The first two give descriptors of the calling thread's, which stay the mediator's. */
MUST_CHECK int thread_part(const struct request *request, enum thread_part part);
MUST_CHECK int thread_folder(const struct request *request);
/* The link in a thread's folder for its descriptor or AT_FDCWD, to be freed. */
char *thread_name_start(int dir);
/* The path of what the thread's descriptor or AT_FDCWD stands for, to be freed, or NULL. */
char *thread_read_start(const struct request *request, int dir);
MUST_CHECK int thread_read(const struct request *request, uint64_t address, void *into, size_t length);
MUST_CHECK int thread_write(const struct request *request, uint64_t address, const void *bytes,
                            size_t length);
/* The quickest way that there is to read. */
MUST_CHECK int thread_read_argument(struct request *request, uint64_t address, void *into, size_t length);
/* From one of the first lines of a thread's status in /proc. */
MUST_CHECK int status_read_number(int dir, const char *path, const char *label, int base);
/* The id of its process. */
MUST_CHECK int thread_process(const struct request *request);
/* Whether a thread is one of the caller's own process. */
bool thread_is_sibling(const struct request *request, pid_t thread);
/* After a call: closes what is not to be kept for the thread's next. */
void thread_end_call(const struct request *request);
void threads_forget(struct open_thread threads[static THREADS_KEPT]);
/* Answers a call that sets the handler of SIGCHLD. */
MUST_CHECK int thread_restart_after_children(const struct request *request);

/* tell.c: answers a lookup with what an O_PATH descriptor has. */
MUST_CHECK int request_tell_status(const struct request *request, int pin);
MUST_CHECK int request_tell_link(const struct request *request, const char *target);
MUST_CHECK int request_tell_attributes(const struct request *request, int pin);

/* corrections.c and listing.c: LET_PASS unless the lookup meets a file that is added or removed. */
MUST_CHECK int request_correct(struct request *request);
MUST_CHECK int request_correct_listing(const struct request *request);
/* Whether a folder holds a file that only the corrections show. */
bool operand_holds_added(const struct request *request, const struct operand *operand);

/* umask.c */
MUST_CHECK int umask_read(pid_t thread, mode_t *mask);
/* Whether the supervisor's own would give a new file another mode. */
bool umask_differs(const struct request *request);
/* Before a call that may make a file. Returns whether umask_correct must follow it. */
bool umask_apply(struct request *request, bool makes_unnamed);
void umask_correct(const struct request *request);

/* locate.c: fills the second half of an operand. LET_PASS if it leads nowhere, so that the kernel says why.
 */
MUST_CHECK int operand_locate(const struct request *request, struct operand *operand, bool follow);
/* Instead, if by its text the path names a file of that folder. It looks at nothing on the way. */
MUST_CHECK bool operand_assume_folder(const struct request *request, struct operand *operand,
                                      const char *folder);
MUST_CHECK int operand_open_parent(const struct request *request, struct operand *operand);
void operand_free(struct operand *operand);

/* The absolute path of the folder that a relative path starts from, to be freed, or NULL. */
char *operand_start(const struct request *request, const struct operand *operand);

/* Takes over a path, and gives it back with any mirror replaced by its source. */
char *operand_unmirror(const struct request *request, char *path);

/* observe.c */
void request_observe(const struct request *request);

/* act.c. The first gives the S_IFMT of what is there, or 0. */
mode_t operand_type(const struct operand *operand);
bool operand_is_mount_point(const struct operand *operand);
MUST_CHECK int request_act(struct request *request);

/* perform.c */
MUST_CHECK int request_perform(struct request *request);

/* removed.c. Opens the first operand before its removal. -1 if it is a mount point, or is better freed at
 * once. */
MUST_CHECK int removed_files_open(const struct request *request);
/* Takes it over if there is room. It may take up room on the disk until the next. */
void removed_files_add(struct removed_files *files, int *fd);
void removed_files_let_go(struct removed_files *files);
struct removed_files *removed_files_new(void);
void removed_files_free(struct removed_files *files);

/* rename.c. The names are those of the two operands in their open folders. */
MUST_CHECK int request_rename(const struct request *request, const char *old, const char *new);
