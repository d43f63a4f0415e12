#include "net/gate/asker.h"

#include <string.h>
#include <sys/eventfd.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/text.h"
#include "net/thread.h"

#define WAITING_MAX 16
#define ANSWERS_MAX 1024

struct asker {
    struct net_context *context;
    struct net_hooks hooks;
    void (*answered)(void *owner, const struct host_name *name);
    void *owner;
    struct strv approved, declined;
    struct host_name waiting[WAITING_MAX]; /* the first is being asked about */
    size_t count;
    struct source done;
    int cancel_fd;
    pthread_t thread;
    bool running;
    enum net_answer answer;
};

static void *ask(void *argument)
{
    struct asker *asker = argument;
    asker->answer = asker->hooks.ask(asker->hooks.context, asker->waiting[0].text, asker->cancel_fd);
    eventfd_write(asker->done.fd, 1);
    return NULL;
}

static void ask_first(struct asker *asker)
{
    struct error error;
    asker->answer = NET_NOBODY;
    asker->running = net_thread_start(&asker->thread, ask, asker, &error) == 0;
    if (!asker->running)
        eventfd_write(asker->done.fd, 1);
}

static void join(struct asker *asker)
{
    if (asker->running)
        pthread_join(asker->thread, NULL);
    asker->running = false;
}

static void take_answer(void *owner, uint32_t events)
{
    struct asker *asker = owner;
    struct host_name name = asker->waiting[0];
    eventfd_t ignored;
    (void)events;
    eventfd_read(asker->done.fd, &ignored);
    join(asker);
    if (asker->answer != NET_NOBODY) {
        strv_add(asker->answer == NET_YES ? &asker->approved : &asker->declined, name.text);
        net_journal_record(asker->context->journal, "net.asked",
                           json_pack("{ss sb}", "host", name.text, "approved", asker->answer == NET_YES));
    }
    memmove(asker->waiting, asker->waiting + 1, --asker->count * sizeof name);
    if (asker->count)
        ask_first(asker);
    asker->answered(asker->owner, &name);
}

int asker_open(struct net_context *context, const struct net_hooks *hooks,
               void (*answered)(void *owner, const struct host_name *name), void *owner, struct asker **asker,
               struct error *error)
{
    struct asker *made = xalloc(sizeof *made);
    made->context = context;
    made->hooks = *hooks;
    made->answered = answered;
    made->owner = owner;
    made->cancel_fd = eventfd(0, EFD_CLOEXEC);
    made->done = (struct source){made->cancel_fd < 0 ? -1 : eventfd(0, EFD_CLOEXEC), take_answer, made};
    int result = loop_add(&context->loop, &made->done, EPOLLIN, error);
    if (result < 0)
        asker_close(made);
    else
        *asker = made;
    return result;
}

enum net_answer asker_recall(const struct asker *asker, const struct host_name *name)
{
    if (asker && strv_has(&asker->approved, name->text))
        return NET_YES;
    return asker && strv_has(&asker->declined, name->text) ? NET_NO : NET_NOBODY;
}

bool asker_queue(struct asker *asker, const struct host_name *name)
{
    for (size_t i = 0; i < asker->count; i++)
        if (text_equal(asker->waiting[i].text, name->text))
            return true;
    if (asker->count == WAITING_MAX || asker->approved.count + asker->declined.count >= ANSWERS_MAX)
        return false;
    asker->waiting[asker->count++] = *name;
    if (asker->count == 1)
        ask_first(asker);
    return true;
}

void asker_close(struct asker *asker)
{
    if (!asker)
        return;
    if (asker->running)
        eventfd_write(asker->cancel_fd, 1);
    join(asker);
    loop_discard(&asker->context->loop, &asker->done);
    fd_close(&asker->cancel_fd);
    strv_free(&asker->approved);
    strv_free(&asker->declined);
    free(asker);
}
