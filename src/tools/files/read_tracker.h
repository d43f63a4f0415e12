/* Which version of each file the session last saw, so that no write rests on content that has changed. */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <sys/stat.h>

#include "base/json.h"

/* A file up to this size is compared by content, so that `touch` does not count as a change, and an edit
 * within one tick of the clock does. A larger one is compared by this many bytes of its start, its size and
 * its modification time. */
#define STAMP_CONTENT_MAX MIB
/* Beyond this many files, the one that was seen longest ago is forgotten. */
#define READ_TRACKER_MAX 16384

struct file_stamp {
    char text[33];
};

/* `bytes` is the whole file, or at least its first STAMP_CONTENT_MAX bytes. */
struct file_stamp file_stamp_of(const struct stat *status, const char *bytes, size_t length);

struct read_tracker {
    pthread_mutex_t lock;
    json_t *files;
};

enum freshness {
    FRESH, /* unchanged, or never seen */
    CHANGED_SINCE_READ,
    CHANGED_SINCE_WRITTEN, /* the session wrote it, and never read it */
};

void read_tracker_init(struct read_tracker *read_tracker);
/* Paths are resolved. */
void read_tracker_note_read(struct read_tracker *read_tracker, const char *path,
                            const struct file_stamp *version);
void read_tracker_note_written(struct read_tracker *read_tracker, const char *path,
                               const struct file_stamp *version);
void read_tracker_forget(struct read_tracker *read_tracker, const char *path);
/* Of a file, or of all that a folder holds. */
void read_tracker_note_moved(struct read_tracker *read_tracker, const char *from, const char *to);
enum freshness read_tracker_check(struct read_tracker *read_tracker, const char *path,
                                  const struct file_stamp *version);
void read_tracker_free(struct read_tracker *read_tracker);
