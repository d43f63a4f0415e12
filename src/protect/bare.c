#include "protect/bare.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/path.h"
#include "base/text.h"
#include "git/inspect.h"
#include "protect/held.h"
#include "protect/made_trees.h"
#include "protect/match.h"
#include "protect/planted.h"

#define WHY "would make git run code in a bare repository"

static const char *const part_names[] = {"config", "config.worktree", "commondir", "hooks", NULL};

bool bare_may_be_head(const struct workspace *workspace, const char *path)
{
    const char *root = text_equal(path_name(path), "HEAD") ? path_within(path, &workspace->roots) : NULL;
    return root && !strstr(path + strlen(root), "/.git/") && !protect_is_in_dependency(workspace, path);
}

char *bare_head_of(const char *path)
{
    AUTO_FREE char *folder = path_parent(path);
    if (text_matches_any(path_name(path), part_names))
        return path_join(folder, "HEAD");
    return text_equal(path_name(folder), "hooks") ? path_clean(folder, "../HEAD") : NULL;
}

/* For the list of made trees, to be freed. With the folder's identity, since the user may put their own
 * repository at that path later. */
static char *make_entry(const char *head)
{
    struct identity identity = {0};
    AUTO_FREE char *folder = path_parent(head);
    (void)!identity_read(AT_FDCWD, folder, &identity);
    return xformat("%s/%" PRIu64 "-%" PRId64, head, (uint64_t)identity.inode, identity.born);
}

void bare_list_known(const struct workspace *workspace, struct strv *heads)
{
    AUTO_STRV struct strv entries = {0};
    made_trees_recall(workspace, &entries);
    STRV_FOREACH (entry, &entries) {
        AUTO_FREE char *head = path_parent(entry);
        AUTO_FREE char *now = text_equal(path_name(head), "HEAD") ? make_entry(head) : NULL;
        if (text_equal(now, entry))
            strv_add(heads, head);
    }
}

bool bare_was_made_elsewhere(const struct workspace *workspace, const char *head)
{
    AUTO_STRV struct strv entries = {0};
    AUTO_FREE char *now = make_entry(head);
    made_trees_recall(workspace, &entries);
    STRV_FOREACH (entry, &entries)
        if (text_equal(path_name(entry), path_name(now)))
            return !strv_has(&entries, now);
    return false;
}

bool bare_is_at_stake(const struct workspace *workspace, const char *path)
{
    AUTO_STRV struct strv known = {0};
    AUTO_FREE char *head = bare_head_of(path);
    if (!head)
        return bare_may_be_head(workspace, path) && faccessat(AT_FDCWD, path, F_OK, AT_SYMLINK_NOFOLLOW) < 0;
    bare_list_known(workspace, &known);
    return strv_has(&known, head);
}

