/* Runs git's own plumbing in a sandbox. Its repository is made up by stile from the parts that are named
 * here, so it obeys no setting, hook or ref that a call or the user wrote. */
#pragma once

#include "base/buf.h"
#include "workspace/workspace.h"

/* The most that is read of an answer. */
#define GIT_ANSWER_LIMIT (256 * MIB)

/* Host folders, each of which may be NULL. */
struct git_store {
    const struct workspace *workspace;
    size_t hash_size;
    const char *objects;  /* the object folder, without its alternates and commit graph */
    bool writable;        /* whether git may add to `objects` */
    const char *borrowed; /* a further, trusted object folder, with its alternates */
    const char *reftable;
    bool writable_refs;       /* whether git may change `reftable` */
    const char *index_folder; /* writable, and holds "index" */
    const char *shallow;      /* the text of a "shallow" file */
    uint64_t size;            /* bytes that git has to read, which earn it more time */
};

/* The time that a command gets. */
#define GIT_PATIENCE (60 * SECOND)
#define GIT_PATIENCE_PER_MIB SECOND

/* `arguments` follow "git" and end with NULL. Fails with git's own message unless it exits with 0, and with
 * -ENOSYS where no sandbox is at hand. */
MUST_CHECK int git_run(const struct git_store *store, const char *const *arguments, int input, int output,
                       struct error *error);
/* The same, from and to memory. Either buffer may be NULL. */
MUST_CHECK int git_ask(const struct git_store *store, const char *const *arguments, const struct buf *input,
                       struct buf *output, struct error *error);
/* A file without a name that holds these bytes, positioned at its start. A negative errno on failure. */
MUST_CHECK int git_input(const struct buf *bytes);

#define GIT_ARGUMENTS(...) ((const char *const[]){__VA_ARGS__, NULL})
/* Where `objects` is, for arguments that name its files. */
#define GIT_STORE_PATH "/run/stile-git"
