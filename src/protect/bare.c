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
#include "protect/judge.h"
#include "protect/match.h"
#include "protect/planted.h"

static const char *const part_names[] = {"HEAD", "config", "config.worktree", "commondir", "hooks", NULL};

/* The HEAD that would make this path a part, to be freed, or NULL. */
static char *find_head(const char *path)
{
    AUTO_FREE char *folder = path_parent(path), *above = NULL;
    if (text_equal(path_name(folder), "hooks") && !text_matches_any(path_name(path), part_names))
        above = path_parent(folder);
    else if (!text_matches_any(path_name(path), part_names))
        return NULL;
    return path_join(above ?: folder, "HEAD");
}

/* A command can take away the right to search a folder, and a later one give it back. */
static bool may_exist(const char *path)
{
    return faccessat(AT_FDCWD, path, F_OK, AT_SYMLINK_NOFOLLOW) == 0 || errno == EACCES;
}

static bool is_exempt(const struct workspace *workspace, const char *path)
{
    return judge_is_in_git_folder(workspace, path) || protect_is_in_dependency(workspace, path);
}

bool bare_is_part(const struct workspace *workspace, const char *path)
{
    AUTO_FREE char *head = find_head(path);
    return head && may_exist(head) && !is_exempt(workspace, path);
}

bool bare_would_be_part(const struct workspace *workspace, const char *path)
{
    if (!text_equal(path_name(path), "HEAD"))
        return bare_is_part(workspace, path);
    AUTO_FREE char *folder = path_parent(path);
    for (const char *const *name = part_names + 1; *name; name++) {
        AUTO_FREE char *other = path_join(folder, *name);
        if (may_exist(other))
            return !is_exempt(workspace, path);
    }
    return false;
}

static void list_hooks(const char *hooks, struct strv *parts)
{
    struct identity identity;
    AUTO_FREE char *found = NULL;
    AUTO_CLOSE int parent = quarantine_find(hooks, &found, &identity);
    if (parent < 0 || identity.type != S_IFDIR)
        return;
    AUTO_CLOSE int handle = fd_open(parent, path_name(found), O_PATH | O_NOFOLLOW, 0, 0);
    nofollow_reclaim(handle);
    AUTO_DIR DIR *folder = folder_open(handle, ".");
    for (const struct dirent *hook; folder && (hook = folder_next(folder));)
        strv_add_owned(parts, path_join(hooks, hook->d_name));
}

static void list_parts(const char *folder, struct strv *parts)
{
    AUTO_FREE char *hooks = path_join(folder, "hooks");
    for (const char *const *name = part_names; *name; name++)
        strv_add_owned(parts, path_join(folder, *name));
    list_hooks(hooks, parts);
}

void bare_add_changed(const struct workspace *workspace, const char *folder, int64_t since,
                      struct strv *parts)
{
    AUTO_STRV struct strv all = {0};
    AUTO_FREE char *head = path_join(folder, "HEAD");
    if (bare_is_part(workspace, head))
        list_parts(folder, &all);
    STRV_FOREACH (path, &all) {
        struct identity identity;
        int r = identity_read(AT_FDCWD, path, &identity);
        if (r == -EACCES || (r == 0 && identity.type && identity.changed >= since))
            strv_add(parts, path);
    }
}

static bool is_hazard(int parent, const char *path)
{
    struct stat status;
    const char *name = path_name(path);
    if (text_equal(name, "HEAD") || text_ends_with(name, ".sample") ||
        fstatat(parent, name, &status, AT_SYMLINK_NOFOLLOW) < 0 || S_ISDIR(status.st_mode))
        return false;
    /* Through a link of either kind, a later call could change it unseen. */
    if (!S_ISREG(status.st_mode) || status.st_nlink > 1 || text_equal(name, "commondir"))
        return true;
    return text_matches_any(name, (const char *const[]){"config", "config.worktree", NULL})
               ? git_settings_may_run_code(parent, name)
               : status.st_mode & (S_IXUSR | S_IXGRP | S_IXOTH);
}

static void take_if_hazard(struct quarantine *quarantine, const char *path)
{
    struct identity identity;
    AUTO_FREE char *found = NULL;
    AUTO_CLOSE int parent = quarantine_find(path, &found, &identity);
    if (parent < 0 && parent != -ENOENT)
        quarantine_fail(quarantine, parent, path);
    if (parent >= 0 && text_equal(found, path) && is_hazard(parent, path))
        planted_take(quarantine, parent, path, &identity, "would make git run code in a bare repository");
}

void bare_clean(struct quarantine *quarantine, const char *part, struct strv *heads)
{
    AUTO_STRV struct strv parts = {0};
    AUTO_FREE char *folder = path_parent(part), *head = find_head(part);
    if (!bare_is_part(quarantine->workspace, part))
        return;
    strv_add_once(heads, head);
    strv_add(&parts, part);
    if (text_equal(part, head))
        list_parts(folder, &parts);
    else if (text_equal(path_name(part), "hooks"))
        list_hooks(part, &parts);
    STRV_FOREACH (path, &parts)
        take_if_hazard(quarantine, path);
}
