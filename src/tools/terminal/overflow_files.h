/* The files in TOOL_EXCHANGE_FOLDER that hold long output. No cgroup counts them, so the oldest make way. */
#pragma once

#include <pthread.h>

#include "tools/terminal/capture.h"

#define SPILL_BYTES (16 * MIB)
/* A new file is begun only once those before it are within these bounds. */
#define SPILLS_KEPT 32
#define SPILLS_KEPT_BYTES (32 * MIB)

struct spills {
    pthread_mutex_t lock;
    int folder;            /* borrowed; -1 until spills_attach */
    unsigned oldest, next; /* the numbers of the files */
};

void spills_init(struct spills *spills);
void spills_attach(struct spills *spills, int folder);
/* For a capture. */
struct spill spills_offer(struct spills *spills);
void spills_free(struct spills *spills);
