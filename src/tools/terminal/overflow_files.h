/* The files in TOOL_EXCHANGE_FOLDER that hold long output. No cgroup limits them, so the oldest are
 * deleted. */
#pragma once

#include <pthread.h>

#include "tools/terminal/capture.h"

#define OVERFLOW_FILE_BYTES (16 * MIB)
/* A new file is begun only once those before it are within these bounds. */
#define OVERFLOW_FILES_KEPT 32
#define OVERFLOW_FILES_KEPT_BYTES (32 * MIB)

struct overflow_files {
    pthread_mutex_t lock;
    int folder;            /* borrowed; -1 until overflow_files_attach */
    unsigned oldest, next; /* the numbers of the files */
};

void overflow_files_init(struct overflow_files *overflow_files);
void overflow_files_attach(struct overflow_files *overflow_files, int folder);
/* For a capture. */
struct overflow_file overflow_files_offer(struct overflow_files *overflow_files);
void overflow_files_free(struct overflow_files *overflow_files);
