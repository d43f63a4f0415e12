#include "protect/mediation_state.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/nofollow.h"
#include "base/path.h"
#include "base/text.h"
#include "git/dissociate.h"
#include "git/session.h"
#include "protect/bare.h"
#include "protect/held.h"
#include "protect/made_trees.h"
#include "protect/match.h"
#include "protect/names.h"
#include "workspace/quarantine.h"
#include "workspace/stored.h"

#define REFUSALS_MAX 16
/* A sync waits while git holds a lock, as it still may for a few writes after HEAD has moved. */
#define TRIES_AFTER_MOVE 4

static void remember(struct mediation *mediation, struct strv *paths, const char *path)
{
    pthread_mutex_lock(&mediation->lock);
    if (paths->count < REFUSALS_MAX)
        strv_add_once(paths, path);
    pthread_mutex_unlock(&mediation->lock);
}

static void note_refusal(struct mediation *mediation, const char *path)
{
    remember(mediation, &mediation->refused, path);
}

/* A later stile has to make it harmless if this one is killed. */
static void add_to_cleanup(struct mediation *mediation, enum cleanup_kind kind, const char *path)
{
    AUTO_CLEANUP struct cleanup more = {0};
    if (strv_has(&mediation->found.of[kind], path))
        return;
    strv_add(&mediation->found.of[kind], path);
    strv_add(&more.of[kind], path);
    (void)!journal_append(mediation->request.journal, &more, &(struct error){0});
}

static bool may_move_head(const struct mediation *mediation, const char *path)
{
    static const char *const names[] = {"*/HEAD", "*/refs/heads/*", "*/tables.list", NULL};
    static const char *const others[] = {"*.lock", "*/logs/*", NULL};
    return path_within(path, &mediation->git.paths) && text_matches_any(path, names) &&
           !text_matches_any(path, others);
}

static bool would_lose_new_file(struct mediation *mediation, const char *path)
{
    AUTO_FREE char *entry = own_git_heeds(path) && !path_within(path, &mediation->git.paths)
                                ? verdict_git_entry(mediation, path)
                                : NULL;
    const char *lost =
        entry ? own_git_would_lose(&mediation->own_git, &mediation->new_files, entry, path) : NULL;
    if (lost)
        remember(mediation, &mediation->kept_in_git, lost);
    return lost;
}

static enum write_verdict judge(void *context, const char *path, mode_t type, bool removes)
{
    struct mediation *mediation = context;
    /* Only before the write can it be told whether the file is new. */
    if (type && bare_may_be_head(mediation->workspace, path) &&
        faccessat(AT_FDCWD, path, F_OK, AT_SYMLINK_NOFOLLOW) < 0)
        add_to_cleanup(mediation, CLEANUP_BARE_MADE, path);
    if (text_equal(path_name(path), "index.lock"))
        mediation->new_files.index_is_locked = type;
    if (removes)
        drafts_note_removal(mediation->drafts, path);
    if (may_move_head(mediation, path)) {
        mediation->moved_head = true;
        if (drafts_have_removals(mediation->drafts) || new_files_await_marks(&mediation->new_files))
            mediation->tries_left = TRIES_AFTER_MOVE;
    }
    enum write_verdict verdict = verdict_on(context, path, type, removes);
    if (verdict == WRITE_REFUSED)
        note_refusal(context, path);
    return verdict == WRITE_PLAIN && type && would_lose_new_file(mediation, path) ? WRITE_REFUSED : verdict;
}

static bool may_hold_protected(void *context, const char *folder)
{
    const struct mediation *mediation = context;
    const struct workspace *workspace = mediation->workspace;
    AUTO_FREE char *inside = path_join(folder, ".envrc");
    /* In a dependency folder that name is not protected, and neither is any other but ".git". */
    return path_within(folder, &workspace->writable) &&
           (protect_reason(workspace, inside) || workspace->protect_globs.count ||
            path_holds_any(folder, &mediation->named));
}

static void refused(void *context, const char *path)
{
    struct mediation *mediation = context;
    remember(mediation, &mediation->unmoved, path);
}

