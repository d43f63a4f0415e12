/* Tells the supervisor where commands try to connect, so that it can explain a port that is refused. */
#pragma once

#include <stdint.h>

/* The handler for a struct source, which is its own `owner`, whose raw socket receives TCP packets. */
void attempts_read(void *owner, uint32_t events);
