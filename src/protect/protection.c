/* A protected path that exists is covered by a read-only mount, and the folders above it are pinned by mounts
 * of their own. One that does not exist cannot be covered without a placeholder, so it goes in the journal
 * and is looked for afterwards. A mount sticks to a file, not to its name: when the host gives the name to
 * another file, the cover is gone, so the folders are watched while the call runs. */
#include "protect/protection.h"

#include <errno.h>
#include <fcntl.h>

#include "base/alloc.h"
#include "base/path.h"
#include "base/text.h"
#include "git/private.h"
#include "protect/match.h"
#include "protect/plan.h"
#include "protect/root_names.h"
#include "protect/settle.h"
#include "protect/watch.h"
#include "workspace/quarantine.h"

struct protection {
    struct protect_plan plan;
    bool git_write, prepared, begun;
    struct strv watched; /* the folders that hold covers and pins */
    struct folder_watch watch;
    struct cleanup cleanup;
    struct journal journal;
};

static bool is_cover(const struct protect_entry *entry)
{
    return entry->kind == ENTRY_PROTECTED || entry->kind == ENTRY_HIDDEN;
}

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
    bool may_stay = protection->git_write && text_equal(path_name(path), ".git");
    strv_add(&cleanup->of[may_stay ? CLEANUP_NEW_GIT : CLEANUP_ABSENT], path);
}

static void apply_entries(struct protection *protection, struct view *view)
{
    for (size_t i = 0; i < protection->plan.entry_count; i++) {
        const struct protect_entry *entry = &protection->plan.entries[i];
        if (entry->kind == ENTRY_ABSENT)
            add_absent(protection, &protection->cleanup, entry->path);
        else if (entry->kind == ENTRY_HIDDEN ||
                 (entry->kind == ENTRY_ENDPOINT &&
                  !path_within(entry->path, &protection->cleanup.of[CLEANUP_SYNC])))
            view_add(view, VIEW_HIDE, entry->path, NULL);
        else if (entry->kind == ENTRY_PROTECTED &&
                 !strv_has(&protection->cleanup.of[CLEANUP_SYNC], entry->path))
            view_add(view, VIEW_PROTECT, entry->path, NULL);
        if (protection->git_write && entry->kind == ENTRY_PROTECTED)
            strv_add(&protection->cleanup.of[CLEANUP_COVERED], entry->path);
        if (is_cover(entry))
            secure_parents(protection, view, entry->path);
    }
    strv_add_all(&protection->cleanup.of[CLEANUP_NOT_BARE], &protection->plan.not_bare);
    root_names_record(&protection->plan, &protection->cleanup);
}

static void show_read_only(struct protection *protection, struct view *view, const char *common)
{
    struct identity identity;
    if (!path_within(common, &protection->plan.workspace->roots))
        view_add(view, VIEW_READ, common, NULL);
    /* Even `git status` makes LFS write there. */
    AUTO_FREE char *lfs = path_join(common, "lfs");
    if (identity_read(AT_FDCWD, lfs, &identity) == 0 && identity.type == S_IFDIR)
        view_add(view, VIEW_SCRATCH, lfs, NULL);
}

static const char *obstacle(const struct workspace *workspace, const struct repository *repository)
{
    if (!path_within(repository->tree, &workspace->writable) ||
        (path_within(repository->common, &workspace->roots) &&
         !path_within(repository->common, &workspace->writable)))
        return "it is not among the --writable paths";
    return protect_reason(workspace, repository->tree) ? "its work tree is protected"
                                                       : git_private_obstacle(workspace, repository->common);
}

/* Work trees that share a git folder share its private copy. */
static void open_for_writing(struct protection *protection, const struct repository *repository)
{
    struct strv *folders = &protection->cleanup.of[CLEANUP_SYNC],
                *trees = &protection->cleanup.of[CLEANUP_MAIN_TREE];
    const char *why = obstacle(protection->plan.workspace, repository);
    if (why) {
        AUTO_FREE char *shown = text_visible(repository->common);
        strv_format(&protection->plan.hints, "%s stayed read-only in spite of git:write, because %s.", shown,
                    why);
        return;
    }
    strv_add_once(folders, repository->common);
    if (trees->count < folders->count)
        strv_add(trees, "");
    for (size_t i = 0; repository->main && i < folders->count; i++) {
        if (text_equal(folders->items[i], repository->common) && !trees->items[i][0]) {
            free(trees->items[i]);
            trees->items[i] = xstrdup(repository->tree);
        }
    }
}

/* With a view, mounts the private git folders; without, fills them. */
static int make_private(struct protection *protection, struct view *view, struct error *error)
{
    const struct workspace *workspace = protection->plan.workspace;
    for (size_t unit = 0; unit < protection->cleanup.of[CLEANUP_SYNC].count; unit++) {
        int r = journal_open(&protection->journal, workspace, error);
        if (r < 0)
            return r;
        AUTO_FREE char *place = git_private_place(&protection->journal, unit);
        r = view ? git_private_mount(workspace, &protection->cleanup, unit, place, view)
                 : git_private_fill(workspace, &protection->cleanup, unit, place);
        if (r < 0) {
            AUTO_FREE char *shown = text_visible(protection->cleanup.of[CLEANUP_SYNC].items[unit]);
            error_from(error, r, "make a private git folder", "cannot copy from %s to %s", shown, place);
            return error_remedy(error, "Check the permissions of the one and the free space of the other");
        }
    }
    return 0;
}

