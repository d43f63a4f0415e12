/* All decisions about protected paths: what a file tool is refused, what gets a mount, and what may not
 * remain after a call. Callers only carry the decisions out. Paths are absolute and clean. */
#pragma once

#include "workspace/workspace.h"

/* The most paths to cover. Each costs a mount in every sandbox, and so does each folder above it. */
#define COVERED_MAX 256

/* Why no tool may create or change this resolved path, or NULL if one may. It need not exist. The reason
 * completes "it is ...". Protected names count at any depth. */
const char *judge_refusal(const struct workspace *workspace, const char *path);

/* Whether a change to a path that is refused may be held for the operator instead: any that a call could
 * otherwise write, but for git metadata other than hooks. */
bool judge_may_hold(const struct workspace *workspace, const char *path);
/* Whether the path has a ".git" in it, beneath a root. */
bool judge_is_in_git_folder(const struct workspace *workspace, const char *path);
/* Whether it is ".git/hooks/NAME" of a work tree in a root. */
bool judge_is_hook(const struct workspace *workspace, const char *path);
bool judge_is_policy_file(const struct workspace *workspace, const char *path);

/* Whether an index of the tree must track this path, for the functions below. */
bool judge_follows(const struct workspace *workspace, const char *path);

/* Of the paths that an index follows, this many are to be covered by mounts. */
struct covers {
    struct strv protected, repositories;
};
/* `generated` is whether it lies in a folder that checkpoints leave out. */
void judge_add_cover(const struct workspace *workspace, const char *path, bool generated,
                     struct covers *covers);
/* Puts the shallowest first, and drops what there are too many of. */
void judge_limit_covers(struct covers *covers);

/* A path that changed during a call. */
struct judged_change {
    const char *path;
    mode_t before, after; /* 0 where nothing was there */
    bool generated;
};

/* What is known of that call. */
struct judged_writer {
    const struct strv *covered; /* what mounts kept it from changing; NULL if its stile was killed */
    bool git_write;
    bool alone; /* no other call or job ran meanwhile, and it was no job itself */
};

enum ruling {
    RULING_STAYS,
    RULING_REVERT,
    RULING_ADOPT,  /* a ".git" that stays, once it is harmless */
    RULING_REMOVE, /* a ".git" that goes to the quarantine */
};

enum ruling judge_change(const struct workspace *workspace, const struct judged_change *change,
                         const struct judged_writer *writer);
