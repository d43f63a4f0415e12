/* The rules for a mediated call: which writes are held or refused, and the record of all the others. */
#pragma once

#include "protect/drafts.h"
#include "protect/git_folders.h"
#include "protect/held_view.h"
#include "protect/plan.h"
#include "protect/write_list.h"
#include "sandbox/mediator/mediator.h"
#include "sandbox/sandbox.h"
#include "workspace/cleanup.h"

struct mediation;

/* Of the plan only a copy is kept. The rest must outlive the mediation. */
struct mediation_request {
    const struct protect_plan *plan;
    struct cleanup *cleanup;
    struct journal *journal;      /* it has `cleanup` already */
    const struct strv *removable; /* trees without covers: see removable.h */
    bool may_make_repositories;
    struct sandbox *sandbox;
    const struct write_places *places;
    uint64_t file_size;
    int listener, writes; /* both are taken over; see history_open_writes for the second, which may be -1 */
    const struct path_observer *observer; /* may be NULL */
    struct git_session *git_session;
    const struct git_leases *leases;
    struct held_view *held;
    struct corrections *corrections; /* to be kept right; NULL unless the command's lookups are trapped */
};

/* Whether a plan has a protected file that one of these written paths would meet, or a command that may write
 * `anywhere` in the tree, as git does. */
bool mediation_is_met(const struct protect_plan *plan, bool anywhere, const struct strv *written);
/* Sets `mediation` also on failure. */
MUST_CHECK int mediation_start(const struct mediation_request *request, struct mediation **mediation,
                               struct error *error);

/* While it runs, for an agent's steps. Each accepts NULL. */

struct write_list *mediation_writes(struct mediation *mediation);
/* What was refused since the last time and, `with_held`, what went to a draft. */
void mediation_take_notes(struct mediation *mediation, bool with_held, struct strv *notes);

/* Before the sandbox is closed. Accepts NULL, and may be repeated. */
void mediation_stop(struct mediation *mediation);
/* Once the call's processes are dead: holds its edits, and leaves in the clean-up only what it did itself. */
MUST_CHECK int mediation_finish(struct mediation *mediation, struct strv *notes, struct error *error);
/* After that. All accept NULL. */
enum draft_sight mediation_sight(const struct mediation *mediation, const char *path);
bool mediation_showed(const struct mediation *mediation, const char *path);
void mediation_free(struct mediation *mediation);
