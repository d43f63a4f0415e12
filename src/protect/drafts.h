/* Private copies that take a mediated call's writes to protected files. Each is mounted in the place of the
 * host's file or folder, so that the call sees its own edits, and what differs is offered as a held edit. One
 * thread at a time may use them. Paths are absolute and clean. */
#pragma once

#include "sandbox/mediator/mediator.h"
#include "sandbox/sandbox.h"
#include "workspace/cleanup.h"

struct drafts;

struct drafts_settings {
    const struct workspace *workspace;
    const struct sandbox *sandbox;
    const char *folder;                                /* in the state folder, and removed by the caller */
    void (*applied)(void *context, const char *path);  /* the host's file was changed for the call */
    void (*outdated)(void *context, const char *path); /* the call is not shown the host's change */
    bool (*is_gits)(void *context, const char *path);  /* git changed it, and so has its content */
    void *context;
};

struct drafts *drafts_new(const struct drafts_settings *settings);
/* Returns the open folder that holds the copy of `path`, and sets its name there, to be freed. `top` is the
 * outermost protected path that is or holds it, which is copied first if need be. A negative errno on
 * failure. */
MUST_CHECK int drafts_open(struct drafts *drafts, const char *top, const char *path, bool creates,
                           char **name);
/* Makes and shows that copy without a write. A failure is left for the write to meet. */
void drafts_prepare(struct drafts *drafts, const char *top, const char *path);
/* Makes the folders that a new file is to be in, until the call ends. A file tool holds one without them. */
void drafts_make_way(struct drafts *drafts, const char *top);
/* drafts_prepare, for a folder that the call only enters, unless that is large. */
void drafts_prepare_entered(struct drafts *drafts, const char *top);
/* Whether there is a copy that would have this path, and does not. */
bool drafts_lack(const struct drafts *drafts, const char *path);
/* Whether a copy that has it is mounted. */
bool drafts_show(const struct drafts *drafts, const char *path);
/* Adds what their mounts do not show. */
void drafts_correct(const struct drafts *drafts, struct corrections *corrections);
/* After a write to the copy of this path. */
void drafts_wrote(struct drafts *drafts, const char *path);
bool drafts_have(const struct drafts *drafts, const char *path);
/* Whether its copy began as a new file that another call left held, or has taken over such a call's edit. */
bool drafts_is_anothers(const struct drafts *drafts, const char *path);
/* What the call had of a file that the host lacks. */
enum draft_sight {
    DRAFT_NONE,
    DRAFT_UNSEEN, /* it wrote the file, whose folder did not list it */
    DRAFT_SEEN,
};

enum draft_sight drafts_sight(const struct drafts *drafts, const char *path);
/* Once the held edits have changed. */
void drafts_recheck(struct drafts *drafts);
/* Offers what the call changed, and takes over what the host and other calls did. Unless `now`, only while
 * the call leaves them alone. */
void drafts_settle(struct drafts *drafts, bool now);
/* git removes a file before it moves HEAD, and only then can the removal be the user's own. So those that are
 * held are offered again. */
bool drafts_have_removals(const struct drafts *drafts);
void drafts_offer_removals(struct drafts *drafts);
/* Before the call tries to remove what may be a folder. */
void drafts_note_removal(struct drafts *drafts, const char *folder);
/* Once the call's processes are dead. Fails if an edit could not be held, or not be shown to the call. */
MUST_CHECK int drafts_finish(struct drafts *drafts, struct strv *notes, struct error *error);
/* Accepts NULL. */
void drafts_free(struct drafts *drafts);