static bool takes_draft(void *context, const char *path)
{
    AUTO_FREE char *top = verdict_draft_top(context, path);
    return top;
}

static bool has_draft(void *context, const char *path)
{
    return drafts_have(((struct mediation *)context)->drafts, path);
}

static void expect_write(void *context, const char *path)
{
    const struct mediation *mediation = context;
    AUTO_FREE char *top = verdict_top(mediation, path);
    if (top)
        drafts_prepare(mediation->drafts, top, path);
}

static void expect_entry(void *context, const char *path)
{
    struct mediation *mediation = context;
    AUTO_FREE char *top = verdict_top(mediation, path);
    if (top && !drafts_have(mediation->drafts, top)) {
        drafts_prepare_entered(mediation->drafts, top);
        new_files_tell_git(&mediation->new_files, false);
    }
}

static bool stays_for_git(void *context, const char *path)
{
    return new_files_is_marked(&((struct mediation *)context)->new_files, path);
}

static bool yields_to_git(void *context, const char *path)
{
    const struct mediation *mediation = context;
    return own_git_may_replace(&mediation->own_git, &mediation->new_files, path);
}

static int open_draft(void *context, const char *path, bool creates, char **name)
{
    struct mediation *mediation = context;
    AUTO_FREE char *top = verdict_top(mediation, path);
    int r = top ? drafts_open(mediation->drafts, top, path, creates, name) : -EROFS;
    if (r == -EROFS)
        note_refusal(mediation, path);
    return r;
}

static void add_repository(struct mediation *mediation, const char *entry)
{
    add_to_cleanup(mediation, CLEANUP_OWN_GIT, entry);
}

static void note_borrower(struct mediation *mediation, const char *path)
{
    AUTO_FREE char *borrower = git_borrower_of(path);
    if (borrower)
        add_to_cleanup(mediation, CLEANUP_BORROWER, borrower);
}

static void wrote(void *context, const char *path, enum write_verdict verdict, bool by_git)
{
    struct mediation *mediation = context;
    if (verdict == WRITE_TO_DRAFT) {
        bool was_shown = drafts_show(mediation->drafts, path);
        drafts_wrote(mediation->drafts, path);
        new_files_wrote(&mediation->new_files, path, was_shown);
        own_git_wrote(&mediation->own_git, path, by_git);
        remember(mediation, &mediation->drafted, path);
        return;
    }
    if (!path_within(path, &mediation->workspace->writable))
        return;
    AUTO_FREE char *entry =
        path_within(path, &mediation->git.paths) ? NULL : verdict_git_entry(mediation, path);
    bool was_removed = entry && path_within(path, mediation->request.removable) &&
                       faccessat(AT_FDCWD, path, F_OK, AT_SYMLINK_NOFOLLOW) < 0 && errno == ENOENT;
    if (entry && !was_removed && verdict_changes_what_git_runs(path, entry, 0))
        add_repository(mediation, entry);
    AUTO_FREE char *head = entry ? NULL : bare_head_of(path);
    if (head && bare_may_be_head(mediation->workspace, head))
        add_to_cleanup(mediation, CLEANUP_BARE_TOUCHED, head);
    note_borrower(mediation, path);
    if (!entry || text_equal(entry, path))
        write_list_add(&mediation->writes, WROTE_PATH, path);
}

/* Only what the folder holds now is the call's, and not what the user puts under either name later. */
static void list_moved(struct mediation *mediation, const char *from, const char *to)
{
    AUTO_LISTING struct listing listing = {0};
    if (listing_add(&listing, AT_FDCWD, to, false) < 0)
        strv_add(&listing.others, to);
    /* The last has the folders that could not be listed. */
    const struct strv *kinds[] = {&listing.files, &listing.folders, &listing.others};
    for (size_t i = 0; i < COUNT(kinds); i++) {
        enum write_mark mark = kinds[i] == &listing.others ? WROTE_TREE : WROTE_PATH;
        STRV_FOREACH (path, kinds[i]) {
            AUTO_FREE char *old = xformat("%s%s", from, path + strlen(to));
            write_list_add(&mediation->writes, mark, old);
            write_list_add(&mediation->writes, mark, path);
            note_borrower(mediation, path);
            if (bare_may_be_head(mediation->workspace, path))
                add_to_cleanup(mediation, CLEANUP_BARE_MADE, path);
        }
    }
}

