/* Shared by the files that land a private git folder. git_land.c has the theory. */
#pragma once

#include "git/lock.h"
#include "git/rules.h"
#include "workspace/cleanup.h"
#include "workspace/quarantine.h"

struct version {
    bool present;
    struct buf bytes;
};

struct change {
    char *path;
    enum git_kind kind;
    struct version base, mine; /* `mine` becomes what is to be written */
    struct timespec time;      /* of `mine` */
    char *tree;                /* for an index: its work tree */
    bool optional;             /* only tidying, so it is skipped if the host has been there */
    bool locked, skipped;
};

struct landing {
    struct aside *aside;
    const struct duties *duties;
    const char *common, *main_tree;
    int real, base, mine;
    struct listing base_files, my_files;
    struct git_locks locks;
    struct change *changes;
    size_t count, room; /* `room` is how many more bytes may be read */
    size_t hash_size;
    struct strv dropped; /* what will not land, though the rest does */
    struct strv news;    /* notes that hold only if it does land */
    struct error error;  /* why nothing lands */

    struct git_table my_packed, their_packed;
    bool my_peeled, their_peeled, packed_changed;
};

/* Each returns a negative errno and fills the landing's error. */
#define landing_stop(landing, code, ...) error_set(&(landing)->error, code, "", __VA_ARGS__)
MUST_CHECK int landing_read(struct landing *landing, int folder, const char *path, struct version *version);
struct change *landing_add(struct landing *landing, const char *path, enum git_kind kind);
bool version_equal(const struct version *left, const struct version *right);
void version_free(struct version *version);
#define AUTO_VERSION AUTO(version_free)

/* git_land_changes.c: compares "mine" with "base". */
MUST_CHECK int landing_collect(struct landing *landing);

/* git_land_refs.c. A ref is compared by value, whether it is loose or packed. */
MUST_CHECK int landing_collect_refs(struct landing *landing);
/* Locks and reads the real packed-refs, if any ref changes. */
MUST_CHECK int landing_lock_packed(struct landing *landing);
MUST_CHECK int landing_read_ref(struct landing *landing, const char *name, struct version *theirs);
/* Once all refs are locked: takes deleted ones out of packed-refs, and packs those that the call packed. */
MUST_CHECK int landing_write_packed(struct landing *landing);

/* git_land_index.c: checks a changed index, and makes the repositories that it links to harmless. */
MUST_CHECK int landing_check_index(struct landing *landing, struct change *change);
bool landing_same_staged(const struct landing *landing, const struct version *left,
                         const struct version *right);
