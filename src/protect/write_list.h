/* The paths that a mediated call wrote, in the file from which the history tells its changes from the user's.
 * Any thread may use it. */
#pragma once

#include <pthread.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/table.h"
#include "model/writes.h"

struct write_list {
    pthread_mutex_t lock;
    int fd; /* -1 without a list: all that changes meanwhile then counts as the call's */
    off_t start;
    struct table listed;
};

/* Takes over the descriptor: see history_open_writes. */
void write_list_init(struct write_list *list, int fd);
void write_list_add(struct write_list *list, enum write_mark mark, const char *path);
void write_list_close(struct write_list *list);

/* For an agent's steps. Each accepts NULL. */

int64_t write_list_size(struct write_list *list);
/* The same, and from now on each path is listed anew, at once if its file is still open. Once the changes so
 * far are recorded, the second takes that much off the list, so that the user's later edits to those paths
 * are not the call's. */
int64_t write_list_restart(struct write_list *list);
void write_list_forget(struct write_list *list, int64_t size);
