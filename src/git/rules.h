/* Which files of a git folder a call may hand to the host, and with what in them. Pure, and linear in its
 * input. Whatever is not listed is foreign, so a file that a later git gives a meaning to does not pass. */
#pragma once

#include <stdbool.h>

#include "base/buf.h"
#include "git/table.h"

/* The most that is read of one file, and of all that one call changed. */
#define GIT_FILE_LIMIT (512 * MIB)

/* What the file HEAD holds where the refs are in a reftable. */
#define GIT_REFTABLE_HEAD "ref: refs/heads/.invalid\n"

/* What `git update-server-info` writes for clients that fetch plain files. */
#define GIT_REF_LIST "info/refs"
#define GIT_PACK_LIST "objects/info/packs"

enum git_kind {
    GIT_FOREIGN,
    GIT_INERT,  /* locks, caches and samples: neither dangerous nor worth carrying over */
    GIT_OBJECT, /* a loose object or part of a pack: see objects.h */
    GIT_LFS_OBJECT,
    GIT_DERIVED, /* computed from objects, and believed by git, which also does without it */
    GIT_REF,
    GIT_PACKED_REFS,
    GIT_CONFIG,
    GIT_INDEX,
    GIT_LOG,     /* grows at its end, so two writers can be merged */
    GIT_STATE,   /* two writers conflict */
    GIT_NOTEPAD, /* the last writer wins */
};

struct git_rule {
    enum git_kind kind;
    bool shared; /* belongs to the repository, not to one of its work trees */
    /* Whether the content is harmless. NULL if any is. */
    bool (*accepts)(const char *content);
    /* Instead: takes the harmful lines out, unless `before` had them too. Returns whether there were any. */
    bool (*cleans)(struct buf *content, const char *before);
    const char *folder;
    const char *const *names;
};

/* `path` is relative to a git folder, or to a linked worktree's folder in it. */
const struct git_rule *git_rule_find(const char *path);
bool git_rule_accepts(const struct git_rule *rule, const struct buf *content);

/* The length of the whole object name that the text starts with, or 0. */
size_t git_object_name_length(const char *text);
bool git_ref_name_valid(const char *name);
/* Whether git shows this ref's object in the place of another. */
bool git_ref_replaces(const char *name);
/* An object name or "ref: refs/...", with or without its newline. */
bool git_ref_value_valid(const char *content);

/* Adds each ref of a packed-refs file: its value is the object name and, after "\n^", what a tag leads to.
 * `peeled` gets whether the file promises the latter for every tag. False if the file is malformed. */
bool git_packed_refs_parse(const struct buf *text, struct git_table *refs, bool *peeled);
/* Leaves out the rows whose value is NULL. */
void git_packed_refs_write(const struct git_table *refs, bool peeled, struct buf *into);
