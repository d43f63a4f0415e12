/* stile-launcher, and the processes that it clones. This code only applies what the supervisor planned, and
 * uses no malloc, stdio or locks. Each step returns 0 or a negative errno. */
#pragma once

#include <errno.h>
#include <stdnoreturn.h>

#include "base/process.h"
#include "cgroup/cgroup.h"
#include "model/guarantee.h"
#include "sandbox/launcher/protocol.h"

/* Folders that every /proc has and that no view takes from the host. While a view is built they hold the
 * sandbox's own memory file system, and the one that its session shares. */
#define STAGE_PLACE "/proc/fs"
#define SHARED_PLACE "/proc/driver"

#define HARMLESS (MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV)

/* The socket to the supervisor. */
#define CONTROL_FD 3
/* The one between init and the runner, once the view is finished. The command's input then takes its place.
 */
#define LINK_FD 0

/* The mounts that enclose the one in hand, outermost first. */
struct anchors {
    struct anchor {
        const char *path;
        int fd;
    } items[16];
    size_t count;
};

/* The last message, and room for the lists that the runner makes from it. */
struct inbox {
    struct message message;
    char payload[PAYLOAD_MAX + 64];
};

struct child {
    struct launcher_settings settings;
    struct start start;
    struct inbox *inbox;
    int control;
    int template;        /* or -1 */
    bool has_template;   /* also once that descriptor is closed */
    unsigned guarantees; /* of the steps so far */

    int stage, root, network, ruleset, link, signals;
    struct cgroup_fds cgroup_fds;
    struct mount_step mount; /* the one in hand, unless its path is NULL */
    struct anchors anchors;
    unsigned layer_steps;
    bool awaits_layers; /* which the runner mounts */
    int streams[3];
    struct cpu_move runner_move;
    pid_t runner;
    pid_t command; /* if the runner forked it and stayed as the session's leader; otherwise 0 */
};

struct child_step {
    enum step step;
    int (*apply)(struct child *child);
    unsigned guarantees; /* that hold once it has succeeded */
};

/* Applies the steps in order. At the first failure it reports to the supervisor and exits. */
void child_apply(struct child *child, const struct child_step *steps, size_t count);
int child_report_failure(int socket, enum step step, int code, const struct mount_step *mount);
/* Waits for one message of this kind, and puts it in the inbox, with a NUL after its payload. */
int child_receive(struct child *child, enum message_kind kind, int *fds, size_t *count);
int child_send_ready(struct child *child, int first_fd, int second_fd);

/* 0, or the negative errno of a system call that failed. */
static inline int checked(long result)
{
    return result < 0 ? -errno : 0;
}

/* Process 1 of a sandbox. */
noreturn void child_init(struct child *child);
/* The same, where it is an ordinary process, and its command's subreaper. */
noreturn void child_init_without_namespaces(struct child *child);
/* Makes a template, hands it over, and exits. */
noreturn void child_make_template(struct child *child);
/* Adds one mount to a running sandbox, and exits. */
noreturn void child_make_cover(struct child *child);
/* Confines itself, waits for the release, and becomes the command. */
noreturn void child_run(struct child *child);
/* For a command with a terminal: forks, and returns in the child, which has the terminal's foreground. */
int child_leave_leader(struct child *child);
/* Waits for the command, ends what it left running, reports, and exits. */
noreturn void child_reap(struct child *child);

/* Leaves the control socket as CONTROL_FD, and also in 0 to 2, so that nothing opened later lands there. */
int child_take_control(struct child *child);
/* Closes every descriptor above the control socket, but for the link, which becomes LINK_FD. */
int child_keep_only_link(struct child *child);
/* Becomes the user that commands run as, without capabilities. */
int child_drop_privileges(struct child *child);
int child_make_network(struct child *child);
int child_raise_loopback(struct child *child);

/* Writes the number and a NUL, and returns where that is. */
char *child_format_number(char text[static 21], uint64_t number);

/* Mounts a memory file system of the settings' size at `place`, and returns it. */
int child_mount_scratch(struct child *child, const char *place);
/* Makes the view's root folder the working directory: a new one, or the template's. */
int child_make_root(struct child *child);
/* Applies batches of mounts, up to one that is the last of its part of the view. */
int child_mount_part(struct child *child);
/* Overlays are slow to mount, so the runner does that while init goes on with the view. The first applies the
 * steps in the inbox. The second tells init of each overlay, and then that no more will come. */
int child_mount_layers(struct child *child);
int child_tell_layers(const struct child *child, bool has_more);
/* In init: the first waits for the next such message, and the second for the last. */
int child_await_layer(struct child *child);
int child_await_layers(struct child *child);
int child_pivot(struct child *child);
/* Applies one bind in the mount namespace `template`. Its source is the host's. */
int child_mount_in_sandbox(struct child *child);

int child_give_to_owner(const struct child *child, int dir, const char *name);

/* `options` holds pairs of name and value (NULL for a flag), and ends with a NULL name. */
int child_new_mount(const char *type, const char *const *options, unsigned attributes);
/* Takes over both descriptors, which may be negative errnos. The second has "upper" and "work" in it. */
int child_new_overlay(int lower, int changes);
/* Opens the folder that the first `length` bytes of a relative path name, making what is missing. Follows no
 * link. */
int child_make_folders(const struct child *child, int dir, const char *path, size_t length);
int child_mount_layer(struct child *child, const struct mount_step *step);
/* Opens the host's folder as a layer, or its copy, has it. */
int child_open_layered(const struct child *child, const char *path, bool copy);

int child_landlock_open(struct child *child);
int child_landlock_grant(struct child *child, int fd, unsigned mount_flags);
int child_landlock_enforce(struct child *child);
/* A further ruleset, which allows writes only beneath these NUL-terminated paths. */
int child_landlock_narrow(const struct child *child, const char *paths, size_t count);
