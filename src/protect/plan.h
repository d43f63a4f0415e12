/* What was found in the tree, and so what is covered and what is looked for afterwards. Making a plan
 * changes nothing, and lists only the top of each root and a few folders of settings. */
#pragma once

#include "base/nofollow.h"
#include "protect/endpoints.h"
#include "protect/protection.h"

enum protect_entry_kind {
    ENTRY_PROTECTED, /* covered read-only */
    ENTRY_HIDDEN,    /* covered by an empty file or folder */
    ENTRY_ENDPOINT,  /* a socket or named pipe: hidden too, but its owner may replace it without ending a call
                      */
    ENTRY_ABSENT,    /* protected, and not there to be covered */
    ENTRY_CONSULTED, /* the plan depends on its content, or on its absence */
};

struct protect_entry {
    enum protect_entry_kind kind;
    char *path; /* holds no link, unless its last part is one */
    const char *why;
    struct identity identity;
};

struct repository {
    char *tree;   /* the folder with the ".git" */
    char *common; /* the git folder with its objects, refs and config */
    bool main;    /* whether `common` holds this tree's HEAD and index too, unlike a linked worktree's */
};

/* Paths share their folders, so the last few are remembered while a plan is made. */
#define SIGHTING_COUNT 16
struct sighting {
    char *path;
    struct identity identity;
};

struct protect_plan {
    const struct workspace *workspace;
    bool write; /* without it nothing needs protecting, and only what is shown or hidden is looked for */
    struct protect_entry *entries;
    size_t entry_count;
    struct repository *repositories;
    size_t repository_count;

    struct strv not_bare;     /* writable roots that are not bare repositories, and must not become one */
    struct strv hints;        /* what may explain a failed command */
    struct strv obstacles;    /* the same, whatever its exit status */
    struct strv hook_folders; /* the one that the host's git uses, for each repository */
    struct strv included;     /* the files that their own settings always include */
    struct error error;       /* the first failure; planning goes on, so that each step need not check */
    struct sighting sightings[SIGHTING_COUNT];
    size_t looks;
    struct endpoints endpoints;
    struct strv name_folders, name_prefixes; /* see CLEANUP_NAME_FOLDER and CLEANUP_NAME_PREFIX */
};

/* `view`, which may be NULL, tells which hidden paths outside the roots would be visible. */
MUST_CHECK int protect_plan_make(const struct protection_request *request, const struct view *view,
                                 struct protect_plan *plan, struct error *error);
void protect_plan_free(struct protect_plan *plan);
#define AUTO_PROTECT_PLAN AUTO(protect_plan_free)
/* Whether git would take the folder itself for a git folder. */
bool git_looks_bare(const char *folder);

/* For the parts that contribute to a plan. Paths are absolute. */

void protect_plan_add(struct protect_plan *plan, enum protect_entry_kind kind, const char *path,
                      const char *why, const struct identity *identity);
/* Where a path leads, to be freed. With `why`, protects the links on the way. It need not exist. */
char *protect_plan_resolve(struct protect_plan *plan, const char *path, const char *why,
                           struct identity *identity);
/* Protects what a path leads to, and the links on the way, as far as a call could write them. */
void protect_plan_cover(struct protect_plan *plan, const char *path, const char *why);
/* Protects the targets of the links in a folder: hooks are often links to scripts elsewhere in the tree. */
void protect_plan_cover_links(struct protect_plan *plan, const char *path, const char *why);
/* Both of the above. */
void protect_plan_cover_with_links(struct protect_plan *plan, const char *path, const char *why);

/* repositories.c */
void protect_plan_repositories(struct protect_plan *plan, const struct protection_request *request);
/* The nearest folder above a path that has a ".git" and lies beneath a root, to be freed, or NULL. */
char *protect_nearest_tree(const struct workspace *workspace, const char *path);
/* Only what the host's tools run in one work tree. */
void protect_plan_work_tree(struct protect_plan *plan, const char *tree);
