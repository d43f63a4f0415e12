#include "protect/removable.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/path.h"
#include "base/text.h"
#include "git/ledger.h"
#include "protect/made_trees.h"
#include "protect/match.h"

void removable_find(const struct protect_plan *plan, const struct strv *endings, struct strv *trees)
{
    for (size_t i = 0; endings && i < plan->repository_count; i++) {
        const struct repository *repository = &plan->repositories[i];
        if (path_beneath(repository->common, repository->tree) ||
            !path_within(repository->tree, &plan->workspace->roots) ||
            strv_has(&plan->workspace->roots, repository->tree))
            continue;
        STRV_FOREACH (ending, endings)
            if (text_ends_with(repository->tree, ending))
                strv_add_once(trees, repository->tree);
    }
}

static bool is_removed(const char *tree, const struct strv *endings)
{
    AUTO_FREE char *folder = xformat("%s/", tree);
    STRV_FOREACH (ending, endings)
        if (text_ends_with(ending, "/") && text_after(folder, ending))
            return true;
    return false;
}

static bool is_disposable(const struct workspace *workspace, const struct repository *repository)
{
    AUTO_STRV struct strv parts = {0}, events = {0};
    strv_split(&parts, path_beneath(repository->tree, path_within(repository->tree, &workspace->roots)), '/');
    for (size_t i = 0; i + 1 < parts.count; i++)
        if (protect_is_dependency_folder(parts.items[i]))
            return true;
    return git_ledger_read(workspace, repository->common, &events) >= 0 &&
           strv_has(&events, (char[]){EVENT_MADE, '\0'});
}

static bool is_held_by_policy(const struct workspace *workspace, const char *folder)
{
    const struct strv *lists[] = {&workspace->protect, &workspace->hidden, &workspace->read};
    for (size_t i = 0; i < COUNT(lists); i++)
        STRV_FOREACH (path, lists[i])
            if (path_beneath(path, folder))
                return true;
    return protect_by_policy(workspace, folder) || !path_within(folder, &workspace->writable);
}

static bool holds_other_repository(const char *tree, const char *common)
{
    AUTO_LISTING struct listing listing = {0};
    if (listing_add(&listing, AT_FDCWD, tree, false) < 0)
        return true;
    strv_add_all(&listing.others, &listing.folders);
    strv_add_all(&listing.others, &listing.files);
    STRV_FOREACH (path, &listing.others)
        if (text_equal(path_name(path), ".git") && !text_equal(path, common))
            return true;
    return false;
}

/* Without an index of the tree the plan lacks them, and only the mediator knows their protected files. */
static void add_made(const struct workspace *workspace, const struct strv *endings, struct strv *trees)
{
    AUTO_STRV struct strv made = {0};
    made_trees_recall(workspace, &made);
    STRV_FOREACH (tree, &made) {
        AUTO_FREE char *common = path_join(tree, ".git");
        if (!strv_has(trees, tree) && is_removed(tree, endings) && path_within(tree, &workspace->roots) &&
            !path_holds_any(tree, &workspace->roots) && !is_held_by_policy(workspace, tree) &&
            is_disposable(workspace, &(struct repository){.tree = (char *)tree, .common = common}) &&
            !holds_other_repository(tree, common))
            strv_add(trees, tree);
    }
}

void removable_release(struct protect_plan *plan, const struct strv *endings, struct strv *trees,
                       struct cleanup *cleanup)
{
    const struct workspace *workspace = plan->workspace;
    AUTO_STRV struct strv released = {0};
    for (size_t i = 0; endings && plan->write && i < plan->repository_count; i++) {
        const struct repository *repository = &plan->repositories[i];
        const char *inner = path_beneath(repository->common, repository->tree);
        if (!inner || !text_equal(inner, ".git") || !is_removed(repository->tree, endings) ||
            !path_within(repository->tree, &workspace->roots) ||
            strv_has(&workspace->roots, repository->tree) || is_held_by_policy(workspace, repository->common))
            continue;
        if (is_disposable(workspace, repository)) {
            strv_add(&released, repository->common);
            strv_add_once(trees, repository->tree);
            continue;
        }
        AUTO_FREE char *shown = text_visible(repository->tree);
        strv_format(
            &plan->obstacles,
            "%s holds a repository of your own, whose history no call may destroy. Remove it outside stile.",
            shown);
    }
    if (endings && endings->count && plan->write)
        add_made(workspace, endings, trees);
    size_t kept = 0;
    for (size_t i = 0; i < plan->repository_count; i++) {
        struct repository repository = plan->repositories[i];
        if (!path_within(repository.common, &released)) {
            plan->repositories[kept++] = repository;
            continue;
        }
        free(repository.tree);
        free(repository.common);
    }
    plan->repository_count = kept;
    strv_add_all(&cleanup->of[CLEANUP_NEW_GIT], &released);
}

/* Differs after any change to the file, and if another takes its name. To be freed. */
static char *describe(const char *path)
{
    struct identity identity;
    if (identity_read(AT_FDCWD, path, &identity) < 0)
        return xstrdup("");
    AUTO_FREE char *name = identity_text(&identity);
    return xformat("%s %lld %s", name, (long long)identity.changed, path);
}

static int list_files(const char *path, bool reclaim, struct strv *files)
{
    AUTO_LISTING struct listing listing = {0};
    int r = listing_add(&listing, AT_FDCWD, path, reclaim);
    strv_add_all(files, &listing.files);
    strv_add_all(files, &listing.others);
    return r;
}

bool removable_uncover(const struct workspace *workspace, const struct protect_entry *entry,
                       const struct strv *trees, struct cleanup *cleanup)
{
    AUTO_STRV struct strv files = {0};
    if (entry->kind != ENTRY_PROTECTED || !path_within(entry->path, trees) ||
        protect_by_policy(workspace, entry->path))
        return false;
    if (path_within(entry->path, &cleanup->of[CLEANUP_NEW_GIT]))
        return true;
    /* Any other repository inside the tree keeps its cover, and so keeps the tree. */
    if ((entry->identity.type == S_IFDIR && text_equal(path_name(entry->path), ".git")) ||
        list_files(entry->path, false, &files) < 0)
        return false;
    strv_add(&cleanup->of[CLEANUP_UNCOVERED], entry->path);
    STRV_FOREACH (file, &files)
        strv_add_owned(&cleanup->of[CLEANUP_UNCOVERED_FILE], describe(file));
    return true;
}

void removable_find_changed(const struct cleanup *cleanup, struct quarantine *quarantine,
                            struct strv *changed)
{
    STRV_FOREACH (path, &cleanup->of[CLEANUP_UNCOVERED]) {
        struct identity identity;
        AUTO_STRV struct strv files = {0};
        AUTO_FREE char *found = NULL;
        AUTO_CLOSE int parent = quarantine_find(path, &found, &identity);
        int r = parent == -ENOENT ? 0 : parent < 0 ? parent : list_files(found, true, &files);
        if (r < 0)
            quarantine_fail(quarantine, r, path);
        STRV_FOREACH (file, &files) {
            AUTO_FREE char *now = describe(file);
            if (!strv_has(&cleanup->of[CLEANUP_UNCOVERED_FILE], now))
                strv_add_once(changed, file);
        }
    }
}
