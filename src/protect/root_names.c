#include "protect/root_names.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/path.h"
#include "base/text.h"
#include "protect/names.h"
#include "protect/plan.h"
#include "workspace/cleanup.h"
#include "workspace/quarantine.h"

#define STEP "protect files in the workspace"

/* Paths are absolute and hold no links. A `name` is the same place as the tools spell it, relative to the
 * root: the two differ beneath a linked folder. */
struct name_walk {
    void *context;
    void (*found)(const struct name_walk *walk, const char *path, const char *why);
    /* A link in the place of a folder that would hold protected names. */
    void (*linked)(const struct name_walk *walk, const char *path, const char *name, const char *why);
    /* A folder cannot be listed. Returns whether to try once more. */
    bool (*closed)(const struct name_walk *walk, const char *path, int negative, bool again);
};

static DIR *open_folder(const struct name_walk *walk, const char *path)
{
    for (bool again = false;; again = true) {
        /* By way of ".", so that a folder that can be read but not searched fails here as well. */
        AUTO_CLOSE int handle = fd_open(AT_FDCWD, path, O_PATH | O_DIRECTORY, 0, RESOLVE_NO_SYMLINKS);
        DIR *folder = handle < 0 ? NULL : folder_open(handle, ".");
        int r = handle < 0 ? handle : -errno;
        if (folder || r == -ENOENT || r == -ENOTDIR || !walk->closed(walk, path, r, again) || again)
            return folder;
    }
}

/* Goes no deeper than the longest pattern. */
static void walk_folder(const struct name_walk *walk, const char *path, const char *name)
{
    AUTO_DIR DIR *folder = open_folder(walk, path);
    AUTO_BUF struct buf inner = {0};
    buf_format(&inner, "%s%s", name, name[0] ? "/" : "");
    size_t start = inner.length;
    for (struct dirent *entry; folder && (entry = folder_next(folder));) {
        buf_truncate(&inner, start);
        buf_add_text(&inner, entry->d_name);
        struct name_match match = protected_name_match(inner.data);
        if (!match.name && entry->d_type != DT_DIR && entry->d_type != DT_LNK)
            match.name = match.as_file;
        /* A ".git" comes with the repositories. */
        if ((!match.name && !match.beneath) || text_equal(inner.data, ".git"))
            continue;
        AUTO_FREE char *child = path_join(path, entry->d_name);
        if (match.name)
            walk->found(walk, child, match.name->why);
        else if (entry->d_type == DT_LNK)
            walk->linked(walk, child, inner.data, match.beneath->why);
        else if (entry->d_type == DT_DIR)
            walk_folder(walk, child, inner.data);
    }
}

static bool overlaps(const char *folder, const struct strv *others)
{
    STRV_FOREACH (other, others)
        if (path_beneath(folder, other) || path_beneath(other, folder))
            return true;
    return false;
}

/* A command can neither enter nor chmod a closed folder of another user's, so that needs no cover. */
static bool is_out_of_reach(const char *path, uid_t uid)
{
    struct stat status;
    return access(path, X_OK) < 0 && (stat(path, &status) < 0 || status.st_uid != uid);
}

static void cover_found(const struct name_walk *walk, const char *path, const char *why)
{
    protect_plan_cover_with_links(walk->context, path, why);
}

static void plan_folder(const struct name_walk *walk, const char *path, const char *name)
{
    struct protect_plan *plan = walk->context;
    if (overlaps(path, &plan->workspace->writable)) {
        strv_add(&plan->name_folders, path);
        strv_add(&plan->name_prefixes, name);
    }
    walk_folder(walk, path, name);
}

static void cover_linked(const struct name_walk *walk, const char *path, const char *name, const char *why)
{
    struct identity identity;
    AUTO_FREE char *real = protect_plan_resolve(walk->context, path, why, &identity);
    /* A loop of links leads nowhere, and each link in it is covered. */
    if (identity.type != S_IFLNK)
        plan_folder(walk, real, name);
}

static bool refuse_closed(const struct name_walk *walk, const char *path, int negative, bool again)
{
    struct protect_plan *plan = walk->context;
    (void)again;
    if (plan->error.code || negative == -ENAMETOOLONG || !path_within(path, &plan->workspace->roots) ||
        (negative == -EACCES && is_out_of_reach(path, plan->workspace->uid)))
        return false;
    AUTO_FREE char *shown = text_visible(path);
    error_from(&plan->error, negative, STEP, "cannot examine %s", shown);
    if (negative == -EACCES)
        error_remedy(&plan->error, "Make it readable and searchable with chmod u+rx");
    return false;
}

