/* A streak is many calls of one thread without a pause, as when an archive is unpacked.
 *
 * The kernel switches between a caller and the mediator on one processor, except when a descriptor is handed
 * over. Then it wakes each of them on an idle one, which takes longer than all the rest of the call. So in a
 * streak the mediator stays on one processor, and holds the caller to it for each hand-over.
 *
 * The caller has its own set of processors back before its call returns. Another thread of its process could
 * see the difference, so a process that has one is left alone. So are all, once one has chosen processors for
 * another. */
#include "sandbox/mediator/request.h"

#include <sys/stat.h>

#include "base/clock.h"

#define STREAK_MIN 32
#define PAUSE_MAX (5 * MILLISECOND)
/* After this the scheduler may choose again, since other work can have come to that processor. */
#define STAY_TIME (4 * MILLISECOND)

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
    *own = (struct caller_streak){thread, goes_on ? own->length + (own->length < STREAK_MIN) : 0, now};
    if (!goes_on || now > streak->stays_until)
        streak_leave_processor(streak);
    return own->length == STREAK_MIN;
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
    return request->is_in_streak && streak->may_hold && is_only_thread(request) &&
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
