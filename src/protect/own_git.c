#include "protect/own_git.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/nofollow.h"
#include "base/path.h"
#include "base/table.h"
#include "base/text.h"
#include "git/index.h"
#include "git/rules.h"
#include "protect/held.h"

static bool is_unseen(const struct new_files *files, const char *path)
{
    return !new_files_are_seen(files, path) && !drafts_lack(files->drafts, path) &&
           faccessat(AT_FDCWD, path, F_OK, AT_SYMLINK_NOFOLLOW) < 0;
}

/* The nearest above the path, to be freed, or NULL. */
static char *find_entry(const struct workspace *workspace, const char *path)
{
    AUTO_FREE char *tree = path_parent(path), *entry = path_join(tree, ".git");
    if (text_equal(tree, path) || !path_within(tree, &workspace->writable))
        return NULL;
    return faccessat(AT_FDCWD, entry, F_OK, AT_SYMLINK_NOFOLLOW) == 0 ? TAKE(entry)
                                                                      : find_entry(workspace, tree);
}

bool own_git_has(const struct workspace *workspace, const struct strv *private, const char *path)
{
    AUTO_FREE char *entry = find_entry(workspace, path), *tree = entry ? path_parent(entry) : NULL;
    return entry && !strv_has(&workspace->roots, tree) && !strv_has(private, entry) &&
           !path_beneath(path, entry);
}

/* Its name in that repository, or NULL if it is another's or the call sees it. */
static const char *name_unseen(const struct new_files *files, const char *entry, const char *path)
{
    AUTO_FREE char *own = find_entry(files->workspace, path), *tree = path_parent(entry);
    return own && text_equal(own, entry) && is_unseen(files, path) ? path_beneath(path, tree) : NULL;
}

struct search {
    struct table wanted; /* by their names in the index */
    struct strv *present;
};

static void look_up(void *context, const struct git_entry *none, const struct git_entry *entry)
{
    struct search *search = context;
    const char *path = table_get(&search->wanted, entry->path);
    (void)none;
    if (path)
        strv_add_once(search->present, path);
}

/* `git commit -a` has its index in the lock until it has moved HEAD. */
static bool search_index(const char *entry, struct search *search)
{
    static const size_t hash_sizes[] = {20, 32};
    static const char *const files[] = {"index.lock", "index"};
    AUTO_BUF struct buf bytes = {0};
    for (size_t i = 0; !bytes.length && i < COUNT(files); i++) {
        AUTO_FREE char *path = path_join(entry, files[i]);
        (void)!nofollow_read(AT_FDCWD, path, GIT_FILE_LIMIT, &bytes);
    }
    for (size_t i = 0; bytes.length && i < COUNT(hash_sizes); i++) {
        if (git_index_compare(&(struct buf){0}, &bytes, hash_sizes[i], look_up, search))
            return true;
        strv_free(search->present);
    }
    return false;
}

/* Sorts those of the paths that are unseen files of this repository by whether its index has them. If that
 * cannot be read, they are in neither list. */
static void sort_by_index(const struct new_files *files, const char *entry, const struct strv *paths,
                          struct strv *present, struct strv *absent)
{
    struct search search = {.present = present};
    STRV_FOREACH (path, paths) {
        const char *name = name_unseen(files, entry, path);
        if (name)
            table_put(&search.wanted, name, (char *)path);
    }
    if (search.wanted.count && search_index(entry, &search)) {
        AUTO_FREE char **unseen = (char **)table_sorted(&search.wanted);
        for (char **path = unseen; *path; path++)
            if (!strv_has(present, *path))
                strv_add(absent, *path);
    }
    table_free(&search.wanted);
}

void own_git_look(struct own_git *git, const struct new_files *files)
{
    AUTO_FREE char *entry = TAKE(git->locked);
    AUTO_STRV struct strv paths = {0}, present = {0}, absent = {0};
    if (entry)
        held_list_new(files->workspace, &paths);
    sort_by_index(files, entry, &paths, &present, &absent);
    STRV_FOREACH (path, &present) {
        strv_add_once(&git->tracked, path);
        strv_add_once(&git->present, path);
    }
}

bool own_git_heeds(const char *path)
{
    static const char *const names[] = {"index.lock", "HEAD.lock", "stash.lock", "COMMIT_EDITMSG", NULL};
    return text_matches_any(path_name(path), names);
}

const char *own_git_would_lose(struct own_git *git, const struct new_files *files, const char *entry,
                               const char *path)
{
    const char *inner = path_beneath(path, entry);
    AUTO_STRV struct strv present = {0}, absent = {0};
    if (text_equal(inner, "index.lock")) {
        free(git->locked);
        git->locked = xstrdup(entry);
    }
    /* A git that drops a file from the index and then moves HEAD has left the branch that had it. */
    if (text_equal(inner, "HEAD.lock")) {
        sort_by_index(files, entry, &git->present, &present, &absent);
        STRV_FOREACH (file, &absent)
            strv_remove(&git->tracked, file);
    }
    bool stashes = text_equal(inner, "refs/stash.lock");
    if (!stashes && !text_equal(inner, "COMMIT_EDITMSG"))
        return NULL;
    sort_by_index(files, entry, &git->tracked, &present, &absent);
    /* A stash records the work tree as well as the index. */
    STRV_FOREACH (file, &git->tracked)
        if (strv_has(&absent, file) || (stashes && strv_has(&present, file)))
            return file;
    return NULL;
}

bool own_git_may_replace(const struct own_git *git, const struct new_files *files, const char *path)
{
    return strv_has(&git->written, path) && is_unseen(files, path) &&
           !drafts_is_anothers(files->drafts, path);
}

void own_git_wrote(struct own_git *git, const char *path, bool by_git)
{
    strv_remove(&git->written, path);
    if (by_git && git->written.count < HELD_COUNT_LIMIT)
        strv_add(&git->written, path);
}

void own_git_change_writer(struct own_git *git)
{
    strv_free(&git->present);
}

void own_git_free(struct own_git *git)
{
    strv_free(&git->written);
    strv_free(&git->tracked);
    strv_free(&git->present);
    free(TAKE(git->locked));
}
