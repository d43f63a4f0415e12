#include "sandbox/mediator/request.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/kernel.h"
#include "base/thread.h"
#include "sandbox/emulation/calls.h"
#include "sandbox/emulation/state.h"

#define STEP "start the mediator"
#define SETTLE_INTERVAL (100 * MILLISECOND)
/* ERESTARTSYS: the kernel repeats the call or makes it EINTR, as the signal's handler asks. */
#define RESTART_CALL 512
#define RETRY_INTERVAL (2 * MILLISECOND)
/* Reading a thread's umask is slow. Another thread's change to it can go unseen for this long. */
#define UMASK_LIFE (10 * MILLISECOND)
/* Of the calls that wait, so many may each hold a descriptor of the supervisor's. */
#define HOLDERS_MAX 256

struct trapped {
    struct seccomp_notif notification;
    int64_t came;
    int held;
};

struct mediator {
    struct mediator_settings settings;
    int listener, stop;
    struct rights rights;
    struct open_thread threads[THREADS_KEPT];
    struct removed_files *removed;
    struct served_place *places;
    pid_t index_holder, last_writer;
    bool has_drafted;
    pthread_t thread;
    /* Calls that would block. Each stands for a thread of the command's, so their number has its limit. */
    struct trapped *waiting;
    size_t waiting_count;
    struct {
        pid_t thread;
        mode_t mask;
        int64_t expires;
    } umask;
};

static int find_umask(struct mediator *mediator, struct request *request)
{
    enum trapped_action action = request->call->action;
    if (action != TRAP_MKDIR && action != TRAP_MKNOD && action != TRAP_BIND &&
        !(action <= TRAP_OPEN_HOW && (request->flags & O_CREAT || (request->flags & O_TMPFILE) == O_TMPFILE)))
        return 0;
    int64_t now = request->began;
    if (mediator->umask.thread != request->thread || now > mediator->umask.expires) {
        mediator->umask.thread = 0;
        request->read_by_number = true;
        int r = umask_read(request->thread, &mediator->umask.mask);
        if (r < 0)
            return r;
        mediator->umask.thread = request->thread;
        mediator->umask.expires = now + UMASK_LIFE;
    }
    request->umask = mediator->umask.mask;
    return 0;
}

static int dispatch(struct mediator *mediator, const struct seccomp_notif *notification,
                    struct request *request)
{
    int r = request->emulation ? rights_lower(request->rights) : 0;
    if (r < 0 || (r = request_read(notification, request)) < 0)
        return r;
    enum trapped_action action = request->call->action;
    if (action == TRAP_CHILD_HANDLER)
        return thread_restart_after_children(request);
    bool is_guarded_by_mount = !request->emulation && (action == TRAP_SET_TIMES || action == TRAP_CHOWN);
    bool is_lookup = !request_writes(request) || is_guarded_by_mount;
    if (mediator->settings.observer && action <= TRAP_CHDIR && !is_guarded_by_mount)
        request_observe(request);
    if (is_lookup && mediator->settings.corrections && (r = request_correct(request)) != LET_PASS)
        return r;
    /* tar and shutil set the owner and times of a file that they have just made. */
    if (is_guarded_by_mount && mediator->has_drafted && request_names_draft(request))
        is_lookup = false;
    if (action == TRAP_LIST || (!request->emulation && (!mediator->settings.rules || is_lookup)))
        return action == TRAP_ACCESS  ? request_answer_access(request)
               : action == TRAP_CHDIR ? request_answer_chdir(request)
                                      : LET_PASS;
    if ((r = find_umask(mediator, request)) < 0)
        return r;
    if (!request_writes(request))
        return emulation_answer(request);
    /* Otherwise the thread has died, and what was read may be another's that got its number. */
    if (request->read_by_number &&
        ioctl(mediator->listener, SECCOMP_IOCTL_NOTIF_ID_VALID, &notification->id) < 0)
        return -ESRCH;
    r = request_perform(request);
    mediator->has_drafted |=
        request->first.verdict == WRITE_TO_DRAFT || request->second.verdict == WRITE_TO_DRAFT;
    if (!request->emulation || mediator->settings.uid != 0)
        return r;
    if (action == TRAP_CHOWN && r == -EPERM)
        request->emulation->refused_owner = true;
    else if (r == -EACCES)
        emulation_refuse(
            request, EACCES,
            "as with them, root has no capabilities. It cannot write another owner's file, and needs chmod "
            "before it writes a read-only file or folder");
    return r;
}

