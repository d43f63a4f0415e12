/* A mediator hands its task to the network's thread, and waits for the answer. */
#include "net/dialer.h"

#include <errno.h>
#include <pthread.h>
#include <string.h>
#include <sys/eventfd.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "net/gate/gate.h"

/* Of sockets for lookups that the gate has not taken yet. */
#define UNSENT_MAX 128

struct dialer_task {
    const struct address *address; /* NULL for a socket of lookups */
    uint16_t port;
    int socket; /* -1 to ask only */
    int result;
    bool is_done;
};

struct net_dialer {
    struct dialer for_commands;
    struct net_context *context;
    struct net_relay *relay;
    struct resolver *resolver;
    struct source wake;

    pthread_mutex_t lock; /* over the rest */
    pthread_cond_t progress;
    struct dialer_task *task;
    bool is_stopped;
};

static int explain_refusal(const struct net_dialer *dialer, const struct address *address, uint16_t port)
{
    uint32_t ipv4;
    memcpy(&ipv4, address->bytes + IPV4_PREFIX / 8, sizeof ipv4);
    if (address_is_loopback(address) ||
        (address_is_ipv4(address) &&
         resolver_attempt(dialer->resolver, &(struct gate_request){REQUEST_ATTEMPT, ipv4, port})))
        return -ECONNREFUSED;
    net_journal_report_unroutable(dialer->context->journal, false);
    return -ENETUNREACH;
}

static void perform(const struct net_dialer *dialer, struct dialer_task *task)
{
    struct gate *gate = dialer->context->gate;
    if (!task->address && gate_unsent_sockets(gate) < UNSENT_MAX)
        gate_send(gate, &(struct gate_command){COMMAND_SERVE_DNS}, fd_take(&task->socket), -1);
    else if (task->address)
        task->result = relay_admit(dialer->relay, task->address, task->port, fd_take(&task->socket));
    if (task->address && task->result == -ENOENT)
        task->result = explain_refusal(dialer, task->address, task->port);
}

static void take_task(void *owner, uint32_t events)
{
    struct net_dialer *dialer = owner;
    (void)events;
    eventfd_read(dialer->wake.fd, &(eventfd_t){0});
    pthread_mutex_lock(&dialer->lock);
    struct dialer_task *task = TAKE(dialer->task);
    if (task) {
        perform(dialer, task);
        task->is_done = true;
    }
    pthread_cond_broadcast(&dialer->progress);
    pthread_mutex_unlock(&dialer->lock);
}

static int submit(struct net_dialer *dialer, struct dialer_task task)
{
    pthread_mutex_lock(&dialer->lock);
    while (dialer->task && !dialer->is_stopped)
        pthread_cond_wait(&dialer->progress, &dialer->lock);
    dialer->task = dialer->is_stopped ? NULL : &task;
    eventfd_write(dialer->wake.fd, 1);
    while (!task.is_done && !dialer->is_stopped)
        pthread_cond_wait(&dialer->progress, &dialer->lock);
    if (dialer->task == &task)
        dialer->task = NULL;
    pthread_mutex_unlock(&dialer->lock);
    fd_close(&task.socket);
    return task.is_done ? task.result : -ENETDOWN;
}

static int check(void *dialer, const struct address *address, uint16_t port)
{
    return submit(dialer, (struct dialer_task){address, port, -1});
}

static void carry(void *dialer, const struct address *address, uint16_t port, int socket)
{
    submit(dialer, (struct dialer_task){address, port, socket});
}

static void resolve(void *dialer, int socket)
{
    submit(dialer, (struct dialer_task){.socket = socket});
}

int dialer_open(struct net_context *context, struct net_relay *relay, struct resolver *resolver,
                struct net_dialer **dialer, struct error *error)
{
    struct net_dialer *made = *dialer = xalloc(sizeof *made);
    *made = (struct net_dialer){{check, carry, resolve, made},
                                context,
                                relay,
                                resolver,
                                {eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), take_task, made},
                                PTHREAD_MUTEX_INITIALIZER,
                                PTHREAD_COND_INITIALIZER};
    return loop_add(&context->loop, &made->wake, EPOLLIN, error);
}

void dialer_stop(struct net_dialer *dialer)
{
    if (!dialer)
        return;
    loop_remove(&dialer->context->loop, &dialer->wake);
    pthread_mutex_lock(&dialer->lock);
    dialer->is_stopped = true;
    pthread_cond_broadcast(&dialer->progress);
    pthread_mutex_unlock(&dialer->lock);
}

void dialer_free(struct net_dialer *dialer)
{
    if (dialer)
        fd_close(&dialer->wake.fd);
    free(dialer);
}

const struct dialer *dialer_for_commands(const struct net_dialer *dialer)
{
    return &dialer->for_commands;
}
