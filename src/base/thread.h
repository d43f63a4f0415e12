#pragma once

#include <pthread.h>

#include "base/macros.h"

/* Starts a thread that takes no signals. `attributes` may be NULL. Returns a negative errno on failure. */
MUST_CHECK int thread_start(pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *),
                            void *argument);
