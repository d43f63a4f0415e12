/* Instances that are made before they are needed and destroyed after their call has returned, on threads of
 * their own. Without `spares` there are no such threads, and all happens at once. */
#include "executor/state.h"

#include <errno.h>
#include <malloc.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/thread.h"

/* Spares of each kind, once a call has come too soon to find one. Until then there is one. */
#define SPARES 3
/* After so long without a call, nothing is kept ready. A spare takes more memory than the rest of a session,
 * and saves a few milliseconds. */
#define IDLE_TIME (5 * SECOND)
/* Building and destroying are mostly waiting for other processes, so several go on at once. */
#define WORKERS 3
/* A spare has one process in the session's cgroup. Under a tight limit the command needs that room. */
#define SPARES_NEED_TASKS 64
/* If more instances than this wait to be destroyed, their calls do it themselves. */
#define RETIRED_MAX 4
/* Workers would take the processor from a call that has yet to record its outcome and answer. */
#define ANSWER_TIME (MILLISECOND / 2)

/* For one kind of call. */
struct shelf {
    struct instance_request request; /* what its spares are built from */
    struct instance *spares;
    unsigned count, building, waiting, wanted;
    unsigned lent;          /* to calls that have not returned theirs */
    struct instance *files; /* the view that the file tools share */
};

struct pool {
    struct executor *executor;
    pthread_mutex_t lock;
    pthread_cond_t built;
    int alarm;                 /* a timer, on which idle workers wait */
    int64_t alarm_at, idle_at; /* the second is 0 while nothing is kept */
    pthread_t workers[WORKERS];
    size_t worker_count;
    bool closing;
    struct shelf shelves[4];
    struct instance *retired;
    unsigned retired_count;
};

struct pool *pool_new(struct executor *executor)
{
    struct pool *pool = xalloc(sizeof *pool);
    *pool = (struct pool){executor, .lock = PTHREAD_MUTEX_INITIALIZER, .built = PTHREAD_COND_INITIALIZER,
                          .alarm = -1,
                          .shelves = {{{.write = false}},
                                      {{.write = true}},
                                      {{.write = true, .git = GIT_ACCESS_ADD}},
                                      {{.write = true, .git = GIT_ACCESS_WRITE}}}};
    return pool;
}

static void push(struct instance **list, unsigned *count, struct instance *instance)
{
    instance->next = *list;
    *list = instance;
    ++*count;
}

static struct instance *pop(struct instance **list, unsigned *count)
{
    struct instance *instance = *list;
    if (instance) {
        *list = instance->next;
        --*count;
    }
    return instance;
}

/* From here to executor_return, the lock is held on entry and on return. */

static void wake_worker(struct pool *pool, int64_t delay)
{
    /* A time of zero would stop the timer. */
    const struct itimerspec once = {.it_value = {delay / SECOND, delay % SECOND * 1000 + 1}};
    pool->alarm_at = clock_now() + delay;
    if (pool->worker_count)
        timerfd_settime(pool->alarm, 0, &once, NULL);
}

/* While calls come seldom, restocking waits for the call to end, and does not compete with it. */
static struct shelf *find_shelf_to_restock(struct pool *pool)
{
    for (struct shelf *shelf = pool->shelves; shelf < pool->shelves + COUNT(pool->shelves); shelf++)
        if (shelf->count + shelf->building < shelf->wanted && (shelf->wanted > 1 || !shelf->lent))
            return shelf;
    return NULL;
}

/* Releases the lock for a piece of work, and has another worker take the next. */
static void begin_work(struct pool *pool)
{
    if (pool->retired || find_shelf_to_restock(pool))
        wake_worker(pool, 0);
    pthread_mutex_unlock(&pool->lock);
}

