/* Paths as text. Nothing here touches the file system. Returned strings are to be freed. */
#pragma once

#include <stdbool.h>

#include "base/strv.h"

/* `path` itself if it is absolute, otherwise beneath `base`. */
char *path_join(const char *base, const char *path);
/* The same, without ".", ".." or doubled and final slashes. `base` is absolute. */
char *path_clean(const char *base, const char *path);
/* The parent of a clean absolute path; "/" is its own. */
char *path_parent(const char *path);
const char *path_name(const char *path);
/* The part of `path` beneath `folder`: "" if they are equal, NULL if it is elsewhere. Both are clean. */
const char *path_beneath(const char *path, const char *folder);
/* Whether `folder` is the parent of `path`. Both are clean. */
bool path_is_child(const char *path, const char *folder);
/* The first of `folders` that is or contains `path`, or NULL. */
const char *path_within(const char *path, const struct strv *folders);
/* Whether `folder` is or contains any of `paths`. */
bool path_holds_any(const char *folder, const struct strv *paths);
/* Decodes a path from /proc/self/mountinfo, which writes a space as \040. */
char *path_from_mount_table(const char *field);

struct fd_path {
    char text[32];
};
/* "/proc/self/fd/N", for calls that take no descriptor, or no O_PATH one. Nothing is to be freed. */
struct fd_path path_of_fd(int fd);

/* Whether ".." stands nowhere after a name. There it means what a symlink makes it mean. */
bool path_climbs_only_at_start(const char *path);
