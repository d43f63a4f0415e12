/* One trapped call. Private to this folder. Functions that return an int return a negative errno on failure.
 */
#pragma once

#include <limits.h>

#include "sandbox/mediator/calls.h"
#include "sandbox/mediator/mediator.h"
#include "sandbox/permissions.h"

/* Instead of an errno: the call goes on in the kernel; or it would block, and is tried again. */
#define LET_PASS (-4096)
#define TRY_LATER (-4097)

/* places.c. A root, or a folder that holds one. Each is opened once: in HOME, the folders above a root can be
 * renamed, and a path then says nothing about what it leads to. The list ends with a NULL path. */
struct served_place {
    const char *path;
    int fd;
    bool is_root;
};

struct served_place *served_places_open(const struct mediator_settings *settings);
/* The innermost that is or holds the path, or NULL. */
const struct served_place *served_place_find(const struct served_place *places, const char *path);
void served_places_close(struct served_place *places);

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
    enum write_verdict verdict;
};

/* The thread has the command's permissions and umask from one call to the next, and its own only for some
 * rules. */
struct rights {
    const struct mediator_settings *settings;
    struct permissions *own;
    bool lowered;
    mode_t umask;
};

/* perform.c */
MUST_CHECK int rights_lower(struct rights *rights, mode_t mask);
void rights_restore(struct rights *rights);

struct request {
    const struct mediator_settings *settings;
    const struct trapped_call *call;
    pid_t thread;
    struct operand first, second;
    bool has_second;
    char target[PATH_MAX]; /* of a symlink */
    int flags;
    mode_t mode, umask;
    int64_t length;
    uint64_t resolve;
    struct rights *rights;
    const struct served_place *places;
    int opened; /* the descriptor for the command, or -1 */
};

/* arguments.c: copies them from the command. */
MUST_CHECK int request_read(const struct seccomp_notif *notification, struct request *request);
bool request_writes(const struct request *request);
MUST_CHECK int request_read_umask(pid_t thread, mode_t *mask);

/* locate.c: fills the second half of an operand. LET_PASS if it leads nowhere, so that the kernel says why.
 */
MUST_CHECK int operand_locate(const struct request *request, struct operand *operand, bool follow);
void operand_free(struct operand *operand);

/* The absolute path of the folder that a relative path starts from, to be freed, or NULL. */
char *operand_start(const struct request *request, const struct operand *operand);

/* observe.c */
void request_observe(const struct request *request);

/* perform.c */
bool request_follows_last(const struct request *request);
MUST_CHECK int request_perform(struct request *request);
