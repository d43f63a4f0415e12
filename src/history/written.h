/* Learns from fanotify which files were written, whatever their names were. That tells a temporary file from
 * a short-lived hard link to a file that stays, which inotify cannot. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/buf.h"

struct written {
    int fd; /* negative where fanotify cannot do this */
    /* Inode numbers, as uint32_t, from the last collection and the one before: a write can be reported here
     * one collection before inotify's events for it are read. */
    struct buf numbers[2];
    bool lost[2];
};

void written_start(struct written *written);
/* Call it before listing the folder. `new_device` says that its file system has not been checked. */
void written_add(struct written *written, int folder, bool new_device);
/* Reads the events since the last time. */
void written_collect(struct written *written);
/* Whether written_includes can be trusted, which it prepares. */
bool written_is_complete(struct written *written);
/* Whether the file with this inode number may have been written. */
bool written_includes(const struct written *written, uint64_t inode);
void written_stop(struct written *written);
