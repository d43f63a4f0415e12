/* A view without mounts: a table that says where on the host each path is, and whether it may be changed. The
 * mediator and the file tools open everything through it, and follow no symlink as they do. So an entry holds
 * by its path, whatever the host puts there.
 *
 * What stile generates is made in the scratch folder when it is first looked at. A thread that uses a map has
 * the command's permissions, unless it adds to it. Paths are absolute and clean. Any thread may use a map. */
#pragma once

#include <limits.h>
#include <sys/types.h>

#include "base/error.h"
#include "model/view.h"

/* The kernel adds it to the path of an open file that was removed. */
#define UNNAMED_SUFFIX " (deleted)"

/* A session's folder for what its views need. It belongs to the user that commands run as. */
struct map_scratch {
    int folder;
    char *path;
    uid_t uid;
    gid_t gid;
};

enum map_kind {
    MAP_HOST,   /* a file or folder that is there */
    MAP_FOLDER, /* a new, empty folder */
    MAP_TEXT,   /* a new file */
    MAP_LINK,   /* a new symlink */
    /* Only the mediator opens these three. */
    MAP_DEVICE,
    MAP_PROC,
    MAP_TERMINALS,
};

/* It does not change once it is in a map. */
struct map_entry {
    enum map_kind kind;
    char *path, *real; /* in the view, and on the host */
    char *text;        /* MAP_TEXT and MAP_LINK */
    int dir;           /* `real` is `inner` beneath this, which may be AT_FDCWD */
    char *inner;
    bool owns_dir;
    bool is_writable;
    bool is_own;             /* stile makes the folders on the way to the entries inside */
    bool is_lower;           /* read-only, until map_copy_up puts a copy in its place */
    bool is_runnable;        /* Landlock lets the kernel start a program from here */
    bool is_always_followed; /* a link that passes for the folder that it leads to */
    bool is_scratch;         /* it has the mode of /tmp, though only the state folder leads to it */
    bool has_stile_sockets;
    struct map_entry *next;
};

/* Where a path is. */
struct map_spot {
    const struct map_entry *entry; /* the innermost that is or holds it */
    const char *rest;              /* the end of the path, beneath that entry */
    char inner[PATH_MAX];          /* relative to the entry's `dir` */
    bool is_entry, holds_entries;
    bool is_void; /* nothing can be there */
    struct map_node *node;
};

struct map;

/* map_plan.c. May sort the view and add to it. `number` is this map's alone in the scratch folder. Adds a
 * rule for each place that programs may be started from to the Landlock ruleset, unless that is -1. The map
 * must be freed even after a failure. */
MUST_CHECK int map_plan(struct view *view, const struct map_scratch *scratch, unsigned number, int ruleset,
                        struct map **map, struct error *error);
/* Puts the host's `source` at a path. Without one, what is there can no longer be renamed or removed. */
MUST_CHECK int map_add(struct map *map, const char *path, const char *source, bool writable,
                       struct error *error);
/* Accepts NULL. */
void map_free(struct map *map);

/* False for scratch space that nothing has looked at yet. */
bool map_is_made(struct map *map, const char *path);
/* The spot points into `path`. */
MUST_CHECK int map_find(struct map *map, const char *path, struct map_spot *spot);
/* The target of a symlink that stile generates, "" for a folder that is known to be none, and otherwise NULL.
 * It makes nothing. */
const char *map_link(struct map *map, const char *path);
/* -ELOOP if there is a symlink on the way, or at the end without O_NOFOLLOW. -EXDEV in /proc and /dev/pts. */
MUST_CHECK int map_open(const struct map_spot *spot, int flags);
/* The host's folder that holds it, and its name there, to be freed. */
MUST_CHECK int map_open_parent(const struct map_spot *spot, int flags, char **name);
/* Before a folder is listed: gives it something in the place of each entry. */
void map_fill(struct map *map, const struct map_spot *spot);
/* Before a change to a path in a disposable HOME. -EFBIG if there is much content to keep. */
MUST_CHECK int map_copy_up(struct map *map, const char *path, bool keeps_content);
/* Hides again what the host has renamed. Returns how often that has happened: what was opened before the
 * number rose must not be used. */
unsigned map_follow_hidden(struct map *map);
/* Whether a file of the host's that has lost this name may have been hidden. */
bool map_was_hidden(struct map *map, const char *real);
/* A folder in the scratch space that is in no view, open. */
MUST_CHECK int map_open_spare(struct map *map);
/* The view's path for one of the host's, to be freed. The view may show something else there. */
char *map_name(struct map *map, const char *real);
/* Puts what the folder above has at this path, read-only, in the place of an entry. It need not exist. */
void map_show_host(struct map *map, const char *path);
/* The same path of the view by way of its mirror, if that shows it. To be freed. */
char *map_name_in_mirror(const struct map *map, const char *path);
