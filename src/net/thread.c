#include "net/thread.h"

#include <signal.h>

/* Enough for the name service's modules, which are not ours. */
#define STACK_SIZE (1 * MIB)

int net_thread_start(pthread_t *thread, void *(*run)(void *), void *argument, struct error *error)
{
    pthread_attr_t attributes;
    sigset_t all, before;
    sigfillset(&all);
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int code = pthread_create(thread, &attributes, run, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
    return code ? error_from(error, -code, "start thread", "cannot start a thread for the network") : 0;
}
