/* The mediators of one workspace take turns. Another must not change what is being renamed or linked, nor
 * move a folder that this one has found.
 *
 * A mediator that is the workspace's only one keeps its turn from one call of a streak to the next. Beside
 * another it does not, since that one would hardly ever find the lock free. */
#include "sandbox/mediator/request.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/file.h>

#include "base/clock.h"
#include "base/fd.h"

/* The wait has an end, since the other stile may have been stopped. */
#define PATIENCE (10 * SECOND)
/* A mediator that has just started waits for so long. */
#define KEPT_TIME (2 * MILLISECOND)

/* Read-locked for as long as any mediator of this process has a turn. */
static pthread_rwlock_t running = PTHREAD_RWLOCK_INITIALIZER;

bool mediators_pause(void)
{
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec++;
    return pthread_rwlock_timedwrlock(&running, &deadline) == 0;
}

void mediators_resume(void)
{
    pthread_rwlock_unlock(&running);
}

static bool take(const struct turn *turn, int kind)
{
    pthread_rwlock_rdlock(&running);
    if (fd_lock(turn->files->lock, kind, PATIENCE) == 0)
        return true;
    pthread_rwlock_unlock(&running);
    return false;
}

int turn_join(struct turn *turn, const struct turn_files *files)
{
    turn->files = files;
    return checked(fcntl(files->presence, F_OFD_SETLK, &(struct flock){.l_type = F_RDLCK}));
}

static bool is_alone(const struct turn *turn)
{
    struct flock other = {.l_type = F_WRLCK};
    return fcntl(turn->files->presence, F_OFD_GETLK, &other) == 0 && other.l_type == F_UNLCK;
}

int turn_await(const struct request *request)
{
    struct turn *turn = &request->rights->turn;
    if (!turn->files)
        return 0;
    if (request->has_second || !request->is_in_streak)
        turn_give_up(turn);
    if (turn->state != TURN_KEPT) {
        if (!take(turn, request->has_second ? LOCK_EX : LOCK_SH))
            return -ENOLCK;
        if (request->is_in_streak && request->began > turn->checked_until) {
            turn->is_alone = is_alone(turn);
            turn->checked_until = request->began + KEPT_TIME;
        }
    }
    turn->state = TURN_IN_USE;
    return 0;
}

void turn_end(const struct request *request)
{
    struct turn *turn = &request->rights->turn;
    if (turn->state == TURN_IN_USE)
        turn->state = TURN_KEPT;
    if (request->has_second || !request->is_in_streak || !turn->is_alone)
        turn_give_up(turn);
}

bool turn_may_be_kept(const struct turn *turn, int64_t now)
{
    return turn->state == TURN_KEPT && now <= turn->checked_until;
}

void turn_give_up(struct turn *turn)
{
    if (turn->state != TURN_KEPT)
        return;
    flock(turn->files->lock, LOCK_UN);
    pthread_rwlock_unlock(&running);
    turn->state = TURN_NONE;
}
