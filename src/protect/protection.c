/* A protected path that exists is covered by a read-only mount, and the folders above it are pinned by mounts
 * of their own. One that does not exist cannot be covered without a placeholder, so it goes in the journal
 * and is looked for afterwards. When the host gives a covered name to another file, the cover is gone, so the
 * folders are watched while the call runs. */
#include "protect/protection_state.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/path.h"
#include "base/text.h"
#include "protect/bare.h"
#include "protect/covers.h"
#include "protect/held.h"
#include "protect/held_notes.h"
#include "protect/match.h"
#include "protect/own_git.h"
#include "protect/removable.h"
#include "protect/root_names.h"
#include "protect/settle.h"
#include "workspace/quarantine.h"

/* Watches the folders from a cover up to its root, and pins those that a command could rename. */
static void secure_parents(struct protection *protection, struct view *view, const char *path)
{
    const struct workspace *workspace = protection->plan.workspace;
    AUTO_FREE char *folder = path_parent(path), *above = path_parent(folder);
    if (strv_has(&protection->watched, folder))
        return;
    strv_add(&protection->watched, folder);
    if (protection->plan.write && path_within(above, &workspace->writable))
        view_add(view, VIEW_PIN, folder, NULL);
    if (path_within(above, &workspace->roots))
        secure_parents(protection, view, folder);
}

static void add_absent(const struct protection *protection, struct cleanup *cleanup, const char *path)
{
    bool may_stay = protection->git != GIT_ACCESS_READ && text_equal(path_name(path), ".git");
    strv_add(&cleanup->of[may_stay ? CLEANUP_NEW_GIT : CLEANUP_ABSENT], path);
}

static void apply_entries(struct protection *protection, struct view *view)
{
    root_names_record(&protection->plan, &protection->cleanup);
    for (size_t i = 0; i < protection->plan.entry_count; i++) {
        struct protect_entry *entry = &protection->plan.entries[i];
        if (removable_uncover(protection->plan.workspace, entry, &protection->removable,
                              &protection->cleanup))
            entry->kind = ENTRY_CONSULTED;
        else if (entry->kind == ENTRY_ABSENT)
            add_absent(protection, &protection->cleanup, entry->path);
        else if (entry->kind == ENTRY_HIDDEN ||
                 (entry->kind == ENTRY_ENDPOINT &&
                  !path_within(entry->path, &protection->cleanup.of[CLEANUP_SYNC])))
            view_add(view, VIEW_HIDE, entry->path, NULL);
        else if (entry->kind == ENTRY_PROTECTED &&
                 !strv_has(&protection->cleanup.of[CLEANUP_SYNC], entry->path))
            view_add(view, VIEW_PROTECT, entry->path, NULL);
        if (protection->git != GIT_ACCESS_READ && entry->kind == ENTRY_PROTECTED)
            strv_add(&protection->cleanup.of[CLEANUP_COVERED], entry->path);
        if (is_cover(entry))
            secure_parents(protection, view, entry->path);
    }
    strv_add_all(&protection->cleanup.of[CLEANUP_NOT_BARE], &protection->plan.not_bare);
}

int protection_open(const struct protection_request *request, struct view *view,
                    struct protection **protection, struct error *error)
{
    struct protection *made = xalloc(sizeof *made);
    made->git = request->git;
    made->kept = request->kept;
    made->git_session = request->git_session;
    strv_add_all(&made->cleanup.of[CLEANUP_WRITABLE], &request->workspace->writable);
    made->watch.fd = made->journal.fd = -1;
    made->held_generation = held_generation(request->workspace);
    int r = protect_plan_make(request, view, &made->plan, error);
    removable_release(&made->plan, request->removed_trees, &made->removable, &made->cleanup);
    removable_find(&made->plan, request->removed_trees, &made->removable);
    if (r == 0)
        r = held_add_to_view(&made->plan, &made->removable, &made->journal, view, &made->held, error);
    if (r == 0)
        r = git_folders_show(request, &made->plan, &made->cleanup, view, &made->leases, error);
    if (r < 0) {
        protection_close(made);
        return r;
    }
    apply_entries(made, view);
    /* Making the file takes longer than filling it. A failure here is met again when the call begins. */
    if (request->write && request->kept && request->runs_command)
        (void)!journal_open(&made->journal, request->workspace, &(struct error){0});
    if (made->leases.count)
        git_folders_name_unseen(&made->plan, view, &made->unseen_by_git);
    if (request->write && !request->indexed)
        strv_add_all(&made->cleanup.of[CLEANUP_SURVEY], &request->workspace->writable);
    *protection = made;
    return 0;
}