void root_names_plan(struct protect_plan *plan, const char *root)
{
    plan_folder(&(struct name_walk){plan, cover_found, cover_linked, refuse_closed}, root, "");
}

void root_names_record(const struct protect_plan *plan, struct cleanup *cleanup)
{
    strv_add_all(&cleanup->of[CLEANUP_NAME_FOLDER], &plan->name_folders);
    strv_add_all(&cleanup->of[CLEANUP_NAME_PREFIX], &plan->name_prefixes);
    for (size_t i = 0; plan->name_folders.count && i < plan->entry_count; i++)
        if (plan->entries[i].kind == ENTRY_PROTECTED || plan->entries[i].kind == ENTRY_HIDDEN)
            strv_add(&cleanup->of[CLEANUP_NAME_KNOWN], plan->entries[i].path);
}

const char *root_names_reason(const struct protect_plan *plan, const char *path)
{
    for (size_t i = 0; i < plan->name_folders.count; i++) {
        const char *inner = path_beneath(path, plan->name_folders.items[i]);
        if (!inner)
            continue;
        const char *prefix = plan->name_prefixes.items[i];
        AUTO_FREE char *name = xformat("%s%s%s", prefix, prefix[0] ? "/" : "", inner);
        struct name_match match = protected_name_match(name);
        if (match.name || match.as_file)
            return (match.name ? match.name : match.as_file)->why;
    }
    return NULL;
}

struct name_search {
    const struct cleanup *cleanup; /* NULL to find every name, new or not */
    struct quarantine *quarantine; /* NULL to change nothing */
    struct strv *found;
};

static bool call_could_write(const struct cleanup *cleanup, const char *path)
{
    return path_within(path, &cleanup->of[CLEANUP_WRITABLE]) &&
           !path_within(path, &cleanup->of[CLEANUP_NAME_KNOWN]);
}

static void add_found(const struct name_walk *walk, const char *path, const char *why)
{
    const struct name_search *search = walk->context;
    (void)why;
    if (!search->cleanup || call_could_write(search->cleanup, path))
        strv_add_once(search->found, path);
}

static void add_linked(const struct name_walk *walk, const char *path, const char *name, const char *why)
{
    const struct name_search *search = walk->context;
    (void)name;
    if (search->cleanup)
        add_found(walk, path, why);
}

static bool reopen_closed(const struct name_walk *walk, const char *path, int negative, bool again)
{
    const struct name_search *search = walk->context;
    if (!search->cleanup || negative == -ENAMETOOLONG || !call_could_write(search->cleanup, path))
        return false;
    if (!search->quarantine) {
        if (!is_out_of_reach(path, geteuid()))
            strv_add_once(search->found, path);
        return false;
    }
    if (again) {
        if (negative != -EACCES || !is_out_of_reach(path, geteuid()))
            quarantine_fail(search->quarantine, negative, path);
        return false;
    }
    struct identity identity;
    AUTO_FREE char *found = NULL;
    AUTO_CLOSE int parent = quarantine_find(path, &found, &identity);
    if (parent >= 0 && identity.type == S_IFLNK) {
        add_found(walk, found, NULL);
        return false;
    }
    AUTO_CLOSE int handle = parent < 0 ? parent : nofollow_open_entry(parent, path_name(path));
    nofollow_reclaim(handle);
    return true;
}

static void search_recorded(struct name_search *search)
{
    const struct strv *folders = &search->cleanup->of[CLEANUP_NAME_FOLDER],
                      *prefixes = &search->cleanup->of[CLEANUP_NAME_PREFIX];
    for (size_t i = 0; i < folders->count && i < prefixes->count; i++)
        walk_folder(&(struct name_walk){search, add_found, add_linked, reopen_closed}, folders->items[i],
                    prefixes->items[i]);
}

void root_names_find_new(const struct cleanup *cleanup, struct quarantine *quarantine, struct strv *found)
{
    search_recorded(&(struct name_search){cleanup, quarantine, found});
    strv_sort(found);
}

bool root_names_are_current(const struct cleanup *cleanup)
{
    AUTO_STRV struct strv found = {0};
    search_recorded(&(struct name_search){cleanup, NULL, &found});
    return !found.count;
}

void root_names_list(const char *root, struct strv *found)
{
    walk_folder(
        &(struct name_walk){&(struct name_search){.found = found}, add_found, add_linked, reopen_closed},
        root, "");
}
