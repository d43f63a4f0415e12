#include "protect/bare.h"

#include <errno.h>
#include <fcntl.h>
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

bool bare_is_at_stake(const struct workspace *workspace, const char *path)
{
    AUTO_STRV struct strv known = {0};
    AUTO_FREE char *head = bare_head_of(path);
    if (!head)
        return bare_may_be_head(workspace, path) && faccessat(AT_FDCWD, path, F_OK, AT_SYMLINK_NOFOLLOW) < 0;
    made_trees_recall(workspace, &known);
    return strv_has(&known, head) && faccessat(AT_FDCWD, head, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
}

static bool is_hazard(int parent, const char *name)
{
    struct stat status;
    if (text_ends_with(name, ".sample") || fstatat(parent, name, &status, AT_SYMLINK_NOFOLLOW) < 0 ||
        S_ISDIR(status.st_mode))
        return false;
    /* Through a link of either kind, a later call could change it unseen. */
    if (!S_ISREG(status.st_mode) || status.st_nlink > 1 || text_equal(name, "commondir"))
        return true;
    return text_after(name, "config") ? git_settings_may_run_code(parent, name)
                                      : status.st_mode & (S_IXUSR | S_IXGRP | S_IXOTH);
}

/* Returns whether something older than `since` is left there that makes git run code. */
static bool clean(struct quarantine *quarantine, const char *path, int64_t since)
{
    struct identity identity;
    AUTO_FREE char *found = NULL;
    AUTO_CLOSE int parent = quarantine_find(path, &found, &identity);
    if (parent < 0 && parent != -ENOENT)
        quarantine_fail(quarantine, parent, path);
    if (parent < 0 || !text_equal(found, path))
        return false;
    bool is_new = identity.changed >= since, left = false;
    if (is_hazard(parent, path_name(path))) {
        if (!is_new || held_was_applied(quarantine->workspace, path, since))
            return true;
        /* Some of the settings may be the user's, and dropping a held edit would lose them. */
        if (text_after(path_name(path), "config"))
            quarantine_evict(quarantine, parent, path, &identity, WHY);
        else
            planted_take(quarantine, parent, path, &identity, WHY);
    } else if (identity.type == S_IFDIR && text_equal(path_name(path), "hooks")) {
        AUTO_CLOSE int handle = fd_open(parent, "hooks", O_PATH | O_NOFOLLOW, 0, 0);
        nofollow_reclaim(handle);
        AUTO_DIR DIR *folder = folder_open(handle, ".");
        /* A folder can be renamed into place, with older files in it. */
        for (const struct dirent *entry; folder && (entry = folder_next(folder));) {
            AUTO_FREE char *hook = path_join(path, entry->d_name);
            left |= entry->d_type != DT_DIR && clean(quarantine, hook, is_new ? 0 : since);
        }
    }
    return left;
}

static void settle_one(struct quarantine *quarantine, const char *head, bool is_new, int64_t since)
{
    struct identity identity;
    AUTO_FREE char *found = NULL, *folder = path_parent(head);
    AUTO_CLOSE int parent = quarantine_find(head, &found, &identity);
    if (parent < 0 || !text_equal(found, head))
        return;
    bool left = false;
    for (const char *const *name = part_names; *name; name++) {
        AUTO_FREE char *path = path_join(folder, *name);
        left |= clean(quarantine, path, since);
    }
    /* What is older may be the user's, so it stays, and the folder does not become a repository. */
    if (left && is_new)
        planted_take(quarantine, parent, head, &identity, "would make git take its folder for a repository");
}

void bare_settle(struct quarantine *quarantine, const struct strv *made, const struct strv *touched,
                 int64_t since)
{
    AUTO_STRV struct strv known = {0};
    made_trees_remember(quarantine->workspace, made);
    if (touched->count)
        made_trees_recall(quarantine->workspace, &known);
    STRV_FOREACH (head, made)
        settle_one(quarantine, head, true, since);
    STRV_FOREACH (head, touched)
        if (strv_has(&known, head) && !strv_has(made, head))
            settle_one(quarantine, head, false, since);
}
