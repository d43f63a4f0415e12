/* What was at a path at one time, and sets of changes between two such versions. */
#pragma once

#include <stdbool.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/macros.h"
#include "base/table.h"

#define HASH_SIZE 32

/* These values are stored. */
enum version_flag {
    VERSION_KEPT = 1 << 0,       /* the store holds the content, or the link's target, under `hash` */
    VERSION_RACY = 1 << 1,       /* read so soon after a write that another might leave the same times */
    VERSION_BUSY = 1 << 2,       /* open for writing, and so perhaps mapped */
    VERSION_LINKED = 1 << 3,     /* a file with several names */
    VERSION_LEFT_OUT = 1 << 4,   /* a dependency or build folder, or something in one */
    VERSION_REPOSITORY = 1 << 5, /* a ".git": never entered, stored or restored */
    VERSION_UNLISTED = 1 << 6,   /* a folder that could not be listed */
    VERSION_BLIND = 1 << 7,      /* the same, where a command may still change things */
    VERSION_OPAQUE = 1 << 8,     /* in an overlay's upper folder: it hides the folder beneath */
    VERSION_OVERSIZED = 1 << 9,  /* a folder that git ignores, left out because the tree exceeds the budget */
};

/* A zeroed version says that nothing was there. */
struct version {
    uint32_t mode; /* with the file type */
    uint32_t uid, gid, flags;
    /* Zero for folders. The times are in nanoseconds. */
    uint64_t size, inode;
    int64_t modified, touched;
    unsigned char hash[HASH_SIZE];
};

struct version version_from(const struct stat *status);
/* Whether it is a file or a link, and not a repository's. */
bool version_has_content(const struct version *version);
/* Whether it is a folder that the index enters. */
bool version_is_folder(const struct version *version);
/* Whether both are one file that was not written in between, as far as its size and time tell. */
bool version_same_file(const struct version *left, const struct version *right);
/* A text that is equal for two files if version_same_file holds. To be freed. */
char *version_file_key(const struct version *version);
/* Whether type and content are equal. Content that is not kept is judged by version_same_file. */
bool version_same_content(const struct version *left, const struct version *right);
/* Whether type, content and mode are equal. */
bool version_same(const struct version *left, const struct version *right);
/* Whether the store has all that is needed to bring it back. */
bool version_is_restorable(const struct version *version);
void version_take_content(struct version *version, const struct version *from);

struct change {
    struct version before, after;
    char path[]; /* absolute */
};

/* Whether only its ctime shows that a file without a copy changed. It may have been written, and its time put
 * back. */
bool change_is_unverifiable(const struct change *change);

/* A zeroed one is empty. */
struct changes {
    struct table table;
};

struct change *changes_get(const struct changes *changes, const char *path);
/* Adds or replaces. */
struct change *changes_put(struct changes *changes, const char *path, const struct version *before,
                           const struct version *after);
/* Adds a later change: the first `before` stays, and a path that is as it was leaves the set. */
void changes_extend(struct changes *changes, const char *path, const struct version *before,
                    const struct version *after);
void changes_remove(struct changes *changes, const char *path);
/* Each folder comes before what is in it. Ends in NULL. The array is to be freed. */
struct change **changes_sorted(const struct changes *changes);
void changes_free(struct changes *changes);
#define AUTO_CHANGES AUTO(changes_free)

static inline size_t changes_count(const struct changes *changes)
{
    return changes->table.count;
}
