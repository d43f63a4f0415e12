/* Which workspace a state folder belongs to, and whether that still exists. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/buf.h"

/* The note in a state folder. Its modification time is the workspace's last use. */
#define ORIGIN_FILE "origin"
#define ORIGIN_SIZE_MAX (16 * KIB)

struct origin {
    char *path;        /* the workspace; NULL if it is not known */
    char *mount;       /* the mount point that held it; NULL if it is not known */
    char *file_system; /* tells that file system from another at the same mount point */
};

enum presence {
    PRESENCE_UNKNOWN, /* the state folder does not say whose it is */
    PRESENCE_EXISTS,
    PRESENCE_UNREACHABLE, /* its disk may only be unmounted, or a directory above it is closed */
    PRESENCE_DELETED,
};

/* The name of a workspace's state folder, to be freed: the start of its own name, and a hash of its path. */
char *origin_folder_name(const char *path);
bool origin_is_folder_name(const char *name);

/* Describes a workspace that exists. */
void origin_observe(const char *path, struct origin *origin);
void origin_encode(const struct origin *origin, struct buf *into);
/* False for a damaged note, or one of another version. */
bool origin_decode(const char *bytes, size_t length, struct origin *origin);
/* Leaves the note in the open state folder, and marks it as used now. */
MUST_CHECK int origin_save(int folder, const struct origin *origin);
/* False if the folder has no note that fits its name. */
bool origin_load(int folder, const char *name, struct origin *origin);
/* `last_use` is in seconds since 1970. */
enum presence origin_presence(const struct origin *origin, long long last_use);
void origin_free(struct origin *origin);
#define AUTO_ORIGIN AUTO(origin_free)

/* For a folder without a note: looks in its files for a path that has this folder name. Returns it, to be
 * freed, or NULL. */
char *origin_recover(int folder, const char *name);
/* The same, in any bytes. */
char *origin_find_in(const char *bytes, size_t length, const char *name);
/* The same, among the entries that `parent` has or may have had. */
char *origin_guess(const char *parent, const char *name);
