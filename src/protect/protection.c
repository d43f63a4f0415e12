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
#include "protect/settle.h"
#include "protect/watch.h"
#include "workspace/quarantine.h"

struct guard {
    struct guard_plan plan;
    bool git_write, prepared, begun;
    struct strv watched; /* the folders that hold covers and pins */
    struct folder_watch watch;
    struct duties duties;
    struct journal journal;
};

static bool is_cover(const struct fact *fact)
{
    return fact->kind == FACT_PROTECTED || fact->kind == FACT_HIDDEN;
}

/* Watches the folders from a cover up to its root, and pins those that a command could rename. */
static void secure_parents(struct guard *guard, struct view *view, const char *path)
{
    const struct workspace *workspace = guard->plan.workspace;
    AUTO_FREE char *folder = path_parent(path), *above = path_parent(folder);
    if (strv_has(&guard->watched, folder))
        return;
    strv_add(&guard->watched, folder);
    if (guard->plan.write && path_within(above, &workspace->writable))
        view_add(view, VIEW_PIN, folder, NULL);
    if (path_within(above, &workspace->roots))
        secure_parents(guard, view, folder);
}

static void add_absent(const struct guard *guard, struct duties *duties, const char *path)
{
    bool may_stay = guard->git_write && text_equal(path_name(path), ".git");
    strv_add(&duties->of[may_stay ? DUTY_NEW_GIT : DUTY_ABSENT], path);
}

static void apply_facts(struct guard *guard, struct view *view)
{
    for (size_t i = 0; i < guard->plan.fact_count; i++) {
        const struct fact *fact = &guard->plan.facts[i];
        if (fact->kind == FACT_ABSENT)
            add_absent(guard, &guard->duties, fact->path);
        else if (fact->kind == FACT_HIDDEN ||
                 (fact->kind == FACT_SOCKET && !path_within(fact->path, &guard->duties.of[DUTY_LAND])))
            view_add(view, VIEW_HIDE, fact->path, NULL);
        else if (fact->kind == FACT_PROTECTED && !strv_has(&guard->duties.of[DUTY_LAND], fact->path))
            view_add(view, VIEW_PROTECT, fact->path, NULL);
        if (guard->git_write && fact->kind == FACT_PROTECTED)
            strv_add(&guard->duties.of[DUTY_COVERED], fact->path);
        if (is_cover(fact))
            secure_parents(guard, view, fact->path);
    }
    strv_add_all(&guard->duties.of[DUTY_NOT_BARE], &guard->plan.not_bare);
}

