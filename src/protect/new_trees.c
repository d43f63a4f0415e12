#include "protect/new_trees.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/path.h"
#include "base/resolve.h"
#include "base/text.h"
#include "git/inspect.h"
#include "protect/match.h"
#include "protect/plan.h"
#include "protect/planted.h"
#include "protect/survey.h"
#include "protect/vouch.h"

/* A larger file is not compared with its original, so it is always moved to the quarantine. */
#define COMPARED_LIMIT (16 * MIB)

struct tree_search {
    const struct quarantine *quarantine;
    const struct cleanup *cleanup;
    struct found_trees *found;
};

static void add_if_new(void *context, const char *folder, const struct dirent *entry)
{
    const struct tree_search *search = context;
    const struct strv *lists = search->cleanup->of;
    int64_t since = search->quarantine->since;
    struct identity identity;
    if (text_equal(entry->d_name, "HEAD") && identity_changed_since(AT_FDCWD, folder, since))
        strv_add_owned(&search->found->heads, path_join(folder, "HEAD"));
    if (!text_equal(entry->d_name, ".git"))
        return;
    AUTO_FREE char *path = path_join(folder, ".git");
    if (strv_has(&lists[CLEANUP_NEW_GIT], path) || path_within(path, &lists[CLEANUP_NAME_KNOWN]))
        return;
    if (git_was_made_since(path, since))
        strv_add_once(&search->found->repositories, path);
    else if (identity_read(AT_FDCWD, path, &identity) == 0 && identity.type == S_IFREG &&
             quarantine_is_marked(search->quarantine->workspace, &identity, MARK_KEPT))
        strv_add_once(&search->found->earlier, folder);
}

void found_trees_free(struct found_trees *found)
{
    strv_free(&found->repositories);
    strv_free(&found->earlier);
    strv_free(&found->heads);
}

void new_trees_find(const struct quarantine *quarantine, const struct cleanup *cleanup,
                    struct found_trees *found)
{
    bool git_write = cleanup->of[CLEANUP_GIT_WRITE].count;
    bool may_add = cleanup->of[CLEANUP_SYNC].count || cleanup->of[CLEANUP_NEW_GIT].count;
    struct survey survey = {git_write ? NEW_TREE_SEARCH_FOLDERS
                            : may_add ? NEW_TREE_GLANCE_FOLDERS
                                      : 0,
                            NEW_TREE_SEARCH_ENTRIES, quarantine->since, add_if_new,
                            &(struct tree_search){quarantine, cleanup, found}};
    STRV_FOREACH (top, &cleanup->of[CLEANUP_SURVEY])
        survey_run(&survey, top);
    strv_free(&survey.listed);
}

static bool is_same(const char *path, const char *original)
{
    struct stat left, right;
    AUTO_BUF struct buf bytes = {0}, original_bytes = {0};
    if (lstat(path, &left) < 0 || lstat(original, &right) < 0 ||
        (left.st_mode ^ right.st_mode) & (S_IFMT | S_IXUSR))
        return false;
    if (S_ISLNK(left.st_mode)) {
        AUTO_FREE char *target = resolve_read_link(AT_FDCWD, path),
                       *original_target = resolve_read_link(AT_FDCWD, original);
        return target && text_equal(target, original_target);
    }
    /* A file with a second hard link is refused: a later call could change it through the other name. */
    return left.st_nlink == 1 && nofollow_read(AT_FDCWD, path, COMPARED_LIMIT, &bytes) == 0 &&
           nofollow_read(AT_FDCWD, original, COMPARED_LIMIT, &original_bytes) == 0 &&
           bytes.length == original_bytes.length &&
           memcmp(buf_text(&bytes), buf_text(&original_bytes), bytes.length) == 0;
}

/* Without `covered`, the original must be protected by its name. */
static bool is_copy(const struct workspace *workspace, const char *tree, const char *path,
                    const struct strv *covered)
{
    const char *inner = path_beneath(path, tree);
    STRV_FOREACH (root, &workspace->roots) {
        AUTO_FREE char *original = inner ? path_join(root, inner) : NULL;
        if (original && !text_equal(original, path) &&
            (covered ? path_within(original, covered) : protect_reason(workspace, original)) &&
            is_same(path, original))
            return true;
    }
    return false;
}

