/* Which version of each file the session last saw, so that no write rests on content that has changed. */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <sys/stat.h>

#include "base/json.h"

/* Up to this size a file is known by its content, so that `touch` is no change and an edit within one tick of
 * the clock is. A larger one is known by its first so many bytes, its size and its time of modification. */
#define VERSION_CONTENT_MAX MIB
/* Beyond this many files, the one that was seen longest ago is forgotten. */
#define SEEN_MAX 16384

struct version {
    char text[33];
};

/* `bytes` is the whole file, or at least its first VERSION_CONTENT_MAX bytes. */
struct version version_of(const struct stat *status, const char *bytes, size_t length);

struct seen {
    pthread_mutex_t lock;
    json_t *files;
};

enum freshness {
    FRESH, /* unchanged, or never seen */
    CHANGED_SINCE_READ,
    CHANGED_SINCE_WRITTEN, /* the session wrote it, and never read it */
};

void seen_init(struct seen *seen);
/* Paths are resolved. */
void seen_note_read(struct seen *seen, const char *path, const struct version *version);
void seen_note_written(struct seen *seen, const char *path, const struct version *version);
void seen_forget(struct seen *seen, const char *path);
enum freshness seen_check(struct seen *seen, const char *path, const struct version *version);
void seen_free(struct seen *seen);
