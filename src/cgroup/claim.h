/* Cgroup folders that have an owner: made, held, removed, and swept once their owner has died. */
#pragma once

#include <stdint.h>

#include "base/macros.h"

/* "stile-" and 16 hexadecimal digits, at random. */
struct claim_name {
    char text[24];
};
struct claim_name claim_name(void);

/* Makes a cgroup, and returns the descriptor whose life keeps sweepers away from it. -EAGAIN: a sweeper came
 * between the making and the holding, so try another name. */
MUST_CHECK int claim_make(int parent, const char *name);
/* Removes a cgroup and those beneath it, killing what is inside. Waits for that until the deadline. */
MUST_CHECK int claim_remove(int parent, const char *name, int64_t deadline);
/* Removes every claim in `parent` that nobody holds. */
void claim_sweep(int parent);
