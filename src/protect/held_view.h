/* What a call sees of the edits that are held: a read-only copy of each, in the place of the host's file. */
#pragma once

#include "protect/plan.h"
#include "sandbox/mediator/mediator.h"
#include "sandbox/sandbox.h"
#include "workspace/cleanup.h"

/* What is mounted over a removed file or folder, since a mount cannot make a name look absent: a socket, or
 * an empty folder. */
MUST_CHECK int held_make_stand_in(int folder, const char *name, mode_t type);

/* A zeroed one shows nothing. */
struct held_view {
    struct shown_edit *list;
    size_t copies, mounts;
    bool has_new;          /* when the view was planned, the host lacked the file of an edit */
    struct strv unmounted; /* the edits that no mount could show then: new files, removals and symlinks */
    struct strv housed;    /* the new files among those whose folders the host had */
    uint64_t stamp;        /* of the generation of the edits, and the times of the files beneath them */
};

/* Shows the held edits of existing files in a view, so that a call goes on from where an earlier one left
 * off. Not in the `removable` trees, where a mount would stop their removal halfway. */
MUST_CHECK int held_add_to_view(struct protect_plan *plan, const struct strv *removable,
                                struct journal *journal, struct view *view, struct held_view *held,
                                struct error *error);

/* For a call without drafts. Their copies go in the journal's folder. */
MUST_CHECK int held_view_correct(const struct held_view *held, const struct workspace *workspace,
                                 struct journal *journal, struct corrections *corrections,
                                 struct error *error);

struct held_renewal {
    const struct workspace *workspace;
    const char *folder; /* the journal's */
    const struct sandbox *sandbox;
    bool (*skips)(void *context, const char *path); /* the call has something else there */
    void (*failed)(void *context, const char *path);
    void *context;
};

/* Gives a running call what a new one would see. Returns whether an edit may have changed since the last
 * time, and is quick if none has. */
bool held_view_renew(struct held_view *held, const struct held_renewal *renewal);
void held_view_free(struct held_view *held);