static void moved(void *context, const char *from, const char *to)
{
    struct mediation *mediation = context;
    for (size_t i = 0, count = mediation->found.of[CLEANUP_OWN_GIT].count; i < count; i++) {
        const char *inner = path_beneath(mediation->found.of[CLEANUP_OWN_GIT].items[i], from);
        AUTO_FREE char *entry = inner && inner[0] ? path_join(to, inner) : NULL;
        if (entry)
            add_repository(mediation, entry);
    }
    for (size_t i = 0, count = mediation->made_trees.count; i < count; i++) {
        const char *inner = path_beneath(mediation->made_trees.items[i], from);
        AUTO_FREE char *tree = inner ? path_clean(to, inner) : NULL,
                       *entry = tree ? path_join(tree, ".git") : NULL;
        if (!tree || faccessat(AT_FDCWD, entry, F_OK, AT_SYMLINK_NOFOLLOW) < 0)
            continue;
        strv_add_once(&mediation->made_trees, tree);
        add_to_cleanup(mediation, CLEANUP_MOVED_TREE, tree);
    }
    if (path_within(to, &mediation->workspace->writable))
        list_moved(mediation, from, to);
}

/* The protected folders above it come and go with their files. */
static void applied(void *context, const char *path)
{
    struct mediation *mediation = context;
    AUTO_FREE char *folder = path_parent(path);
    write_list_add(&mediation->writes, WROTE_VOUCHED, path);
    if (path_within(folder, &mediation->workspace->writable) && verdict_is_protected(mediation, folder))
        applied(context, folder);
}

static bool needs_no_copy(void *context, const char *path)
{
    const struct mediation *mediation = context;
    /* The last is an edit that a call with another policy made. */
    return path_within(path, &mediation->hidden) || path_within(path, mediation->request.removable) ||
           drafts_have(mediation->drafts, path) ||
           (path_within(path, &mediation->workspace->writable) &&
            verdict_on(mediation, path, 0, false) == WRITE_PLAIN);
}

static bool is_gits(void *context, const char *path)
{
    const struct new_files *files = &((struct mediation *)context)->new_files;
    return files->index_is_locked || strv_has(&files->brought, path);
}

static void note_outdated(void *context, const char *path)
{
    struct mediation *mediation = context;
    remember(mediation, &mediation->outdated, path);
}

/* The copy of a protected folder has its new files, and the corrections have the others. */
static void show_unmounted(struct mediation *mediation)
{
    AUTO_STRV struct strv paths = {0};
    held_list_new(mediation->workspace, &paths);
    if (mediation->request.corrections)
        strv_add_all(&paths, &mediation->request.held->unmounted);
    STRV_FOREACH (path, &paths) {
        bool is_wanted = mediation->request.corrections || path_within(path, &mediation->hooks);
        AUTO_FREE char *top = is_wanted && held_is_for_calls(mediation->workspace, path)
                                  ? verdict_draft_top(mediation, path)
                                  : NULL;
        if (top && mediation->request.corrections && !drafts_lack(mediation->drafts, path))
            drafts_make_way(mediation->drafts, top);
        if (top)
            drafts_prepare(mediation->drafts, top, path);
    }
}

static void settle(void *context, bool now)
{
    struct mediation *mediation = context;
    const struct mediation_request *request = &mediation->request;
    /* With an older file than the user and other calls have, `git commit -a` would take their change back. */
    bool is_renewed = held_view_renew(
        request->held, &(struct held_renewal){mediation->workspace, request->journal->folder,
                                              request->sandbox, needs_no_copy, note_outdated, mediation});
    /* Another call may have taken away a folder that it had made. */
    if (is_renewed || (now && request->corrections))
        show_unmounted(mediation);
    if (is_renewed)
        drafts_recheck(mediation->drafts);
    drafts_settle(mediation->drafts, now);
    if (mediation->tries_left) {
        /* Whether a removal is the user's own depends on the host's HEAD. */
        git_session_flush(mediation->request.git_session);
        drafts_offer_removals(mediation->drafts);
        mediation->tries_left = drafts_have_removals(mediation->drafts) ? mediation->tries_left - 1 : 0;
    }
    if (now || is_renewed)
        new_files_tell_git(&mediation->new_files, now);
    else
        new_files_correct(&mediation->new_files);
    own_git_look(&mediation->own_git, &mediation->new_files);
}