bool new_trees_is_checked_out_copy(const struct workspace *workspace, const char *path)
{
    struct identity identity;
    AUTO_FREE char *tree = protect_nearest_tree(workspace, path),
                   *entry = tree ? path_join(tree, ".git") : NULL;
    if (!tree || protect_by_policy(workspace, path) || identity_read(AT_FDCWD, entry, &identity) < 0 ||
        (identity.type != S_IFDIR && !quarantine_is_marked(workspace, &identity, MARK_KEPT)))
        return false;
    /* A folder itself may stay. Each file in it is judged separately. */
    return identity_read(AT_FDCWD, path, &identity) == 0 &&
           (identity.type == S_IFDIR || is_copy(workspace, tree, path, NULL));
}

bool new_trees_is_plain_jj_target(const struct workspace *workspace, const char *path)
{
    struct stat status;
    AUTO_BUF struct buf text = {0};
    const char *root = path_within(path, &workspace->roots);
    return root && text_equal(path_beneath(path, root), JJ_TARGET) && !protect_by_policy(workspace, path) &&
           lstat(path, &status) == 0 && status.st_nlink == 1 &&
           nofollow_read(AT_FDCWD, path, KIB, &text) == 0 && text.length == strlen(buf_text(&text)) &&
           text_equal(buf_text(&text), "../../../.git");
}

bool new_trees_is_copy_of_original(const struct workspace *workspace, const char *path,
                                   const struct held_version *version)
{
    AUTO_FREE char *tree = protect_by_policy(workspace, path) ? NULL : protect_nearest_tree(workspace, path);
    for (size_t i = 0; tree && i < workspace->roots.count; i++) {
        AUTO_HELD_VERSION struct held_version found = {0};
        AUTO_FREE char *original = path_join(workspace->roots.items[i], path_beneath(path, tree));
        if (!path_within(original, &workspace->hidden) &&
            held_version_read(AT_FDCWD, original, &found) == 0 && held_version_equal(&found, version) &&
            protect_reason(workspace, original) && !vouch_may_be_planted(workspace, original))
            return true;
    }
    return false;
}

static void clean_path(struct quarantine *quarantine, const struct strv *covered, const char *tree,
                       const struct protect_entry *entry)
{
    AUTO_LISTING struct listing listing = {0};
    AUTO_FREE char *why = xformat("is %s", entry->why);
    int r = listing_add(&listing, AT_FDCWD, entry->path, true);
    if (r < 0)
        quarantine_fail(quarantine, r, entry->path);
    strv_add_all(&listing.files, &listing.others);
    STRV_FOREACH (path, &listing.files) {
        if (is_copy(quarantine->workspace, tree, path, covered))
            continue;
        struct identity identity;
        AUTO_FREE char *found = NULL;
        AUTO_CLOSE int parent = quarantine_find(path, &found, &identity);
        if (parent >= 0)
            planted_take(quarantine, parent, found, &identity, why);
        else if (parent != -ENOENT)
            quarantine_fail(quarantine, parent, path);
    }
}

/* A remote with a relative URL resolves to another place from a new work tree, where the call may have put a
 * repository. */
static bool is_new_remote(const struct protect_plan *plan, const struct protect_entry *entry, int64_t since)
{
    for (size_t i = 0; i < plan->repository_count; i++)
        if (text_equal(plan->repositories[i].tree, entry->path))
            return entry->identity.changed >= since;
    return false;
}

void new_trees_clean(struct quarantine *quarantine, const struct cleanup *cleanup, const char *tree)
{
    const struct strv *covered = &cleanup->of[CLEANUP_NAME_KNOWN];
    AUTO_PROTECT_PLAN struct protect_plan plan = {.workspace = quarantine->workspace, .write = true};
    protect_plan_work_tree(&plan, tree);
    if (plan.error.code)
        quarantine_fail(quarantine, -plan.error.code, tree);
    for (const struct protect_entry *entry = plan.entries; entry && entry < plan.entries + plan.entry_count;
         entry++) {
        const char *inner = path_beneath(entry->path, tree);
        /* The git folder has been adopted, or is a private copy's. */
        bool is_new = inner ? !path_beneath(inner, ".git") : is_new_remote(&plan, entry, quarantine->since);
        if (entry->kind == ENTRY_PROTECTED && is_new && !path_within(entry->path, covered))
            clean_path(quarantine, covered, tree, entry);
    }
}