static bool holds(const struct protect_entry *entry)
{
    struct identity now;
    if (identity_read(AT_FDCWD, entry->path, &now) < 0)
        return !entry->identity.type;
    return identity_same(&now, &entry->identity) &&
           (entry->kind != ENTRY_CONSULTED || now.changed == entry->identity.changed);
}

bool protection_is_current(struct protection *protection)
{
    for (size_t i = 0; i < protection->plan.entry_count; i++)
        if (!holds(&protection->plan.entries[i]))
            return false;
    for (size_t i = 0; i < protection->leases.count; i++)
        if (!git_lease_is_current(protection->leases.items[i]))
            return false;
    return protection->held_generation == held_generation(protection->plan.workspace) &&
           root_names_are_current(&protection->cleanup) && endpoints_are_current(&protection->plan.endpoints);
}

static int record(struct protection *protection, const struct cleanup *cleanup, struct error *error)
{
    int r = journal_open(&protection->journal, protection->plan.workspace, error);
    return r < 0 ? r : journal_append(&protection->journal, cleanup, error);
}

int protection_prepare(struct protection *protection, struct error *error)
{
    int r = folder_watch_start(&protection->watch, &protection->watched, error);
    if (protection->plan.write)
        bare_list_known(protection->plan.workspace, &protection->cleanup.of[CLEANUP_BARE_KNOWN]);
    if (r == 0 && (protection->plan.write || protection->cleanup.of[CLEANUP_SYNC].count))
        r = record(protection, &protection->cleanup, error);
    protection->prepared = r == 0;
    return r;
}

static int begin_git(struct protection *protection, struct error *error)
{
    const struct git_leases *leases = &protection->leases;
    int r = 0;
    if (!leases->count)
        git_session_flush(protection->git_session);
    for (size_t i = 0; r == 0 && i < leases->count; i++)
        r = git_lease_begin(leases->items[i], error);
    for (size_t i = 0; r < 0 && i < leases->count; i++)
        git_lease_cancel(leases->items[i]);
    return r;
}

int protection_begin(struct protection *protection, struct error *error)
{
    int r = protection->prepared ? 0 : protection_prepare(protection, error);
    if (r == 0)
        r = protection_check(protection, error);
    if (r == 0)
        r = begin_git(protection, error);
    protection->begun = r == 0;
    return r;
}

bool protection_is_met(const struct protection *protection, bool anywhere, const struct strv *written)
{
    return (anywhere && protection->held.has_new) || mediation_is_met(&protection->plan, anywhere, written);
}

bool protection_needs_git_watched(const struct protection *protection)
{
    STRV_FOREACH (path, &protection->held.unmounted)
        if (own_git_has(protection->plan.workspace, &protection->cleanup.of[CLEANUP_SYNC], path))
            return true;
    return false;
}

const struct strv *protection_unmounted(const struct protection *protection)
{
    return &protection->held.unmounted;
}

void protection_ask(struct protection *protection, const struct view *view, enum mediation_wish wish,
                    struct release *release)
{
    const struct protect_plan *plan = &protection->plan;
    for (const struct protect_entry *entry = plan->entries; entry < plan->entries + plan->entry_count;
         entry++)
        release->may_be_covered |= is_cover(entry) && entry->identity.type == S_IFREG;
    if (wish == MEDIATE_NOTHING)
        return;
    bool can_write =
        write_places_find(view, &plan->workspace->roots, &plan->workspace->writable, &protection->places);
    if (plan->write && can_write)
        release->direct = &protection->places.direct;
    protection->is_corrected = wish == MEDIATE_LOOKUPS && (!plan->write || can_write);
    release->lookups |= protection->is_corrected;
}