/* As `git worktree add` writes it. The repository that it leads to is judged by itself. */
static bool is_plain_commondir(int parent, const char *path)
{
    AUTO_BUF struct buf text = {0};
    AUTO_FREE char *head = path_clean(path, "../../../HEAD");
    return nofollow_read(parent, "commondir", KIB, &text) == 0 && text.length == strlen("../..\n") &&
           text_equal(text.data, "../..\n") && faccessat(AT_FDCWD, head, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
}

static bool is_hazard(int parent, const char *path)
{
    const char *name = path_name(path);
    struct stat status;
    if (text_ends_with(name, ".sample") || fstatat(parent, name, &status, AT_SYMLINK_NOFOLLOW) < 0 ||
        S_ISDIR(status.st_mode))
        return false;
    /* Through a link of either kind, a later call could change it unseen. */
    if (!S_ISREG(status.st_mode) || status.st_nlink > 1)
        return true;
    if (text_equal(name, "commondir"))
        return !is_plain_commondir(parent, path);
    return text_after(name, "config") ? git_settings_may_run_code(parent, name)
                                      : status.st_mode & (S_IXUSR | S_IXGRP | S_IXOTH);
}

static bool has_changed(int folder, const char *name, int64_t since)
{
    struct identity identity;
    return identity_read(folder, name, &identity) < 0 || identity.changed >= since;
}

/* Returns whether something older than `since` is left there that makes git run code. `is_calls` says that an
 * earlier call made the repository. */
static bool clean(struct quarantine *quarantine, const char *path, int64_t since, bool is_calls)
{
    struct identity identity;
    AUTO_FREE char *found = NULL;
    AUTO_CLOSE int parent = quarantine_find(path, &found, &identity);
    if (parent < 0 && parent != -ENOENT)
        quarantine_fail(quarantine, parent, path);
    if (parent < 0 || !text_equal(found, path))
        return false;
    bool is_new = identity.changed >= since, left = false;
    if (is_hazard(parent, path)) {
        /* It can come to lead to other hooks and settings without changing. */
        bool is_way = text_equal(path_name(path), "commondir");
        if ((!is_new && !(is_way && is_calls)) || held_was_applied(quarantine->workspace, path, since))
            return true;
        /* Settings and older hooks may be the user's, and dropping a held edit would lose them. */
        if (!since || is_way || text_after(path_name(path), "config"))
            quarantine_evict(quarantine, parent, path, &identity, WHY);
        else
            planted_take(quarantine, parent, path, &identity, WHY);
    } else if (identity.type == S_IFDIR && text_equal(path_name(path), "hooks")) {
        AUTO_CLOSE int handle = fd_open(parent, "hooks", O_PATH | O_NOFOLLOW, 0, 0);
        nofollow_reclaim(handle);
        AUTO_DIR DIR *folder = folder_open(handle, ".");
        /* It may have been renamed into place, with older files in it. */
        bool may_be_moved = is_new && has_changed(parent, "", since);
        for (const struct dirent *entry; folder && (entry = folder_next(folder));) {
            AUTO_FREE char *hook = path_join(path, entry->d_name);
            left |= entry->d_type != DT_DIR &&
                    clean(quarantine, hook,
                          may_be_moved && !has_changed(handle, entry->d_name, since) ? 0 : since, is_calls);
        }
    }
    return left;
}

static void settle_one(struct quarantine *quarantine, const char *head, bool is_new)
{
    struct identity identity;
    AUTO_FREE char *found = NULL, *folder = path_parent(head);
    bool left = false;
    for (const char *const *name = part_names; *name; name++) {
        AUTO_FREE char *path = path_join(folder, *name);
        left |= clean(quarantine, path, quarantine->since, !is_new);
    }
    /* What is older may be the user's, so it stays, and the folder does not become a repository. */
    AUTO_CLOSE int parent = left && is_new ? quarantine_find(head, &found, &identity) : -1;
    if (parent >= 0 && text_equal(found, head))
        planted_take(quarantine, parent, head, &identity, "would make git take its folder for a repository");
}

/* The call may have failed to make it, or removed it again. */
static bool may_exist(const char *path)
{
    return faccessat(AT_FDCWD, path, F_OK, AT_SYMLINK_NOFOLLOW) == 0 || errno == EACCES;
}

static int compare_lengths(const void *left, const void *right)
{
    size_t first = strlen(*(char *const *)left), second = strlen(*(char *const *)right);
    return (first > second) - (first < second);
}

void bare_settle(struct quarantine *quarantine, const struct strv *made, const struct strv *touched)
{
    AUTO_STRV struct strv all = {0}, listed = {0}, entries = {0};
    strv_add_all(&all, made);
    if (touched->count)
        made_trees_recall(quarantine->workspace, &listed);
    /* A worktree after its repository, whose HEAD may be taken away. */
    if (all.count)
        qsort(all.items, all.count, sizeof *all.items, compare_lengths);
    STRV_FOREACH (head, &all) {
        if (may_exist(head))
            settle_one(quarantine, head, true);
        if (may_exist(head))
            strv_add_owned(&entries, make_entry(head));
    }
    made_trees_remember(quarantine->workspace, &entries);
    STRV_FOREACH (head, touched) {
        AUTO_FREE char *entry = make_entry(head);
        if (strv_has(&listed, entry))
            settle_one(quarantine, head, false);
    }
}