/* Whoever sees what a script writes after a commit is to see the commit too. */
static bool is_behind(void *context, bool is_other_thread)
{
    struct mediation *mediation = context;
    if (is_other_thread)
        own_git_change_writer(&mediation->own_git);
    if (mediation->moved_head && is_other_thread) {
        mediation->moved_head = false;
        mediation->tries_left = mediation->tries_left ?: 1;
    }
    return mediation->tries_left;
}

static void copy_plan(struct mediation *mediation, const struct protect_plan *plan)
{
    git_places_find(plan, &mediation->git);
    STRV_FOREACH (folder, &mediation->git.paths)
        strv_add_owned(&mediation->hooks, path_join(folder, "hooks"));
    for (const struct protect_entry *entry = plan->entries; entry < plan->entries + plan->entry_count;
         entry++) {
        if (entry->kind == ENTRY_HIDDEN)
            strv_add(&mediation->hidden, entry->path);
        else if ((entry->kind == ENTRY_PROTECTED || entry->kind == ENTRY_ABSENT) &&
                 !text_equal(path_name(entry->path), ".git"))
            strv_add(&mediation->named, entry->path);
    }
}

static int open_lock(const struct workspace *workspace, const char *name, int *fd, struct error *error)
{
    *fd = fd_open(workspace->state_lock, name, O_RDWR | O_CREAT, 0600, 0);
    return *fd < 0 ? error_from(error, *fd, "start the mediator", "cannot open %s/%s", workspace->state, name)
                   : 0;
}

int mediation_start(const struct mediation_request *request, struct mediation **mediation,
                    struct error *error)
{
    const struct workspace *workspace = request->plan->workspace;
    AUTO_CLOSE int listener = request->listener;
    AUTO_CLEANUP struct cleanup more = {0};
    struct mediation *made = *mediation = xalloc(sizeof *made);
    *made = (struct mediation){*request,
                               workspace,
                               {judge, may_hold_protected, refused, takes_draft, has_draft, expect_write,
                                expect_entry, stays_for_git, yields_to_git, open_draft, wrote, moved, settle,
                                is_behind, made}};
    pthread_mutex_init(&made->lock, NULL);
    write_list_init(&made->writes, request->writes);
    made->turns = (struct turn_files){-1, -1};
    int r = open_lock(workspace, STORED_TURNS, &made->turns.lock, error);
    if (r < 0 || (r = open_lock(workspace, STORED_PRESENCE, &made->turns.presence, error)) < 0)
        return r;
    made->drafts = drafts_new(&(struct drafts_settings){workspace, request->sandbox, request->journal->folder,
                                                        applied, note_outdated, is_gits, made});
    made->new_files = (struct new_files){workspace, made->drafts, request->leases, request->corrections};
    copy_plan(made, request->plan);
    made_trees_recall(workspace, &made->made_trees);
    strv_add(&more.of[CLEANUP_MEDIATED], workspace->path);
    request->cleanup->is_mediated = true;
    const struct mediator_settings settings = {sandbox_root(request->sandbox),
                                               sandbox_emulation(request->sandbox),
                                               request->places,
                                               &made->rules,
                                               workspace->uid,
                                               workspace->gid,
                                               request->file_size,
                                               &made->turns,
                                               request->observer,
                                               request->corrections};
    r = journal_append(request->journal, &more, error);
    if (r == 0 && (request->held->has_new || request->held->unmounted.count))
        show_unmounted(made);
    new_files_tell_git(&made->new_files, false);
    return r < 0 ? r : mediator_start(fd_take(&listener), &settings, &made->mediator, error);
}