static int answer_lookups(struct protection *protection, const struct attachment *attachment,
                          struct error *error)
{
    const struct workspace *workspace = protection->plan.workspace;
    AUTO_CLOSE int listener = attachment->listener;
    const struct mediator_settings settings = {
        sandbox_root(attachment->sandbox),
        sandbox_emulation(attachment->sandbox),
        &protection->places,
        .uid = workspace->uid,
        .gid = workspace->gid,
        .file_size = attachment->file_size,
        .observer = attachment->observer,
        .corrections = protection->is_corrected ? &protection->corrections : NULL};
    int r = protection->is_corrected ? held_view_correct(&protection->held, workspace, &protection->journal,
                                                         &protection->corrections, error)
                                     : 0;
    return r < 0 ? r : mediator_start(fd_take(&listener), &settings, &protection->lookups, error);
}

int protection_attach(struct protection *protection, const struct attachment *attachment, struct error *error)
{
    protection->sandbox = attachment->sandbox;
    protection->is_corrected &= attachment->listener >= 0;
    if (attachment->listener < 0 || !attachment->is_mediated)
        return attachment->listener < 0 ? 0 : answer_lookups(protection, attachment, error);
    const struct mediation_request request = {&protection->plan,
                                              &protection->cleanup,
                                              &protection->journal,
                                              &protection->removable,
                                              protection->git != GIT_ACCESS_READ,
                                              attachment->sandbox,
                                              &protection->places,
                                              attachment->file_size,
                                              attachment->listener,
                                              attachment->writes,
                                              attachment->observer,
                                              protection->git_session,
                                              &protection->leases,
                                              &protection->held,
                                              protection->is_corrected ? &protection->corrections : NULL};
    return mediation_start(&request, &protection->mediation, error);
}

bool protection_is_corrected(const struct protection *protection)
{
    return protection->is_corrected;
}

struct mediation *protection_mediation(const struct protection *protection)
{
    return protection->mediation;
}

void protection_detach(struct protection *protection)
{
    mediation_stop(protection->mediation);
    mediator_stop(TAKE(protection->lookups));
    protection->sandbox = NULL;
}

int protection_fd(struct protection *protection)
{
    folder_watch_claim(&protection->watch);
    return protection->watch.fd;
}

/* Whatever takes the name from now on may be the call's. */
static int treat_as_absent(struct protection *protection, struct protect_entry *entry, struct error *error)
{
    AUTO_CLEANUP struct cleanup more = {0};
    add_absent(protection, &more, entry->path);
    add_absent(protection, &protection->cleanup, entry->path);
    entry->kind = ENTRY_ABSENT;
    return record(protection, &more, error);
}

static int renew(struct protection *protection, struct protect_entry *entry, struct error *error)
{
    /* Another call made the covered file, and its clean-up took it away. */
    if (entry->kind == ENTRY_PROTECTED && !protection->mediation &&
        quarantine_is_marked(protection->plan.workspace, &entry->identity, MARK_MOVED))
        return treat_as_absent(protection, entry, error);
    if (protection->sandbox && covers_renew(&protection->plan, entry, protection->sandbox,
                                            protection->mediation, &protection->notes) == 0)
        return entry->kind == ENTRY_PROTECTED && !entry->identity.type && !protection->mediation
                   ? treat_as_absent(protection, entry, error)
                   : 0;
    AUTO_FREE char *shown = text_visible(entry->path);
    error_set(error, ESTALE, "keep protected files covered",
              "%s was replaced from outside the sandbox, and could not safely be made %s again", shown,
              entry->kind == ENTRY_HIDDEN ? "hidden" : "read-only");
    return error_remedy(error, "Check that file, and run the command again");
}