static void restock(struct pool *pool, struct shelf *shelf)
{
    struct instance *instance = NULL;
    struct error error;
    shelf->building++;
    begin_work(pool);
    if (executor_check_fatal(pool->executor, &error) < 0 ||
        instance_build(pool->executor, &shelf->request, true, &instance, &error) < 0)
        instance = NULL;
    pthread_mutex_lock(&pool->lock);
    shelf->building--;
    pthread_cond_broadcast(&pool->built);
    /* After a failure the next call builds its own instance, and so reports why. */
    if (instance && !shelf->wanted && !shelf->waiting)
        push(&pool->retired, &pool->retired_count, instance);
    else if (instance)
        push(&shelf->spares, &shelf->count, instance);
    else
        shelf->wanted = 0;
}

static void destroy_retired(struct pool *pool)
{
    struct instance *instance = pop(&pool->retired, &pool->retired_count);
    begin_work(pool);
    instance_destroy(pool->executor, instance);
    pthread_mutex_lock(&pool->lock);
}

static void clear_shelves(struct pool *pool)
{
    for (struct shelf *shelf = pool->shelves; shelf < pool->shelves + COUNT(pool->shelves); shelf++) {
        struct instance *files = TAKE(shelf->files);
        if (files && --files->users == 0)
            push(&pool->retired, &pool->retired_count, files);
        while (shelf->spares)
            push(&pool->retired, &pool->retired_count, pop(&shelf->spares, &shelf->count));
        shelf->wanted = 0;
    }
}

static void rest(struct pool *pool)
{
    pool->idle_at = 0;
    clear_shelves(pool);
    while (pool->retired)
        destroy_retired(pool);
    malloc_trim(0);
}

static void await_alarm(struct pool *pool)
{
    uint64_t times;
    int64_t now = clock_now();
    if (pool->idle_at && pool->alarm_at <= now)
        wake_worker(pool, pool->idle_at > now ? pool->idle_at - now : 0);
    pthread_mutex_unlock(&pool->lock);
    (void)TEMP_FAILURE_RETRY(read(pool->alarm, &times, sizeof times));
    pthread_mutex_lock(&pool->lock);
}

static void *work(void *argument)
{
    struct pool *pool = argument;
    pthread_mutex_lock(&pool->lock);
    while (!pool->closing) {
        struct shelf *shelf = find_shelf_to_restock(pool);
        if (pool->retired)
            destroy_retired(pool);
        else if (shelf)
            restock(pool, shelf);
        else if (pool->idle_at && clock_now() >= pool->idle_at)
            rest(pool);
        else
            await_alarm(pool);
    }
    wake_worker(pool, 0);
    pthread_mutex_unlock(&pool->lock);
    return NULL;
}

static bool has_workers(struct pool *pool)
{
    if (pool->worker_count || !pool->executor->settings.spares)
        return pool->worker_count;
    if (pool->alarm < 0 && (pool->alarm = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC)) < 0)
        return false;
    while (pool->worker_count < WORKERS &&
           thread_start(&pool->workers[pool->worker_count], NULL, work, pool) == 0)
        pool->worker_count++;
    return pool->worker_count;
}

void executor_return(struct executor *executor, struct instance *instance)
{
    struct pool *pool = executor->pool;
    pthread_mutex_lock(&pool->lock);
    int64_t now = clock_now();
    bool last = --instance->users == 0;
    pool->idle_at = now + IDLE_TIME;
    if (last && instance->shelf)
        TAKE(instance->shelf)->lent--;
    /* A one-shot session is about to close, and does it then, after the result is out. */
    bool later = last && !instance->staged && pool->retired_count < RETIRED_MAX &&
                 (has_workers(pool) || !executor->settings.shared);
    if (later)
        push(&pool->retired, &pool->retired_count, instance);
    if (later || (pool->alarm_at <= now && has_workers(pool)))
        wake_worker(pool, ANSWER_TIME);
    pthread_mutex_unlock(&pool->lock);
    if (last && !later)
        instance_destroy(pool->executor, instance);
}

