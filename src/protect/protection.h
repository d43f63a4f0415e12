/* What stays protected inside the roots: git metadata, policy files, and files that host tools run unasked.
 * One protection serves one sandbox. It may be made long before its call starts. */
#pragma once

#include "git/session.h"
#include "model/view.h"
#include "sandbox/mediator/mediator.h"
#include "sandbox/sandbox.h"
#include "workspace/workspace.h"

struct protection;

enum git_access {
    GIT_ACCESS_READ,
    GIT_ACCESS_ADD, /* commits, new refs and new repositories */
    GIT_ACCESS_WRITE,
};

struct protection_request {
    const struct workspace *workspace;
    bool write;
    enum git_access git;
    struct git_session *git_session;  /* NULL if no sandbox is built */
    const struct strv *removed_trees; /* see protect/removable.h; may be NULL */
    /* Whether to watch a view that may not write too: one that is kept for later. */
    bool kept;
    bool runs_command;     /* otherwise it serves the file tools, which open no socket or pipe */
    bool sockets_are_held; /* Landlock keeps the command from the host's sockets */
    bool indexed;          /* an index of the tree fills the next two, and looks at it again after the call */
    /* Found elsewhere, by an index of the tree; either may be NULL. Absolute paths. */
    const struct strv *more_protected, *more_repositories;
};

/* Adds the protection's entries to a view that gets its roots elsewhere: git folders outside the roots,
 * covers, pins, the workspace's hidden paths and known sockets. Call it once the view has its other entries,
 * since only what they would show is hidden. */
MUST_CHECK int protection_open(const struct protection_request *request, struct view *view,
                               struct protection **protection, struct error *error);
/* Whether the view still fits the tree. If not, a sandbox that has not started is thrown away. Quick. */
bool protection_is_current(struct protection *protection);
/* The slow part of protection_begin, for a call that starts as soon as its sandbox is built. Optional. */
MUST_CHECK int protection_prepare(struct protection *protection, struct error *error);
/* Call it right before the command is released. From here on, a killed stile is recovered by
 * protection_sweep. */
MUST_CHECK int protection_begin(struct protection *protection, struct error *error);
/* See mediation_is_met. */
bool protection_is_met(const struct protection *protection, bool anywhere, const struct strv *written);
/* Whether a held new file is in a repository where only the mediator can keep git from it. */
bool protection_needs_git_watched(const struct protection *protection);
/* The held edits that no mount shows: see struct corrections. */
const struct strv *protection_unmounted(const struct protection *protection);

enum mediation_wish {
    MEDIATE_NOTHING,
    MEDIATE_WRITES,
    MEDIATE_LOOKUPS, /* and its writes, if it may write */
};

/* Fills in what the protection needs of a release. */
void protection_ask(struct protection *protection, const struct view *view, enum mediation_wish wish,
                    struct release *release);

struct attachment {
    struct sandbox *sandbox;
    int listener, writes; /* both are taken over, and may be -1; see history_open_writes for the second */
    bool is_mediated;     /* otherwise the listener is there only for lookups */
    uint64_t file_size;
    const struct path_observer *observer; /* may be NULL */
};

/* Right after the release. */
MUST_CHECK int protection_attach(struct protection *protection, const struct attachment *attachment,
                                 struct error *error);
/* After that: whether its lookups are corrected; and, once it has ended, whether that showed it this held
 * file. */
bool protection_is_corrected(const struct protection *protection);
bool protection_showed_new(const struct protection *protection, const char *path);
/* Whether the held new file had its folder when the view was planned. */
bool protection_housed_new(const struct protection *protection, const char *path);
/* After that: NULL if the call has no mediator. */
struct mediation *protection_mediation(const struct protection *protection);
/* Before that sandbox is closed. */
void protection_detach(struct protection *protection);
/* Readable when protection_check has something to look at; -1 if there is nothing to watch. It works only in
 * the thread that last asked for it, with poll, and a thread can serve one running protection at a time. That
 * thread keeps SIGURG blocked. */
int protection_fd(struct protection *protection);
/* Covers again what the host has replaced. Fails if that cannot be done, and the call must then end at once.
 * The descriptor to watch may change. */
MUST_CHECK int protection_check(struct protection *protection, struct error *error);
/* Whether a cover has fallen away that nothing else stands in for. It changes nothing. */
bool protection_is_urgent(const struct protection *protection);
/* Adds what may explain a command's failure: parts of its repositories that it could not see or change. */
void protection_explain(const struct protection *protection, const struct view *view, bool git_failed,
                        struct strv *notes);
/* For a failed command that was to rename or remove some of these paths. */
void protection_explain_folders(const struct protection *protection, const struct strv *named,
                                struct strv *notes);
/* For a failed command that was to change a whole tree. */
void protection_explain_read_only(const struct protection *protection, struct strv *notes);
/* For a `git rm` or `git mv` of these paths, whatever its exit status. */
void protection_explain_hidden(const struct protection *protection, const struct strv *named,
                               struct strv *notes);
/* Whether the call could write files of a repository, but not its history. */
bool protection_withheld_git(const struct protection *protection);
/* Call it once the call's processes are dead. Syncs its git changes, and quarantines protected names that
 * appeared. `killed` is whether a signal ended any process. Fails if something could not be synced or made
 * safe. */
MUST_CHECK int protection_finish(struct protection *protection, bool killed, struct strv *notes,
                                 struct error *error);
/* For a call that has begun, and is likely to push. */
void protection_expect_push(struct protection *protection);
/* Whether it sees a private git folder in the place of a real one. */
bool protection_has_private_git(const struct protection *protection);
/* After protection_finish: whether anything landed in a real git folder while the call ran. */
bool protection_changed_git(const struct protection *protection);
/* Accepts NULL. */
void protection_close(struct protection *protection);

/* Finishes for the calls whose stile was killed. Cheap when there are none. */
void protection_sweep(const struct workspace *workspace, struct strv *notes);

/* For each ".git" that an index of the tree saw appear. One that `may_stay` and is a repository is made
 * harmless in place; any other is moved to the quarantine. */
MUST_CHECK int protection_settle_repositories(const struct workspace *workspace, const struct strv *may_stay,
                                              const struct strv *others, struct strv *notes,
                                              struct error *error);
/* The same for bare repositories. `seen` lists them as a mediated call's cleanup does. */
struct cleanup;
MUST_CHECK int protection_settle_bare(const struct workspace *workspace, struct cleanup *seen, int64_t since,
                                      struct strv *notes, struct error *error);
