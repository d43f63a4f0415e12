/* The working directory that one `terminal` call leaves to the next. */
#pragma once

#include <pthread.h>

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
    int input; /* the shell's standard input, which the caller closes; -1 if there is nothing to follow */
    char name[24];
};

/* Prepares to follow a script that may change its folder, and adds to the shell's environment. `startup` is
 * the operator's own BASH_ENV, or NULL. Returns a negative errno on failure. */
MUST_CHECK int tracker_begin(struct tracker *tracker, const char *script, const char *startup,
                             struct strv *environment);
/* Once the shell is dead: its last folder, to be freed, or NULL if it never moved. The path is untrusted. */
char *tracker_end(const struct tracker *tracker, int exchange_folder);
