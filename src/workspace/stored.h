/* The state directory as a whole: one folder for each workspace. Whoever uses a folder holds a shared flock
 * on it, and whoever removes from it an exclusive one. */
#pragma once

#include "base/error.h"
#include "base/strv.h"
#include "workspace/origin.h"
#include "workspace/usage.h"

/* The parts of a workspace's folder. */
#define STORED_AUDIT "audit"
#define STORED_HISTORY "history"
#define STORED_HOME "home"
#define STORED_LAYERS "layers.v1" /* what commands added to the host's caches */
#define STORED_QUARANTINE "aside"
#define STORED_WEB "web"
#define STORED_JOURNALS "guards"
#define STORED_GIT "git.v1"
#define STORED_HELD "held.v1"
#define STORED_WRITES "writes.v1"
#define STORED_SESSIONS                                                                                 \
    "sessions.v1"                 /* a folder for each running session that has credentials or an agent \
                                   */
#define STORED_AGENTS "agents.v1" /* what each agent's profile keeps */
#define STORED_BLANK "blank"
#define STORED_BLANK_FOLDER "blank-folder"
#define STORED_TURNS "turns"                 /* an empty file that mediators lock */
#define STORED_PRESENCE "presence"           /* and another */
#define STORED_SETTINGS_LOCK "settings-lock" /* and one for the git settings that commands have set */
#define STORED_REPLACED "replaced.v1"
#define STORED_SHOWN "shown.v1" /* which held edits `stile held` last showed */
#define STORED_MARKS "verdicts.v1"
#define STORED_GITLINKS "gitlinks.v1" /* the repositories that calls made. "gitlinks.v2" is only a cache */
#define STORED_HOME_BUDGET "home-budget.v1"
#define STORED_NOTICE "notice.v1" /* what a prune had to say about the private HOME */
#define STORED_LOSSES "losses.v1" /* and what it removed from the quarantine */
/* Beside the workspaces' folders. */
#define STORED_LEDGERS "ledgers.v1"

/* $XDG_STATE_HOME/stile as it is written, with no symlink resolved; to be freed. */
char *stored_root(const char *home);

/* Makes the folder of the workspace `path`, notes whose it is and that it is used now. Returns a descriptor
 * that keeps anything in it from being pruned while it is open. */
MUST_CHECK int stored_claim(const char *folder, const char *path, struct error *error);

/* One workspace's folder. */
struct stored {
    char *name, *folder;
    struct origin origin;
    bool noted; /* the origin was read, and not worked out */
    enum presence presence;
    bool in_use;
    long long last_use;  /* seconds since 1970 */
    struct usages parts; /* sized only after stored_measure */
};

struct stored_list {
    struct stored *items; /* the last used first */
    size_t count;
};

/* `hints` are directories that may hold, or have held, a workspace whose folder has no note. */
MUST_CHECK int stored_list(const char *root, const struct strv *hints, struct stored_list *list,
                           struct error *error);
void stored_list_free(struct stored_list *list);
/* Fills in the parts' sizes, and gives their sum. */
uint64_t stored_measure(struct stored *stored);

struct stored_lock {
    int folder, history;
};

/* Keeps every stile out of the folder. -EWOULDBLOCK if one is in it. It is to be unlocked either way. */
MUST_CHECK int stored_lock(const char *folder, struct stored_lock *lock);
void stored_unlock(struct stored_lock *lock);