static int add_repositories(struct protection *protection, struct view *view, struct error *error)
{
    for (size_t i = 0; protection->git_write && i < protection->plan.repository_count; i++)
        open_for_writing(protection, &protection->plan.repositories[i]);
    for (size_t i = 0; i < protection->plan.repository_count; i++)
        if (!strv_has(&protection->cleanup.of[CLEANUP_SYNC], protection->plan.repositories[i].common))
            show_read_only(protection, view, protection->plan.repositories[i].common);
    if (protection->git_write && protection->plan.has_attached_trees)
        strv_add(&protection->plan.hints,
                 "Even with git:write, a submodule cannot be added or initialised, and no "
                 "submodule or worktree can be moved or removed. Do that outside stile.");
    strv_add_all(&protection->cleanup.of[CLEANUP_WRITABLE], &protection->plan.workspace->writable);
    return make_private(protection, view, error);
}

int protection_open(const struct protection_request *request, struct view *view,
                    struct protection **protection, struct error *error)
{
    struct protection *made = xalloc(sizeof *made);
    made->git_write = request->git_write;
    made->watch.fd = made->journal.fd = -1;
    int r = protect_plan_make(request, view, &made->plan, error);
    if (r == 0)
        r = add_repositories(made, view, error);
    if (r < 0) {
        protection_close(made);
        return r;
    }
    apply_entries(made, view);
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
    return root_names_are_current(&protection->cleanup) && endpoints_are_current(&protection->plan.endpoints);
}

static int record(struct protection *protection, const struct cleanup *cleanup, struct error *error)
{
    int r = journal_open(&protection->journal, protection->plan.workspace, error);
    return r < 0 ? r : journal_append(&protection->journal, cleanup, error);
}

int protection_prepare(struct protection *protection, struct error *error)
{
    int r = folder_watch_start(&protection->watch, &protection->watched, error);
    if (r == 0)
        r = make_private(protection, NULL, error);
    if (r == 0 && (protection->plan.write || protection->cleanup.of[CLEANUP_SYNC].count))
        r = record(protection, &protection->cleanup, error);
    protection->prepared = r == 0;
    return r;
}

int protection_begin(struct protection *protection, struct error *error)
{
    int r = protection->prepared ? 0 : protection_prepare(protection, error);
    if (r == 0)
        r = protection_check(protection, error);
    protection->begun = r == 0;
    return r;
}

int protection_fd(struct protection *protection)
{
    folder_watch_claim(&protection->watch);
    return protection->watch.fd;
}

/* The covered file was another call's doing, and that call's clean-up took it away: its name is free again.
 */
static int treat_as_absent(struct protection *protection, struct protect_entry *entry, struct error *error)
{
    AUTO_CLEANUP struct cleanup more = {0};
    add_absent(protection, &more, entry->path);
    add_absent(protection, &protection->cleanup, entry->path);
    entry->kind = ENTRY_ABSENT;
    return record(protection, &more, error);
}

int protection_check(struct protection *protection, struct error *error)
{
    folder_watch_drain(&protection->watch);
    for (size_t i = 0; i < protection->plan.entry_count; i++) {
        struct protect_entry *entry = &protection->plan.entries[i];
        if (!is_cover(entry) || holds(entry))
            continue;
        if (entry->kind == ENTRY_PROTECTED &&
            quarantine_is_marked(protection->plan.workspace, &entry->identity, MARK_MOVED)) {
            int r = treat_as_absent(protection, entry, error);
            if (r < 0)
                return r;
            continue;
        }
        AUTO_FREE char *shown = text_visible(entry->path);
        error_set(error, ESTALE, "keep protected files covered",
                  "%s was replaced or removed from outside the sandbox, so it was no longer %s", shown,
                  entry->kind == ENTRY_HIDDEN ? "hidden" : "read-only");
        return error_remedy(error, "Check that file, and run the command again");
    }
    return 0;
}

int protection_finish(struct protection *protection, bool failed, struct strv *notes, struct error *error)
{
    if (!protection->begun)
        return 0;
    protection->begun = false;
    folder_watch_stop(&protection->watch);
    if (failed)
        strv_add_all(notes, &protection->plan.hints);
    if (failed && protection->plan.write && !protection->git_write && protection->plan.repository_count)
        strv_add(notes,
                 "Git metadata was read-only. If the command had to change it (add, commit, checkout), "
                 "it needs git:write: name that in the terminal tool's `capabilities`, or pass --grant "
                 "git:write.");
    return protection_settle(protection->plan.workspace, &protection->cleanup, &protection->journal, notes,
                             error);
}

void protection_close(struct protection *protection)
{
    if (!protection)
        return;
    folder_watch_stop(&protection->watch);
    journal_close(&protection->journal, !protection->begun);
    cleanup_free(&protection->cleanup);
    strv_free(&protection->watched);
    protect_plan_free(&protection->plan);
    free(protection);
}