static struct instance *take_spare(struct pool *pool, struct shelf *shelf)
{
    for (bool first = true;; first = false) {
        pthread_mutex_lock(&pool->lock);
        shelf->lent += first;
        if (first && pool->executor->settings.policy->limits.tasks >= SPARES_NEED_TASKS)
            shelf->wanted = !shelf->wanted ? 1 : shelf->count ? shelf->wanted : SPARES;
        pool->idle_at = clock_now() + IDLE_TIME;
        /* One that is half built comes sooner than a new one. */
        shelf->waiting++;
        while (!shelf->count && shelf->building >= shelf->waiting)
            pthread_cond_wait(&pool->built, &pool->lock);
        shelf->waiting--;
        struct instance *instance = pop(&shelf->spares, &shelf->count);
        if (shelf->count + 1 < shelf->wanted && has_workers(pool))
            wake_worker(pool, 0);
        pthread_mutex_unlock(&pool->lock);
        if (!instance)
            return NULL;
        instance->users = 1;
        if (instance_is_current(pool->executor, instance))
            return instance;
        executor_return(pool->executor, instance);
    }
}

static struct instance *share_view(struct pool *pool, struct shelf *shelf)
{
    pthread_mutex_lock(&pool->lock);
    struct instance *instance = shelf->files;
    struct instance *stale =
        instance && !instance_is_current(pool->executor, instance) ? TAKE(shelf->files) : NULL;
    if (instance && !stale)
        instance->users++;
    pthread_mutex_unlock(&pool->lock);
    if (stale)
        executor_return(pool->executor, stale);
    return stale ? NULL : instance;
}

static struct shelf *find_shelf(struct pool *pool, const struct instance_request *request)
{
    if (!pool->executor->settings.spares || request->staged || (request->extra && request->extra->count) ||
        (request->removed_trees && request->removed_trees->count))
        return NULL;
    for (struct shelf *shelf = pool->shelves; shelf < pool->shelves + COUNT(pool->shelves); shelf++)
        if (shelf->request.write == request->write && shelf->request.git == request->git)
            return shelf;
    return NULL;
}

/* A spare, a shared view, or a new instance. */
static int take(struct pool *pool, const struct instance_request *request, struct instance **instance,
                struct error *error)
{
    struct shelf *shelf = find_shelf(pool, request);
    bool lends = shelf && request->kind == INSTANCE_COMMAND;
    if (lends && (*instance = take_spare(pool, shelf))) {
        (*instance)->shelf = shelf;
        return 0;
    }
    bool kept = shelf && request->kind == INSTANCE_FILES;
    if (kept && (*instance = share_view(pool, shelf)))
        return 0;
    int r = instance_build(pool->executor, request, kept, instance, error);
    pthread_mutex_lock(&pool->lock);
    if (r < 0 && lends)
        shelf->lent--;
    if (r == 0) {
        (*instance)->users = 1;
        (*instance)->shelf = lends ? shelf : NULL;
    }
    if (r == 0 && kept && !shelf->files) {
        shelf->files = *instance;
        (*instance)->users++;
    }
    pthread_mutex_unlock(&pool->lock);
    return r;
}

int executor_take(struct executor *executor, const struct instance_request *request,
                  struct instance **instance, struct error *error)
{
    int r = -ESTALE;
    for (int tries = 0; r == -ESTALE && tries < INSTANCE_TRIES; tries++) {
        if ((r = take(executor->pool, request, instance, error)) < 0 || request->kind != INSTANCE_COMMAND)
            return r;
        if ((r = protection_begin((*instance)->protection, error)) < 0)
            executor_return(executor, *instance);
    }
    return r;
}

void pool_free(struct pool *pool)
{
    if (!pool)
        return;
    pthread_mutex_lock(&pool->lock);
    pool->closing = true;
    wake_worker(pool, 0);
    pthread_mutex_unlock(&pool->lock);
    for (size_t i = 0; i < pool->worker_count; i++)
        pthread_join(pool->workers[i], NULL);
    fd_close(&pool->alarm);
    clear_shelves(pool);
    while (pool->retired)
        instance_destroy(pool->executor, pop(&pool->retired, &pool->retired_count));
    free(pool);
}
