/* Instances that are made before they are needed and destroyed after their call has returned, on a thread of
 * their own. Without `spares` there is no such thread, and all happens at once. */
#include "executor/state.h"

#include <errno.h>
#include <signal.h>

#include "base/alloc.h"

/* Spares of each kind. */
#define SPARES 2
/* A spare has one process in the session's cgroup. Under a tight limit the command needs that room. */
#define SPARES_NEED_TASKS 64
/* If more instances than this wait to be destroyed, their calls do it themselves. */
#define RETIRED_MAX 4

/* For calls that may write, or for those that may not. */
struct shelf {
    struct instance *spares;
    unsigned count;
    bool wanted;
    struct instance *files; /* the view that the file tools share */
};

struct pool {
    struct executor *executor;
    pthread_mutex_t lock;
    pthread_cond_t work;
    pthread_t thread;
    bool started, closing;
    struct shelf shelves[2];
    struct instance *retired;
    unsigned retired_count;
};

struct pool *pool_new(struct executor *executor)
{
    struct pool *pool = xalloc(sizeof *pool);
    *pool = (struct pool){executor, .lock = PTHREAD_MUTEX_INITIALIZER, .work = PTHREAD_COND_INITIALIZER};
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

/* These run with the lock held, release it while they work, and return whether there was any to do. */

static bool restock(struct pool *pool, bool write)
{
    struct shelf *shelf = &pool->shelves[write];
    struct instance *instance = NULL;
    struct error error;
    if (!shelf->wanted || shelf->count >= SPARES || pool->closing)
        return false;
    pthread_mutex_unlock(&pool->lock);
    struct instance_request request = {.write = write};
    if (executor_check_fatal(pool->executor, &error) < 0 ||
        instance_build(pool->executor, &request, true, &instance, &error) < 0)
        instance = NULL;
    pthread_mutex_lock(&pool->lock);
    /* After a failure the next call builds its own instance, and so reports why. */
    if (instance)
        push(&shelf->spares, &shelf->count, instance);
    else
        shelf->wanted = false;
    return true;
}

static bool destroy_retired(struct pool *pool)
{
    struct instance *instance = pop(&pool->retired, &pool->retired_count);
    if (!instance)
        return false;
    pthread_mutex_unlock(&pool->lock);
    instance_destroy(pool->executor, instance);
    pthread_mutex_lock(&pool->lock);
    return true;
}

static void *keep(void *argument)
{
    struct pool *pool = argument;
    pthread_mutex_lock(&pool->lock);
    while (!pool->closing)
        if (!destroy_retired(pool) && !restock(pool, false) && !restock(pool, true) && !pool->closing)
            pthread_cond_wait(&pool->work, &pool->lock);
    pthread_mutex_unlock(&pool->lock);
    return NULL;
}

static bool has_thread(struct pool *pool)
{
    sigset_t all, before;
    if (pool->started || !pool->executor->settings.spares)
        return pool->started;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pool->started = pthread_create(&pool->thread, NULL, keep, pool) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return pool->started;
}

void executor_return(struct executor *executor, struct instance *instance)
{
    struct pool *pool = executor->pool;
    pthread_mutex_lock(&pool->lock);
    bool last = --instance->users == 0;
    /* A one-shot session is about to close, and does it then, after the result is out. */
    bool later = last && !instance->staged && pool->retired_count < RETIRED_MAX &&
                 (has_thread(pool) || !executor->settings.shared);
    if (later) {
        push(&pool->retired, &pool->retired_count, instance);
        pthread_cond_signal(&pool->work);
    }
    pthread_mutex_unlock(&pool->lock);
    if (last && !later)
        instance_destroy(pool->executor, instance);
}

static struct instance *take_spare(struct pool *pool, struct shelf *shelf)
{
    for (;;) {
        pthread_mutex_lock(&pool->lock);
        struct instance *instance = pop(&shelf->spares, &shelf->count);
        shelf->wanted =
            pool->executor->settings.policy->limits.tasks >= SPARES_NEED_TASKS && has_thread(pool);
        /* While there is one more, restocking waits for the call to end, and does not compete with it. */
        if (!shelf->count)
            pthread_cond_signal(&pool->work);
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

/* A spare, a shared view, or a new instance. */
static int take(struct pool *pool, const struct instance_request *request, struct instance **instance,
                struct error *error)
{
    struct shelf *shelf = &pool->shelves[request->write];
    bool ordinary = pool->executor->settings.spares && !request->git_write && !request->staged &&
                    !(request->extra && request->extra->count);
    if (ordinary && request->kind == INSTANCE_COMMAND && (*instance = take_spare(pool, shelf)))
        return 0;
    bool kept = ordinary && request->kind == INSTANCE_FILES;
    if (kept && (*instance = share_view(pool, shelf)))
        return 0;
    int r = instance_build(pool->executor, request, kept, instance, error);
    if (r < 0)
        return r;
    pthread_mutex_lock(&pool->lock);
    (*instance)->users = 1;
    if (kept && !shelf->files) {
        shelf->files = *instance;
        (*instance)->users++;
    }
    pthread_mutex_unlock(&pool->lock);
    return 0;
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
    pthread_cond_signal(&pool->work);
    pthread_mutex_unlock(&pool->lock);
    if (pool->started)
        pthread_join(pool->thread, NULL);
    for (size_t i = 0; i < COUNT(pool->shelves); i++) {
        struct shelf *shelf = &pool->shelves[i];
        instance_destroy(pool->executor, shelf->files);
        while (shelf->spares)
            instance_destroy(pool->executor, pop(&shelf->spares, &shelf->count));
    }
    while (pool->retired)
        instance_destroy(pool->executor, pop(&pool->retired, &pool->retired_count));
    free(pool);
}
