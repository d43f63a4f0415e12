/* The working directory that one `terminal` call leaves to the next. */
#pragma once

#include <pthread.h>

#include "base/buf.h"
#include "base/strv.h"

struct directory {
    pthread_mutex_t lock;
    char *path;
};

void directory_init(struct directory *directory, const char *path);
/* To be freed. */
char *directory_get(struct directory *directory);
void directory_set(struct directory *directory, const char *path);
void directory_free(struct directory *directory);

/* Follows one shell from folder to folder. */
struct tracker {
    char name[24]; /* empty if there is nothing to follow */
};

/* If the script may change its folder, adds to the shell's startup file and returns true. */
bool tracker_begin(struct tracker *tracker, const char *script, struct buf *startup);
/* Once the shell is dead: its last folder, to be freed, or NULL if it never moved. The path is untrusted. */
char *tracker_end(const struct tracker *tracker, int exchange_folder);