struct write_list *mediation_writes(struct mediation *mediation)
{
    return mediation ? &mediation->writes : NULL;
}

void mediation_stop(struct mediation *mediation)
{
    if (mediation)
        mediator_stop(TAKE(mediation->mediator));
}

void mediation_take_notes(struct mediation *mediation, bool with_held, struct strv *notes)
{
    if (!mediation)
        return;
    pthread_mutex_lock(&mediation->lock);
    quarantine_note_paths(
        notes, "These paths are protected or hidden, and a change to them cannot be held, so it was refused",
        &mediation->refused, NULL);
    quarantine_note_paths(
        notes,
        "These paths could not be renamed in one step, since that would make or remove protected "
        "files; `mv` copies them instead",
        &mediation->unmoved, NULL);
    quarantine_note_paths(
        notes, "These protected files changed outside the call, and it still saw them as they were",
        &mediation->outdated, NULL);
    quarantine_note_paths(
        notes, "git was stopped from recording the removal of these held new files, which it cannot see here",
        &mediation->kept_in_git,
        "Run `git reset`, stage your files by name and commit without -a; or have the operator run `stile "
        "held apply`.");
    STRV_FOREACH (path, &mediation->refused)
        if (git_places_lost(&mediation->git, path))
            strv_add_once(notes, "A repository was removed or replaced while the call ran. The next call can "
                                 "write there again.");
        else if (!mediation->request.may_make_repositories && text_equal(path_name(path), ".git") &&
                 access(path, F_OK) < 0)
            strv_add_once(notes, "Making a repository needs git:write, which --grant git:write gives.");
    if (with_held)
        held_note(&mediation->drafted, notes);
    strv_free(&mediation->refused);
    strv_free(&mediation->unmoved);
    strv_free(&mediation->drafted);
    strv_free(&mediation->outdated);
    strv_free(&mediation->kept_in_git);
    pthread_mutex_unlock(&mediation->lock);
}

enum draft_sight mediation_sight(const struct mediation *mediation, const char *path)
{
    return mediation && mediation->drafts ? drafts_sight(mediation->drafts, path) : DRAFT_NONE;
}

bool mediation_showed(const struct mediation *mediation, const char *path)
{
    return mediation && mediation->drafts && new_files_are_seen(&mediation->new_files, path);
}

int mediation_finish(struct mediation *mediation, struct strv *notes, struct error *error)
{
    struct cleanup *cleanup = mediation->request.cleanup;
    mediation_stop(mediation);
    for (int kind = 0; kind < CLEANUP_COUNT; kind++)
        strv_add_all(&cleanup->of[kind], &mediation->found.of[kind]);
    /* What git_dissociate adds there is the call's work too. */
    STRV_FOREACH (borrower, &mediation->found.of[CLEANUP_BORROWER]) {
        AUTO_FREE char *objects = path_join(borrower, "objects");
        write_list_add(&mediation->writes, WROTE_TREE, objects);
    }
    cleanup_keep_own(cleanup);
    int r = mediation->drafts ? drafts_finish(mediation->drafts, notes, error) : 0;
    mediation_take_notes(mediation, false, notes);
    new_files_explain(&mediation->new_files, notes);
    return r;
}

void mediation_free(struct mediation *mediation)
{
    if (!mediation)
        return;
    mediation_stop(mediation);
    struct strv *lists[] = {&mediation->named,      &mediation->hidden,   &mediation->hooks,
                            &mediation->made_trees, &mediation->refused,  &mediation->unmoved,
                            &mediation->drafted,    &mediation->outdated, &mediation->kept_in_git};
    for (size_t i = 0; i < COUNT(lists); i++)
        strv_free(lists[i]);
    git_places_free(&mediation->git);
    cleanup_free(&mediation->found);
    new_files_free(&mediation->new_files);
    own_git_free(&mediation->own_git);
    drafts_free(mediation->drafts);
    write_list_close(&mediation->writes);
    fd_close(&mediation->turns.lock);
    fd_close(&mediation->turns.presence);
    free(mediation);
}
