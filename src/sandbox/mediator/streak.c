/* A streak is many calls of one thread without a pause, as when an archive is unpacked.
 *
 * The kernel switches between a caller and the mediator on one processor, except when a descriptor is handed
 * over. Then it wakes each of them on an idle one, which takes longer than all the rest of the call. So in a
 * streak the mediator stays on one processor, and holds the caller to it for each hand-over.
 *
 * The caller has its own set of processors back before its call returns. Another thread of its process could
 * see the difference, so a process that has one is left alone. So are all, once one has chosen processors for
 * another.
 *
 * While several threads call, as in a parallel build, both short cuts would gather them on one processor and
 * leave the others idle. So neither is taken then, but for a thread that does little else than call. */
#include "sandbox/mediator/request.h"

#include <sys/ioctl.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/kernel.h"

#define STREAK_MIN 32
/* A compiler makes fewer calls than this before it gets to work. */
#define STREAK_LONG 512
#define PAUSE_MAX (5 * MILLISECOND)
/* After this the scheduler may choose again, since other work can have come to that processor. */
#define STAY_TIME (4 * MILLISECOND)
/* How long after another thread's call the caller counts as one of several. */
#define COMPANY_TIME MILLISECOND

void streak_leave_processor(struct streak *streak)
{
    if (streak->stays_until)
        sched_setaffinity(0, sizeof streak->own, &streak->own);
    streak->stays_until = 0;
}

bool streak_add(struct streak *streak, pid_t thread, int64_t now)
{
    struct caller_streak *own = &streak->threads[thread % THREADS_KEPT];
    bool goes_on = thread == own->thread && now - own->last_call <= PAUSE_MAX;
    *own = (struct caller_streak){thread, goes_on ? own->length + (own->length < STREAK_LONG) : 0, now};
    if (streak->last && streak->last->thread != thread)
        streak->company_until = streak->last->last_call + COMPANY_TIME;
    streak->last = own;
    streak->has_company = now < streak->company_until && own->length < STREAK_LONG;
    if (!goes_on || streak->has_company || now > streak->stays_until)
        streak_leave_processor(streak);
    return own->length >= STREAK_MIN;
}

static bool wake_on_one_processor(int listener, bool is_wanted)
{
    return ioctl(listener, SECCOMP_IOCTL_NOTIF_SET_FLAGS,
                 is_wanted ? SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP : 0) == 0;
}

void streak_start(struct streak *streak, int listener)
{
    /* Older kernels do without. */
    streak->may_hold = wake_on_one_processor(listener, true);
}

void streak_answer(const struct streak *streak, int listener, struct seccomp_notif_resp *response)
{
    bool is_apart = streak->has_company && wake_on_one_processor(listener, false);
    /* It fails if the thread has died. */
    ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, response);
    if (is_apart)
        wake_on_one_processor(listener, true);
}

static bool stay(struct streak *streak)
{
    int number = sched_getcpu();
    if (number < 0 || sched_getaffinity(0, sizeof streak->own, &streak->own) < 0)
        return false;
    CPU_ZERO(&streak->here);
    CPU_SET((size_t)number, &streak->here);
    if (sched_setaffinity(0, sizeof streak->here, &streak->here) < 0)
        return false;
    streak->stays_until = clock_now() + STAY_TIME;
    return true;
}

/* That folder has two links, and one for each thread. */
static bool is_only_thread(const struct request *request)
{
    struct stat status;
    return fstat(thread_part(request, THREAD_TASKS), &status) == 0 && status.st_nlink == 3;
}

bool streak_hold_caller(const struct request *request)
{
    struct streak *streak = &request->rights->streak;
    return request->is_in_streak && streak->may_hold && !streak->has_company && is_only_thread(request) &&
           sched_getaffinity(request->thread, sizeof streak->callers, &streak->callers) == 0 &&
           CPU_COUNT(&streak->callers) > 1 && (streak->stays_until || stay(streak)) &&
           CPU_ISSET((size_t)sched_getcpu(), &streak->callers) &&
           sched_setaffinity(request->thread, sizeof streak->here, &streak->here) == 0;
}

void streak_release_caller(const struct request *request)
{
    const struct streak *streak = &request->rights->streak;
    cpu_set_t now;
    /* The user may have chosen for it meanwhile. */
    if (sched_getaffinity(request->thread, sizeof now, &now) == 0 && CPU_EQUAL(&now, &streak->here))
        sched_setaffinity(request->thread, sizeof streak->callers, &streak->callers);
}
