/* Git's ignore rules, as gitignore(5) describes them. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/macros.h"

/* A larger file is not read, and rules beyond this many are not used. */
#define IGNORE_FILE_MAX (256 * KIB)
#define IGNORE_RULES_MAX 10000

struct ignore_rule {
    char *pattern;
    size_t base; /* the length of the path of the folder that it is for */
    bool negated, folders_only, anchored;
};

/* The rules for one folder: those of the folders above it first, since later ones win. A zeroed one is empty.
 */
struct ignore_rules {
    struct ignore_rule *items;
    size_t count;
    size_t first; /* those before this one belong to an outer repository */
};

/* Adds the lines of an ignore file that is for the folder with this absolute path. */
void ignore_parse(struct ignore_rules *rules, const char *folder, const char *text, size_t length);
/* Adds the rules of a folder on the way down. At the top of a repository, those of the outer one end, and the
 * user's own file in `home` and info/exclude come first. */
void ignore_enter(struct ignore_rules *rules, const char *folder, const char *home);
/* Enters the folders above this one, from the top of its repository. */
void ignore_enter_parents(struct ignore_rules *rules, const char *folder, const char *home);
/* Goes back to the rules of which `earlier` is a shallow copy. */
void ignore_leave(struct ignore_rules *rules, const struct ignore_rules *earlier);
/* Whether the rules ignore this absolute path, which is beneath all their folders. Whether a folder above it
 * is ignored is for the caller to ask. */
bool ignore_matches(const struct ignore_rules *rules, const char *path, bool folder);
void ignore_free(struct ignore_rules *rules);
