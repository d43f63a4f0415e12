#include "net/thread.h"

#include "base/thread.h"

/* Enough for the name service's modules, which are not ours. */
#define STACK_SIZE (1 * MIB)

int net_thread_start(pthread_t *thread, void *(*run)(void *), void *argument, struct error *error)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    int r = thread_start(thread, &attributes, run, argument);
    pthread_attr_destroy(&attributes);
    return r < 0 ? error_from(error, r, "start thread", "cannot start a thread for the network") : 0;
}
