/* A map's insides: a tree with one node for each part of an entry's path. Private to this folder. */
#pragma once

#include <pthread.h>

#include "base/strv.h"
#include "sandbox/landlock/map.h"

struct map_node {
    struct map_node *child, *sibling;
    const struct map_entry *entry; /* or NULL */
    bool is_pinned;
    bool is_made;      /* its entry's file exists */
    bool is_listed;    /* the folder above has something of this name */
    struct view seeds; /* what its entry, if that is scratch space, starts with */
    char name[];
};

/* Each costs a descriptor, and a system call for every file that is opened. */
#define HIDDEN_TRACKED_MAX 32

struct tracked_file {
    int pin;
    char *real;   /* where it was last seen */
    char *origin; /* the hidden path, until another file is tracked there */
    enum map_kind kind;
};

struct map {
    const struct map_scratch *scratch;
    char *own; /* its folder in the scratch folder */
    bool has_lower;
    const struct map_entry *mirror; /* or NULL */

    pthread_mutex_t lock; /* over the rest */
    struct map_node *root;
    struct map_entry *entries; /* newest first, with those that were replaced */
    bool has_files;
    unsigned generated;
    struct tracked_file hidden[HIDDEN_TRACKED_MAX];
    size_t hidden_count;
    unsigned hidden_moves;
    struct strv hidden_removed; /* their last names */
};

/* Makes it if need be. */
struct map_node *tree_reach(struct map *map, const char *path);
/* Takes over the entry's strings. */
struct map_entry *tree_put(struct map *map, struct map_entry entry);
struct map_entry *tree_put_generated(struct map *map, enum map_kind kind, const char *path, const char *text);
void tree_make_seed(int folder, const char *name, const struct view_entry *seed);
/* moved.c. `kind` is what stands in for it. */
bool tree_track_hidden(struct map *map, const char *real, enum map_kind kind);
void tracked_file_free(struct tracked_file *file);
/* With the lock held, or before the map is shared. */
MUST_CHECK int tree_find(struct map *map, const char *path, struct map_spot *spot);
/* Shows each thing in a folder of the host's, read-only, in the folder at `path`, but for those that an entry
 * stands in for. */
void tree_spread(struct map *map, const char *path, const struct map_entry *lower);
