#include "protect/judge.h"

#include <string.h>

#include "base/alloc.h"
#include "base/path.h"
#include "base/text.h"
#include "protect/bare.h"
#include "protect/match.h"
#include "protect/names.h"
#include "protect/new_trees.h"
#include "protect/plan.h"
#include "protect/root_names.h"

const char *judge_refusal(const struct workspace *workspace, const char *path)
{
    const char *why = protect_reason(workspace, path);
    if (why)
        return why;
    if (path_within(path, &workspace->hidden))
        return "hidden";
    struct error error;
    AUTO_PROTECT_PLAN struct protect_plan plan = {0};
    if (protect_plan_make(&(struct protection_request){.workspace = workspace, .write = true}, NULL, &plan,
                          &error) < 0)
        return "in a workspace whose protected files cannot be examined";
    /* A nested repository's settings may name hooks in its own tree. */
    AUTO_FREE char *tree = protect_nearest_tree(workspace, path);
    if (tree)
        protect_plan_work_tree(&plan, tree);
    for (size_t i = 0; i < plan.entry_count; i++)
        if (plan.entries[i].kind != ENTRY_CONSULTED && path_beneath(path, plan.entries[i].path))
            return plan.entries[i].why;
    STRV_FOREACH (root, &plan.not_bare) {
        const char *inner = path_beneath(path, root);
        if (inner && text_equal(inner, "HEAD"))
            return "a file that would make git take its folder for a repository";
    }
    why = root_names_reason(&plan, path);
    return !why && bare_is_at_stake(workspace, path) ? "part of a bare repository" : why;
}

/* The path from its first ".git" beneath a root on, or NULL. */
static const char *find_git_part(const struct workspace *workspace, const char *path)
{
    const char *root = path_within(path, &workspace->roots);
    for (const char *part = root ? path + strlen(root) : NULL; part && *part; part = strchr(part + 1, '/'))
        if (strncasecmp(part, "/.git", 5) == 0 && (!part[5] || part[5] == '/'))
            return part + 1;
    return NULL;
}

bool judge_is_in_git_folder(const struct workspace *workspace, const char *path)
{
    return find_git_part(workspace, path);
}

bool judge_is_hook(const struct workspace *workspace, const char *path)
{
    const char *part = find_git_part(workspace, path), *name = part ? text_after(part, ".git/hooks/") : NULL;
    return name && !strchr(name, '/') && strcasecmp(name, ".git") != 0;
}

bool judge_is_policy_file(const struct workspace *workspace, const char *path)
{
    const struct protected_name *name = protected_name_match(path_name(path)).name;
    return strv_has(&workspace->policy_files, path) || (name && text_equal(name->why, WHY_POLICY_FILE));
}

bool judge_may_hold(const struct workspace *workspace, const char *path)
{
    AUTO_FREE char *folder = path_parent(path), *above = path_parent(folder);
    if (!path_within(path, &workspace->writable) || path_within(path, &workspace->hidden))
        return false;
    if (judge_is_in_git_folder(workspace, path))
        return judge_is_hook(workspace, path) && git_looks_bare(above);
    struct error error;
    AUTO_PROTECT_PLAN struct protect_plan plan = {0};
    if (protect_plan_make(&(struct protection_request){.workspace = workspace, .write = true}, NULL, &plan,
                          &error) < 0)
        return false;
    /* A git folder can have any name. */
    for (size_t i = 0; i < plan.repository_count; i++)
        if (path_beneath(path, plan.repositories[i].common))
            return false;
    for (const struct protect_entry *entry = plan.entries; entry < plan.entries + plan.entry_count; entry++)
        if ((entry->kind == ENTRY_HIDDEN || entry->kind == ENTRY_ENDPOINT ||
             text_equal(entry->why, WHY_GIT)) &&
            path_beneath(path, entry->path))
            return false;
    return !text_equal(path_name(path), "HEAD") || !strv_has(&plan.not_bare, folder);
}

bool judge_follows(const struct workspace *workspace, const char *path)
{
    return protect_matches(workspace, path);
}

static bool is_repository(const char *path)
{
    return text_equal(path_name(path), ".git");
}

/* A mount in a generated folder would stop `rm -r` of it. So a protected name there may be deleted, and any
 * other change to it is reverted. */
static bool is_disposable(const struct workspace *workspace, const char *path, bool generated)
{
    return generated && !protect_by_policy(workspace, path);
}

void judge_add_cover(const struct workspace *workspace, const char *path, bool generated,
                     struct covers *covers)
{
    AUTO_FREE char *folder = path_parent(path);
    if (is_disposable(workspace, path, generated))
        return;
    if (!is_repository(path))
        strv_add(&covers->protected, path);
    else if (!strv_has(&workspace->roots, folder))
        strv_add(&covers->repositories, folder);
}

static size_t depth(const char *path)
{
    size_t slashes = 0;
    for (; *path; path++)
        slashes += *path == '/';
    return slashes;
}

static int compare_depth(const void *left, const void *right)
{
    const char *first = *(char *const *)left, *second = *(char *const *)right;
    return depth(first) == depth(second) ? strcmp(first, second) : depth(first) < depth(second) ? -1 : 1;
}

static void keep_shallowest(struct strv *paths, size_t limit)
{
    if (paths->count)
        qsort(paths->items, paths->count, sizeof *paths->items, compare_depth);
    while (paths->count > limit) {
        paths->count--;
        free(TAKE(paths->items[paths->count]));
    }
}

void judge_limit_covers(struct covers *covers)
{
    keep_shallowest(&covers->protected, COVERED_MAX);
    /* What is inside a .git cannot be put back afterwards, so every one needs its cover. */
    keep_shallowest(&covers->repositories, SIZE_MAX);
}

enum ruling judge_change(const struct workspace *workspace, const struct judged_change *change,
                         const struct judged_writer *writer)
{
    /* The call could not change a path that a mount covered, so someone else did, and the change stays. If
     * the call's stile was killed, the operator may have edited any file since, so only new paths are
     * removed. */
    if (writer->covered ? path_within(change->path, writer->covered) != NULL : change->before != 0)
        return RULING_STAYS;
    /* A repository that may be someone else's work is made harmless, but not taken away. */
    if (change->after && is_repository(change->path))
        return !writer->covered || writer->git_write || !writer->alone ? RULING_ADOPT : RULING_REMOVE;
    if (!change->after && is_disposable(workspace, change->path, change->generated))
        return RULING_STAYS;
    if (!change->before && new_trees_is_plain_jj_target(workspace, change->path))
        return RULING_STAYS;
    /* A link called .vscode would give the protected names beneath it to any folder. */
    if (!protect_matches(workspace, change->path) &&
        !protect_redirects(workspace, change->path, change->after))
        return RULING_STAYS;
    return !change->before && writer->git_write && new_trees_is_checked_out_copy(workspace, change->path)
               ? RULING_STAYS
               : RULING_REVERT;
}
