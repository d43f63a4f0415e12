/* The tree as it was last seen, and the calls that are open. Each change of a path is credited to those
 * calls. */
#pragma once

#include "base/buf.h"
#include "base/strv.h"
#include "history/codec.h"
#include "history/store.h"
#include "history/version.h"

struct node {
    struct version version;
    struct node *parent, *child, *next, *previous;
    uint64_t visit; /* the last listing of its folder that showed it */
    char path[];    /* absolute */
};

/* These values are stored. */
enum call_flag {
    CALL_RECORDED = 1 << 0,   /* it has a checkpoint */
    CALL_BACKGROUND = 1 << 1, /* credited only while no other kind of call is open */
    CALL_STAGED = 1 << 2,     /* writes elsewhere, and so is never credited */
    CALL_POWER_CUT = 1 << 3,  /* not a real call: see RECORD_POWER_CUT */
    CALL_STEPPED = 1 << 4, /* recorded step by step, and a file that is still open waits for a later step */
};

struct open_call {
    struct open_call *next;
    uint64_t token, owner;
    unsigned flags;
    int64_t time;
    char *id, *summary;
    struct strv roots;

    struct changes credited; /* not yet in a record */
    struct strv recorded;    /* paths that were credited, and are in a record by now */
    struct changes seen;     /* all that changed in its roots since it began */
    bool met_call, met_job;  /* others were open during its life */
    bool disturbed;          /* see index_disown */
};

/* A zeroed one, with `fd` -1, is empty. */
struct index {
    struct table nodes;
    struct table direct; /* the nodes whose writes inotify may miss */
    struct table marked; /* repositories, and the nodes that `marks` chose */
    bool marks_changed;
    size_t blind; /* nodes with VERSION_BLIND */
    uint64_t visits;
    struct open_call *calls;
    struct strv uncopied; /* files to look at in the next refresh, such as those noted without a copy */

    bool (*marks)(const void *context, const char *path); /* may be NULL */
    const void *context;

    int fd;
    uint64_t generation, length, events; /* of the file, as far as it was read or written */
    struct buf unwritten;
    struct entry_context last; /* of `unwritten` */
};

struct node *index_find(const struct index *index, const char *path);
/* Zeroed if the path is unknown. */
struct version index_version(const struct index *index, const char *path);
/* Notes what is at a path now. What was beneath a path that is no longer a folder is removed. `own` says that
 * stile made the change, and no call is credited. Returns the node, or NULL for a zeroed version. */
struct node *index_set(struct index *index, const char *path, const struct version *version, bool own);
/* Notes that the store no longer keeps the node's content. Adds and removes no node. */
void index_drop_copy(struct index *index, const struct node *node);

/* Copies the fields up to `roots`. */
void index_begin_call(struct index *index, const struct open_call *call);
struct open_call *index_find_call(const struct index *index, uint64_t token);
/* The credited changes that a flush takes. */
void index_list_finished(const struct open_call *call, struct changes *finished);
/* Notes that those are now in a record. */
void index_flush_call(struct index *index, struct open_call *call);
void index_end_call(struct index *index, struct open_call *call);
/* Notes that another tree took the path's place during the call, by a mount or a rename: what differs at and
 * beneath the path is not the call's work. */
void index_disown(struct index *index, struct open_call *call, const char *path);
/* Notes that the path's change so far was someone else's work. */
void index_uncredit(struct index *index, struct open_call *call, const char *path);

/* Applies the whole frames at the start of `bytes`, and returns how many bytes those are. */
size_t index_replay(struct index *index, const char *bytes, size_t length);
/* Catches up with other processes. Returns 1 if it had to start afresh. The store must be locked. */
MUST_CHECK int index_read(struct index *index, struct store *store);
/* Appends what happened since index_read. After a failure, it can be tried again. */
MUST_CHECK int index_append(struct index *index);
/* The same, at the end of a turn at the lock. After a failure the index is empty, until it is read again. */
MUST_CHECK int index_write(struct index *index, struct store *store);
/* Leaves it empty, with `marks` and `context` as they were. */
void index_clear(struct index *index);
