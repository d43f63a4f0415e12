/* A repository's ledger lists, in order, what its local branches held and what calls brought into it. It is
 * kept beside the workspaces' folders, since several workspaces can share a repository. Functions return a
 * negative errno on failure. */
#pragma once

#include "git/plumbing.h"
#include "git/settings.h"
#include "git/table.h"

/* A ledger that has reached this size takes no more, so nothing newer can be told to be the user's own. */
#define GIT_LEDGER_BUDGET (16 * MIB)

/* Each line is one of these letters and a word. */
enum git_event {
    EVENT_BRANCH = 'b', /* a local branch of the host's was at this commit */
    EVENT_NAMED = 'n',  /* a call made a ref, a reflog or the state of an operation name this object */
    EVENT_STAGED = 's', /* a call staged the entry or the removal that has this digest */
    EVENT_OBJECT = 'o', /* a call wrote the object whose name starts so */
    EVENT_MADE = 'm',   /* a call made the repository */
};

/* Each returns a line without its line break, to be freed. A removal has mode 0 and the object "". */
char *git_event_staged(const char *path, unsigned mode, const char *object);
char *git_event_object(const char *object);

/* `common` is the real git folder. The lines are on disk when this returns. */
MUST_CHECK int git_ledger_add(const struct workspace *workspace, const char *common,
                              const struct strv *events);
/* Returns 1 if the ledger is full, otherwise 0. A missing one is empty. */
MUST_CHECK int git_ledger_read(const struct workspace *workspace, const char *common, struct strv *events);
bool git_ledger_exists(const struct workspace *workspace, const char *common);

/* Fills `branches` with the commit of each local branch, by its full name. It may leave some out. */
MUST_CHECK int git_list_branches(const struct git_store *store, const char *common, bool reftable,
                                 struct git_table *branches, struct error *error);
