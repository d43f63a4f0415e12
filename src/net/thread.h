#pragma once

#include <pthread.h>

#include "base/error.h"

/* Starts a thread that takes no signals, with a small stack. */
MUST_CHECK int net_thread_start(pthread_t *thread, void *(*run)(void *), void *argument, struct error *error);