static int handle(struct mediator *mediator, struct trapped *trapped)
{
    const struct seccomp_notif *notification = &trapped->notification;
    struct emulation *emulation = mediator->settings.emulation;
    struct request request = {&mediator->settings,
                              (emulation ? emulated_call_find : trapped_call_find)(&notification->data),
                              (pid_t)notification->pid,
                              emulation,
                              mediator->listener,
                              notification->id,
                              clock_now(),
                              trapped->came,
                              &trapped->held};
    request.rights = &mediator->rights;
    request.threads = mediator->threads;
    request.removed = mediator->removed;
    request.places = mediator->places;
    request.index_holder = &mediator->index_holder;
    request.last_writer = &mediator->last_writer;
    request.umask = mediator->rights.umask;
    request.first.dir = request.second.dir = AT_FDCWD;
    request.opened = request.first.parent = request.first.unnamed = request.second.parent =
        request.second.unnamed = request.proc.folder = -1;
    if (!request.call || request.call->action == TRAP_UMASK) {
        mediator->umask.thread = 0;
        return request.call || !emulation ? LET_PASS : -ENOSYS;
    }
    if (request.call->action == TRAP_SHARED_MEMORY) {
        mediator->rights.streak.has_shared_memory = true;
        return LET_PASS;
    }
    /* A hold could undo what this call sets, at whatever moment the kernel gets to it. */
    if (request.call->native == SYS_sched_setaffinity)
        mediator->rights.streak.may_hold = false;
    request.is_in_streak = streak_add(&mediator->rights.streak, request.thread, request.began);
    int r = dispatch(mediator, notification, &request);
    if (r == 0 && request.opened >= 0)
        r = request_hand_over(&request);
    fd_close(&request.opened);
    fd_close(&request.proc.folder);
    thread_end_call(&request);
    operand_free(&request.first);
    operand_free(&request.second);
    return r;
}

/* Only a fatal signal would end its wait by itself. Returns the error that ends it, or TRY_LATER. */
static int check_signals(pid_t thread)
{
    AUTO_FREE char *path = xformat("/proc/%d/status", thread);
    AUTO_BUF struct buf text = {0};
    uint64_t sets[3] = {0};
    const char *names[] = {"\nSigPnd:", "\nShdPnd:", "\nSigBlk:"};
    for (size_t i = 0; i < COUNT(names) && (i || file_read(AT_FDCWD, path, MIB, &text) == 0); i++) {
        const char *line = strstr(buf_text(&text), names[i]);
        sets[i] = line ? strtoull(line + strlen(names[i]), NULL, 16) : 0;
    }
    if (!((sets[0] | sets[1]) & ~sets[2]))
        return TRY_LATER;
    /* If another thread took the signal, the program would see the kernel's own number. */
    return sets[0] & ~sets[2] || strstr(buf_text(&text), "\nThreads:\t1\n") ? -RESTART_CALL : -EINTR;
}

/* Returns whether the call has its answer. */
static bool answer(struct mediator *mediator, struct trapped *trapped)
{
    const struct seccomp_notif *notification = &trapped->notification;
    bool is_new = trapped->held < 0;
    int r = handle(mediator, trapped);
    if (r == TRY_LATER && trapped->held >= 0 && is_new && mediator->waiting_count >= HOLDERS_MAX)
        r = -ENFILE;
    if (r == TRY_LATER && ioctl(mediator->listener, SECCOMP_IOCTL_NOTIF_ID_VALID, &notification->id) < 0)
        r = -ESRCH;
    if (r == TRY_LATER && (r = check_signals((pid_t)notification->pid)) == TRY_LATER)
        return false;
    fd_close(&trapped->held);
    if (r == ANSWERED)
        return true;
    struct seccomp_notif_resp response = {notification->id};
    if (r == LET_PASS)
        response.flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE;
    else if (r < 0)
        response.error = r;
    else
        response.val = r;
    streak_answer(&mediator->rights.streak, mediator->listener, &response);
    return true;
}

/* The end of a named pipe that was opened for a thread must not outlive it: a writer would take it for a
 * reader. */
static void drop_dead(struct mediator *mediator)
{
    for (struct trapped *one = mediator->waiting; one < mediator->waiting + mediator->waiting_count; one++)
        if (one->held >= 0 &&
            ioctl(mediator->listener, SECCOMP_IOCTL_NOTIF_ID_VALID, &one->notification.id) < 0)
            fd_close(&one->held);
}