int protection_check(struct protection *protection, struct error *error)
{
    const struct protect_plan *plan = &protection->plan;
    bool lapsed = false;
    int r = 0;
    folder_watch_drain(&protection->watch);
    for (const struct protect_entry *entry = plan->entries; entry < plan->entries + plan->entry_count;
         entry++)
        lapsed |= is_cover(entry) && (!entry->identity.type || !holds(entry));
    if (!lapsed)
        return 0;
    /* The folders may have been replaced too. */
    folder_watch_stop(&protection->watch);
    r = folder_watch_start(&protection->watch, &protection->watched, error);
    for (struct protect_entry *entry = plan->entries; r == 0 && entry < plan->entries + plan->entry_count;
         entry++)
        if (is_cover(entry) && !holds(entry))
            r = renew(protection, entry, error);
    return r;
}

bool protection_is_urgent(const struct protection *protection)
{
    const struct protect_plan *plan = &protection->plan;
    for (const struct protect_entry *entry = plan->entries; entry < plan->entries + plan->entry_count;
         entry++)
        if ((entry->kind == ENTRY_HIDDEN || (entry->kind == ENTRY_PROTECTED && !protection->mediation)) &&
            !holds(entry))
            return true;
    return false;
}

bool protection_withheld_git(const struct protection *protection)
{
    return protection->plan.write && protection->git == GIT_ACCESS_READ && protection->plan.repository_count;
}

static void end_git(void *context, struct quarantine *quarantine)
{
    struct protection *protection = context;
    for (size_t i = 0; i < protection->leases.count; i++)
        protection->changed_git |= git_lease_end(protection->leases.items[i], quarantine, protection->killed);
    AUTO_STRV struct strv staged = {0};
    for (size_t i = 0; i < protection->leases.count; i++)
        git_lease_take_staged(protection->leases.items[i], &staged);
    if (protection->changed_git)
        held_notes_after_git(protection->plan.workspace, &staged, quarantine->notes);
}

int protection_finish(struct protection *protection, bool killed, struct strv *notes, struct error *error)
{
    if (!protection->begun)
        return 0;
    protection->begun = false;
    protection->killed = killed;
    mediator_stop(TAKE(protection->lookups));
    folder_watch_stop(&protection->watch);
    strv_add_all(notes, &protection->notes);
    /* Whether a removal is the user's own depends on the host's HEAD. */
    if (protection->mediation && protection->leases.count)
        git_session_flush(protection->git_session);
    int held = protection->mediation ? mediation_finish(protection->mediation, notes, error) : 0;
    if (held < 0)
        strv_add_owned(notes, error_message(error));
    int r = protection_settle(protection->plan.workspace, &protection->cleanup, &protection->journal,
                              &(struct git_step){end_git, protection}, notes, error);
    if (protection->changed_git || protection->git == GIT_ACCESS_WRITE)
        strv_add_all(notes, &protection->unseen_by_git);
    return r < 0 ? r : held;
}

void protection_expect_push(struct protection *protection)
{
    for (size_t i = 0; i < protection->leases.count; i++)
        git_lease_lend_lfs(protection->leases.items[i]);
}

bool protection_has_private_git(const struct protection *protection)
{
    return protection->leases.count;
}

bool protection_changed_git(const struct protection *protection)
{
    return protection->changed_git;
}

void protection_close(struct protection *protection)
{
    if (!protection)
        return;
    folder_watch_stop(&protection->watch);
    mediation_free(protection->mediation);
    mediator_stop(protection->lookups);
    corrections_free(&protection->corrections);
    write_places_free(&protection->places);
    held_view_free(&protection->held);
    strv_free(&protection->removable);
    strv_free(&protection->unseen_by_git);
    strv_free(&protection->notes);
    for (size_t i = 0; protection->kept && protection->changed_git && i < protection->leases.count; i++)
        git_lease_catch_up(protection->leases.items[i]);
    git_leases_close(&protection->leases);
    journal_close(&protection->journal, !protection->begun);
    cleanup_free(&protection->cleanup);
    strv_free(&protection->watched);
    protect_plan_free(&protection->plan);
    free(protection);
}
