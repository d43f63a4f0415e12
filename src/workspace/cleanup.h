/* What has to be done when a call ends, kept in the state folder so that another stile can do it if this one
 * is killed. A journal's file is locked for as long as its owner lives. */
#pragma once

#include <stdatomic.h>

#include "base/buf.h"
#include "workspace/workspace.h"

#define JOURNAL_LIMIT (16 * MIB)

/* Lists of absolute paths. */
enum cleanup_kind {
    CLEANUP_ABSENT,    /* move it aside if it appears */
    CLEANUP_NEW_GIT,   /* the same for a ".git", but a repository may stay once it is harmless */
    CLEANUP_NOT_BARE,  /* must not become a bare repository */
    CLEANUP_SYNC,      /* a git folder that the call saw a private folder in the place of */
    CLEANUP_MAIN_TREE, /* for each of those, the work tree whose HEAD and index may land there, or "" */
    CLEANUP_COVERED,   /* a protected path, which a checkout cannot have changed */
    CLEANUP_WRITABLE,  /* what the call could write */
    /* Journals store these by number, so new kinds go last. */
    CLEANUP_NAME_FOLDER,    /* a root, or the target of a link such as ".vscode": look there for new protected
                               names */
    CLEANUP_NAME_PREFIX,    /* for each of those, its name relative to the root: "" or ".vscode" */
    CLEANUP_NAME_KNOWN,     /* covered during the call, so whatever is there is not the call's */
    CLEANUP_SURVEY,         /* no index of the tree follows the call, so look here for new repositories */
    CLEANUP_PRIVATE,        /* for each of CLEANUP_SYNC, the place of its private folder */
    CLEANUP_GIT_WRITE,      /* the workspace, if the call had git:write */
    CLEANUP_UNCOVERED,      /* protected, but in a worktree that the call is to remove */
    CLEANUP_UNCOVERED_FILE, /* each file in those, after its identity */
    CLEANUP_REPO,           /* under --repo, the work tree above the workspace */
    CLEANUP_MEDIATED,       /* the workspace, if the mediator performed the call's writes */
    CLEANUP_OWN_GIT,        /* each ".git" that such a call made */
    CLEANUP_HELD_NEW,       /* a new file that is held, so that only the index may have it */
    CLEANUP_BARE_MADE,      /* each HEAD that a mediated call made outside a ".git" */
    CLEANUP_BARE_TOUCHED,   /* each such HEAD beside which it wrote a hook or settings */
    CLEANUP_BARE_KNOWN,     /* the HEAD of each bare repository that calls had made when this one began */
    CLEANUP_BORROWER,       /* a folder outside a ".git" that a mediated call gave git's list of alternates */
    CLEANUP_MOVED_TREE,     /* where a mediated call moved a work tree that an earlier one made */
    CLEANUP_COUNT,
};

struct cleanup {
    struct strv of[CLEANUP_COUNT];
    atomic_bool is_mediated; /* for the threads that read it while the call runs */
};

void cleanup_encode(const struct cleanup *cleanup, struct buf *into);
/* False for another version's format. A torn last record is left out. */
bool cleanup_decode(const char *bytes, size_t length, struct cleanup *cleanup);
/* For a mediated call, which made no protected name: what has appeared is the user's, and is not looked for.
 */
void cleanup_keep_own(struct cleanup *cleanup);
void cleanup_free(struct cleanup *cleanup);
#define AUTO_CLEANUP AUTO(cleanup_free)

struct journal {
    int fd;
    char *path;    /* NULL while there is no file */
    char *folder;  /* for its drafts; the first release kept private git folders there. Whoever needs it makes
                      it */
    int64_t begun; /* when it was first written, in the file system's nanoseconds */
};

/* Makes an empty journal, unless it is open already. */
MUST_CHECK int journal_open(struct journal *journal, const struct workspace *workspace, struct error *error);
MUST_CHECK int journal_append(struct journal *journal, const struct cleanup *cleanup, struct error *error);
/* Says that all in it has been done. That is quicker than removing it, which journal_close does later. */
void journal_finish(struct journal *journal);
/* Takes over the journal of this name if its owner is dead. */
bool journal_inherit(struct journal *journal, const char *folder, const char *name, struct cleanup *cleanup);
/* Where a workspace's journals are; to be freed. */
char *journal_folder(const struct workspace *workspace);
/* Lets go of the journal. Unless it is `done`, it stays for protection_sweep. */
void journal_close(struct journal *journal, bool done);