static void receive(struct mediator *mediator)
{
    struct trapped trapped = {.came = clock_now(), .held = -1};
    if (mediator->waiting_count)
        drop_dead(mediator);
    if (ioctl(mediator->listener, SECCOMP_IOCTL_NOTIF_RECV, &trapped.notification) < 0 ||
        answer(mediator, &trapped))
        return;
    mediator->waiting = xresize(mediator->waiting, mediator->waiting_count + 1, sizeof trapped);
    mediator->waiting[mediator->waiting_count++] = trapped;
}

static void retry(struct mediator *mediator)
{
    size_t kept = 0;
    for (size_t i = 0; i < mediator->waiting_count; i++)
        if (!answer(mediator, &mediator->waiting[i]))
            mediator->waiting[kept++] = mediator->waiting[i];
    mediator->waiting_count = kept;
}

/* In a streak the next call is usually there already. No turn is kept while the mediator waits for one. */
static int await_work(struct mediator *mediator, struct pollfd fds[static 2])
{
    int64_t now = clock_now();
    if (turn_may_be_kept(&mediator->rights.turn, now) && poll(fds, 2, 0) > 0)
        return 0;
    turn_give_up(&mediator->rights.turn);
    return poll(fds, 2,
                clock_poll_timeout(now + (mediator->waiting_count ? RETRY_INTERVAL : SETTLE_INTERVAL)));
}

static void *serve(void *argument)
{
    struct mediator *mediator = argument;
    const struct write_rules *rules = mediator->settings.rules;
    struct pollfd fds[] = {{mediator->listener, POLLIN}, {mediator->stop, POLLIN}};
    for (int64_t settle_at = 0, retry_at = 0; !fds[1].revents;) {
        if (await_work(mediator, fds) < 0)
            continue;
        if (fds[0].revents & POLLIN)
            receive(mediator);
        else if (fds[0].revents)
            fds[0].fd = -1; /* the command has no process left */
        int64_t now = clock_now();
        if (mediator->waiting_count && now >= retry_at) {
            retry(mediator);
            retry_at = clock_now() + RETRY_INTERVAL / 2;
        }
        if (mediator->settings.emulation)
            sockets_tick(mediator->settings.emulation, &mediator->rights, now);
        if (now >= settle_at) {
            threads_forget(mediator->threads);
            rights_restore(&mediator->rights);
            if (rules)
                rules->settle(rules->context, false);
            settle_at = clock_now() + SETTLE_INTERVAL;
        }
    }
    rights_restore(&mediator->rights);
    return NULL;
}

static void mediator_free(struct mediator *mediator)
{
    fd_close(&mediator->listener);
    fd_close(&mediator->stop);
    for (size_t i = 0; i < mediator->waiting_count; i++)
        fd_close(&mediator->waiting[i].held);
    removed_files_free(mediator->removed);
    served_places_close(mediator->places);
    threads_forget(mediator->threads);
    free(mediator->rights.streak.folder);
    free(mediator->waiting);
    free(mediator);
}

int mediator_start(int listener, const struct mediator_settings *settings, struct mediator **mediator,
                   struct error *error)
{
    struct mediator *made = xalloc(sizeof *made);
    *made = (struct mediator){*settings, listener, eventfd(0, EFD_CLOEXEC)};
    made->removed = removed_files_new();
    made->rights.settings = &made->settings;
    int r = made->stop < 0 ? -errno : umask_read(getpid(), &made->rights.umask);
    if (r == 0 && settings->rules && (r = turn_join(&made->rights.turn, settings->turns)) < 0) {
        mediator_free(made);
        return error_from(error, r, STEP, "cannot lock a file in the state folder");
    }
    made->places = settings->rules && !settings->emulation ? served_places_open(settings) : NULL;
    streak_start(&made->rights.streak, listener);
    /* The launcher has started, so commands keep the caller's. */
    fd_raise_limit();
    if (r < 0 || (r = thread_start(&made->thread, NULL, serve, made)) < 0) {
        mediator_free(made);
        return error_from(error, r, STEP, "cannot start its thread");
    }
    *mediator = made;
    return 0;
}

void mediator_stop(struct mediator *mediator)
{
    if (!mediator)
        return;
    eventfd_write(mediator->stop, 1);
    pthread_join(mediator->thread, NULL);
    mediator_free(mediator);
}