static void show_read_only(struct guard *guard, struct view *view, const char *common)
{
    struct identity identity;
    if (!path_within(common, &guard->plan.workspace->roots))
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
static void open_for_writing(struct guard *guard, const struct repository *repository)
{
    struct strv *folders = &guard->duties.of[DUTY_LAND], *trees = &guard->duties.of[DUTY_MAIN_TREE];
    const char *why = obstacle(guard->plan.workspace, repository);
    if (why) {
        AUTO_FREE char *shown = text_visible(repository->common);
        strv_format(&guard->plan.hints, "%s stayed read-only in spite of git:write, because %s.", shown, why);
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
static int make_private(struct guard *guard, struct view *view, struct error *error)
{
    const struct workspace *workspace = guard->plan.workspace;
    for (size_t unit = 0; unit < guard->duties.of[DUTY_LAND].count; unit++) {
        int r = journal_open(&guard->journal, workspace, error);
        if (r < 0)
            return r;
        AUTO_FREE char *place = git_private_place(&guard->journal, unit);
        r = view ? git_private_mount(workspace, &guard->duties, unit, place, view)
                 : git_private_fill(workspace, &guard->duties, unit, place);
        if (r < 0) {
            AUTO_FREE char *shown = text_visible(guard->duties.of[DUTY_LAND].items[unit]);
            error_from(error, r, "make a private git folder", "cannot copy from %s to %s", shown, place);
            return error_remedy(error, "Check the permissions of the one and the free space of the other");
        }
    }
    return 0;
}

static int add_repositories(struct guard *guard, struct view *view, struct error *error)
{
    for (size_t i = 0; guard->git_write && i < guard->plan.repository_count; i++)
        open_for_writing(guard, &guard->plan.repositories[i]);
    for (size_t i = 0; i < guard->plan.repository_count; i++)
        if (!strv_has(&guard->duties.of[DUTY_LAND], guard->plan.repositories[i].common))
            show_read_only(guard, view, guard->plan.repositories[i].common);
    if (guard->git_write && guard->plan.has_attached_trees)
        strv_add(&guard->plan.hints,
                 "Even with git:write, a submodule cannot be added or initialised, and no "
                 "submodule or worktree can be moved or removed. Do that outside stile.");
    strv_add_all(&guard->duties.of[DUTY_WRITABLE], &guard->plan.workspace->writable);
    return make_private(guard, view, error);
}

int guard_open(const struct guard_request *request, struct view *view, struct guard **guard,
               struct error *error)
{
    struct guard *made = xalloc(sizeof *made);
    made->git_write = request->git_write;
    made->watch.fd = made->journal.fd = -1;
    int r = guard_plan_make(request, view, &made->plan, error);
    if (r == 0)
        r = add_repositories(made, view, error);
    if (r < 0) {
        guard_close(made);
        return r;
    }
    apply_facts(made, view);
    *guard = made;
    return 0;
}

static bool holds(const struct fact *fact)
{
    struct identity now;
    if (identity_read(AT_FDCWD, fact->path, &now) < 0)
        return !fact->identity.type;
    return identity_same(&now, &fact->identity) &&
           (fact->kind != FACT_CONSULTED || now.changed == fact->identity.changed);
}

bool guard_is_current(struct guard *guard)
{
    for (size_t i = 0; i < guard->plan.fact_count; i++)
        if (!holds(&guard->plan.facts[i]))
            return false;
    return true;
}

static int record(struct guard *guard, const struct duties *duties, struct error *error)
{
    int r = journal_open(&guard->journal, guard->plan.workspace, error);
    return r < 0 ? r : journal_append(&guard->journal, duties, error);
}

int guard_prepare(struct guard *guard, struct error *error)
{
    int r = folder_watch_start(&guard->watch, &guard->watched, error);
    if (r == 0)
        r = make_private(guard, NULL, error);
    if (r == 0 && (guard->plan.write || guard->duties.of[DUTY_LAND].count))
        r = record(guard, &guard->duties, error);
    guard->prepared = r == 0;
    return r;
}

int guard_begin(struct guard *guard, struct error *error)
{
    int r = guard->prepared ? 0 : guard_prepare(guard, error);
    if (r == 0)
        r = guard_check(guard, error);
    guard->begun = r == 0;
    return r;
}

int guard_fd(struct guard *guard)
{
    folder_watch_claim(&guard->watch);
    return guard->watch.fd;
}

/* The covered file was another call's doing, and that call's guard took it away: its name is free again. */
static int treat_as_absent(struct guard *guard, struct fact *fact, struct error *error)
{
    AUTO_DUTIES struct duties more = {0};
    add_absent(guard, &more, fact->path);
    add_absent(guard, &guard->duties, fact->path);
    fact->kind = FACT_ABSENT;
    return record(guard, &more, error);
}

int guard_check(struct guard *guard, struct error *error)
{
    folder_watch_drain(&guard->watch);
    for (size_t i = 0; i < guard->plan.fact_count; i++) {
        struct fact *fact = &guard->plan.facts[i];
        if (!is_cover(fact) || holds(fact))
            continue;
        if (fact->kind == FACT_PROTECTED &&
            aside_is_marked(guard->plan.workspace, &fact->identity, VERDICT_MOVED)) {
            int r = treat_as_absent(guard, fact, error);
            if (r < 0)
                return r;
            continue;
        }
        AUTO_FREE char *shown = text_visible(fact->path);
        error_set(error, ESTALE, "keep protected files covered",
                  "%s was replaced or removed from outside the sandbox, so it was no longer %s", shown,
                  fact->kind == FACT_HIDDEN ? "hidden" : "read-only");
        return error_remedy(error, "Check that file, and run the command again");
    }
    return 0;
}

int guard_finish(struct guard *guard, bool failed, struct strv *notes, struct error *error)
{
    if (!guard->begun)
        return 0;
    guard->begun = false;
    folder_watch_stop(&guard->watch);
    if (failed)
        strv_add_all(notes, &guard->plan.hints);
    if (failed && guard->plan.write && !guard->git_write && guard->plan.repository_count)
        strv_add(notes,
                 "Git metadata was read-only. If the command had to change it (add, commit, checkout), "
                 "it needs git:write: name that in the terminal tool's `capabilities`, or pass --grant "
                 "git:write.");
    return guard_settle(guard->plan.workspace, &guard->duties, &guard->journal, notes, error);
}

void guard_close(struct guard *guard)
{
    if (!guard)
        return;
    folder_watch_stop(&guard->watch);
    journal_close(&guard->journal, !guard->begun);
    duties_free(&guard->duties);
    strv_free(&guard->watched);
    guard_plan_free(&guard->plan);
    free(guard);
}

const char *guard_refusal(const struct workspace *workspace, const char *path)
{
    const char *why = protect_reason(workspace, path);
    if (why)
        return why;
    if (path_within(path, &workspace->hidden))
        return "hidden";
    struct error error;
    AUTO_GUARD_PLAN struct guard_plan plan = {0};
    if (guard_plan_make(&(struct guard_request){.workspace = workspace, .write = true}, NULL, &plan, &error) <
        0)
        return "in a workspace whose protected files cannot be examined";
    for (size_t i = 0; i < plan.fact_count; i++)
        if (plan.facts[i].kind != FACT_CONSULTED && path_beneath(path, plan.facts[i].path))
            return plan.facts[i].why;
    STRV_FOREACH (root, &plan.not_bare) {
        const char *inner = path_beneath(path, root);
        if (inner && text_equal(inner, "HEAD"))
            return "a file that would make git take its folder for a repository";
    }
    return NULL;
}
