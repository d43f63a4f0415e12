#include "protect/own_git.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/nofollow.h"
#include "base/path.h"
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
    const char *name;
    bool is_found;
};

static void compare_name(void *context, const struct git_entry *none, const struct git_entry *entry)
{
    struct search *search = context;
    (void)none;
    search->is_found |= text_equal(entry->path, search->name);
}

enum presence {
    UNKNOWN,
    ABSENT,
    PRESENT
};

/* `git commit -a` has its index in the lock until it has moved HEAD. `bytes` keeps it for the next time. */
static enum presence find_in_index(const char *entry, struct buf *bytes, const char *name)
{
    static const size_t hash_sizes[] = {20, 32};
    static const char *const files[] = {"index.lock", "index"};
    for (size_t i = 0; !bytes->length && i < COUNT(files); i++) {
        AUTO_FREE char *path = path_join(entry, files[i]);
        (void)!nofollow_read(AT_FDCWD, path, GIT_FILE_LIMIT, bytes);
    }
    for (size_t i = 0; bytes->length && i < COUNT(hash_sizes); i++) {
        struct search search = {name};
        if (git_index_compare(&(struct buf){0}, bytes, hash_sizes[i], compare_name, &search))
            return search.is_found ? PRESENT : ABSENT;
    }
    return UNKNOWN;
}

void own_git_look(struct own_git *git, const struct new_files *files)
{
    AUTO_FREE char *entry = TAKE(git->locked);
    AUTO_STRV struct strv paths = {0};
    AUTO_BUF struct buf index = {0};
    if (entry)
        held_list_new(files->workspace, &paths);
    STRV_FOREACH (path, &paths) {
        const char *name = name_unseen(files, entry, path);
        if (!name || find_in_index(entry, &index, name) != PRESENT)
            continue;
        strv_add_once(&git->tracked, path);
        strv_add_once(&git->present, path);
    }
}

/* A git that drops a file from the index and then moves HEAD has left the branch that had it. */
static void forget_absent(struct own_git *git, const struct new_files *files, const char *entry)
{
    AUTO_STRV struct strv before = git->tracked;
    AUTO_BUF struct buf index = {0};
    git->tracked = (struct strv){0};
    STRV_FOREACH (path, &before) {
        const char *name = strv_has(&git->present, path) ? name_unseen(files, entry, path) : NULL;
        if (!name || find_in_index(entry, &index, name) != ABSENT)
            strv_add(&git->tracked, path);
    }
}

const char *own_git_would_lose(struct own_git *git, const struct new_files *files, const char *entry,
                               const char *path)
{
    const char *inner = path_beneath(path, entry);
    if (text_equal(inner, "index.lock")) {
        free(git->locked);
        git->locked = xstrdup(entry);
    }
    if (text_equal(inner, "HEAD.lock"))
        forget_absent(git, files, entry);
    bool stashes = text_equal(inner, "refs/stash.lock");
    if (!stashes && !text_equal(inner, "COMMIT_EDITMSG"))
        return NULL;
    AUTO_BUF struct buf index = {0};
    STRV_FOREACH (file, &git->tracked) {
        const char *name = name_unseen(files, entry, file);
        if (name && find_in_index(entry, &index, name) == (stashes ? PRESENT : ABSENT))
            return file;
    }
    return NULL;
}

bool own_git_may_replace(const struct own_git *git, const struct new_files *files, const char *path)
{
    return strv_has(&files->brought, path) && !strv_has(&git->edited, path) && is_unseen(files, path) &&
           !drafts_began_held(files->drafts, path);
}

void own_git_wrote(struct own_git *git, const struct new_files *files, const char *path)
{
    if (!files->index_is_locked && git->edited.count < HELD_COUNT_LIMIT)
        strv_add_once(&git->edited, path);
}

void own_git_change_writer(struct own_git *git)
{
    strv_free(&git->present);
}

void own_git_free(struct own_git *git)
{
    strv_free(&git->edited);
    strv_free(&git->tracked);
    strv_free(&git->present);
    free(TAKE(git->locked));
}
