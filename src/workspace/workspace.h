/* Where a session works, with every path resolved. It does not change once it is open. */
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "base/strv.h"
#include "model/command.h"

struct workspace {
    char *path;           /* the workspace itself */
    struct strv roots;    /* the workspace, then each further root */
    struct strv writable; /* what a call that may write can write: the roots, or the listed parts of them */
    struct strv read;     /* shown read-only */
    struct strv hidden;   /* may name paths that do not exist */
    struct strv protect;  /* literal paths, absolute and clean; links in them are not resolved */
    struct strv protect_globs; /* as written; relative ones are beneath `path` */
    struct strv policy_files;  /* those of `protect` that the policy is read from */
    struct strv links;         /* links on the way to what the operator named, and to HOME */
    struct strv way;     /* the links in `spelling`. Unlike the others, they do not make what is beneath them
                            count as visible */
    char *repo;          /* under --repo, the work tree above the workspace, which `read` has too; or NULL */
    const char *alias;   /* under --mount-at, where views show the workspace too; or NULL */
    char *spelling;      /* otherwise its path through the caller's symlinks; or NULL */
    char *home;          /* the caller's HOME, where the private one is mounted */
    char *home_spelling; /* the same through the caller's symlinks, or NULL */
    char *state_root;    /* $XDG_STATE_HOME/stile, which no call can see */
    char *state;         /* this workspace's folder in it, mode 0700 */
    int state_lock;      /* that folder, open and locked so that it is not pruned meanwhile */
    uid_t uid;           /* who commands run as: the caller, or for root the workspace's owner */
    gid_t gid;
    struct helper_runner runner; /* set by the session that works here */
};

/* What the operator asked for; see struct policy. */
struct workspace_request {
    const char *path, *home, *alias;
    const struct strv *add_dirs, *writable, *read, *hide, *protect, *policy_files;
    bool repo;
};

MUST_CHECK int workspace_open(const struct workspace_request *request, struct workspace *workspace,
                              struct error *error);
/* Whether workspace_open refuses this folder as the workspace because of what it contains, as it does HOME.
 */
bool workspace_is_too_wide(const char *path, const char *home);
/* The work tree that the workspace is a subfolder of, to be freed. NULL if there is none that git would trust
 * and that lies apart from HOME or beneath it. */
char *workspace_find_repo(const struct workspace *workspace);
bool workspace_is_repo(const struct workspace *workspace, const char *tree);
/* The name of `uid`, to be freed. A name service can be slow, so it is not asked before a sandbox starts. */
char *workspace_user(const struct workspace *workspace);
/* What in `roots` decides where `path` leads: a symlink on the way, or the place itself. To be freed; NULL if
 * there is nothing. */
char *workspace_reaches(const struct strv *roots, const char *path);
/* An absolute path with the alias or the spelling at its start replaced by the workspace. To be freed. */
char *workspace_from_alias(const struct workspace *workspace, const char *path);
/* The reverse, for the alias alone. */
char *workspace_to_alias(const struct workspace *workspace, const char *path);
void workspace_close(struct workspace *workspace);
