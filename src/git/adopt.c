/* Follows each ".git" and each link in an index to the git folder that the host's git would obey there. */
#include "git/adoption.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/path.h"
#include "base/text.h"
#include "git/gitlinks.h"
#include "git/inspect.h"

/* The path in a ".git" file, to be freed. git reads on past a line break, so there must be no second line. */
static char *read_pointer(const char *tree, const char *entry)
{
    AUTO_BUF struct buf content = {0};
    if (nofollow_read(AT_FDCWD, entry, 4 * KIB, &content) < 0 ||
        !text_after(buf_text(&content), "gitdir: ") || strcspn(content.data, "\r\n") + 1 < content.length)
        return NULL;
    buf_truncate(&content, strcspn(content.data, "\r\n"));
    return path_join(tree, text_after(content.data, "gitdir: "));
}

/* A ".git" file may lead to a folder in "modules" of the repository that is being adopted, and nowhere else.
 */
static bool adopt_module(struct adoption *outer, const char *tree, const char *entry)
{
    AUTO_FREE char *written = read_pointer(tree, entry), *folder = written ? path_clean("/", written) : NULL;
    const char *inner = folder ? path_beneath(folder, outer->folder) : NULL;
    AUTO_FREE char *at = inner ? path_join(outer->at, inner) : NULL;
    if (!inner || !text_after(inner, "modules/") || path_within(inner, &outer->modules) ||
        !adopt_folder(outer->quarantine, outer->cleanup, folder, at, tree, outer->depth + 1))
        return false;
    strv_add(&outer->modules, inner);
    /* Written anew, as the shortest way there, which no link can divert. */
    AUTO_BUF struct buf pointer = {0};
    AUTO_FREE char *shared = xstrdup(tree);
    buf_add_text(&pointer, "gitdir: ");
    for (char *slash; !path_beneath(folder, shared) && (slash = strrchr(shared, '/')); *slash = '\0')
        buf_add_text(&pointer, "../");
    buf_format(&pointer, "%s\n", path_beneath(folder, shared));
    return nofollow_remove(AT_FDCWD, entry) == 0 &&
           nofollow_write(AT_FDCWD, entry, &pointer, &outer->owner) == 0;
}

static const char *covering_git_folder(const struct cleanup *cleanup, const char *path)
{
    const char *synced = path_within(path, &cleanup->of[CLEANUP_SYNC]);
    const char *covered = path_within(path, &cleanup->of[CLEANUP_NAME_KNOWN]);
    return synced ? synced : covered && text_equal(path_name(covered), ".git") ? covered : NULL;
}

/* Whether a ".git" file leads to a submodule's or worktree's folder that no call could write. Refs and logs
 * can have any names, so a repository could be spelt out among them. */
static bool leads_to_protected(const struct cleanup *cleanup, const char *tree, const char *entry)
{
    static const char *const allowed[] = {"modules/*", "worktrees/*", NULL};
    static const char *const refused[] = {"*/refs/*", "*/refs", NULL};
    AUTO_FREE char *written = read_pointer(tree, entry);
    AUTO_FREE char *folder = written ? path_clean("/", written) : NULL,
                   *real = written ? realpath(written, NULL) : NULL;
    const char *common = real && text_equal(real, folder) ? covering_git_folder(cleanup, real) : NULL;
    const char *inner = common ? path_beneath(real, common) : NULL;
    return inner && text_matches_any(inner, allowed) && !text_matches_any(inner, refused);
}

/* The index that a ".git" file leads to was checked for another work tree. Its links now start at this one.
 */
static bool adopt_links_behind(struct quarantine *quarantine, const struct cleanup *cleanup, const char *tree,
                               const char *entry)
{
    AUTO_STRV struct strv links = {0};
    AUTO_BUF struct buf config = {0};
    AUTO_FREE char *written = read_pointer(tree, entry);
    if (!written)
        return false;
    AUTO_FREE char *folder = path_clean("/", written), *own = path_join(folder, "config"),
                   *shared = path_clean(folder, "../../config");
    if ((nofollow_read(AT_FDCWD, own, GIT_CONFIG_LIMIT, &config) < 0 &&
         nofollow_read(AT_FDCWD, shared, GIT_CONFIG_LIMIT, &config) < 0) ||
        git_gitlinks_list(quarantine->workspace, folder, git_settings_format(&config).hash_size, &links) < 0)
        return false;
    /* The host's git would work in that tree, while later syncs check the links against this one. */
    AUTO_GIT_CONFIG struct git_config settings = {0};
    git_config_parse(config.data, config.length, &settings);
    const char *named = access(own, F_OK) == 0 ? git_config_get(&settings, "core.worktree") : NULL;
    AUTO_FREE char *used = named ? path_clean(folder, named) : NULL;
    if (used && !text_equal(used, tree))
        return false;
    STRV_FOREACH (link, &links) {
        AUTO_FREE char *inner = path_clean(tree, link);
        if (!path_beneath(inner, tree) || text_equal(inner, tree) ||
            !adopt_link(quarantine, cleanup, inner, NULL))
            return false;
    }
    return true;
}

static bool adopt_entry(struct quarantine *quarantine, const struct cleanup *cleanup, const char *entry,
                        const struct identity *identity, struct adoption *outer)
{
    struct identity now;
    AUTO_FREE char *tree = path_parent(entry);
    bool stays = false;
    if (identity->type == S_IFDIR)
        stays = adopt_folder(quarantine, cleanup, entry, entry, tree, outer ? outer->depth + 1 : 0);
    else if (identity->type == S_IFREG && outer)
        stays = adopt_module(outer, tree, entry);
    else if (identity->type == S_IFREG && !nofollow_has_second_name(entry))
        stays = leads_to_protected(cleanup, tree, entry)
                    ? adopt_links_behind(quarantine, cleanup, tree, entry)
                    : quarantine_is_marked(quarantine->workspace, identity, MARK_KEPT);
    if (stays)
        strv_add_once(&quarantine->new_trees, tree);
    if (stays && identity_read(AT_FDCWD, entry, &now) == 0)
        quarantine_mark(quarantine->workspace, &now, MARK_KEPT);
    return stays;
}

/* A repository from before the call may be the user's, so it is never altered. */
static bool may_link_older(struct quarantine *quarantine, const char *entry)
{
    AUTO_FREE char *hazard = git_find_hazard(quarantine->workspace, entry);
    if (hazard)
        quarantine_note(quarantine,
                        "Once the index links to it, `git status` obeys %s, and a call may have written "
                        "this: %s. If it is yours, add the repository outside stile.",
                        entry, hazard);
    return !hazard;
}

bool adopt_link(struct quarantine *quarantine, const struct cleanup *cleanup, const char *tree,
                struct adoption *outer)
{
    struct identity identity;
    AUTO_FREE char *entry = path_join(tree, ".git"), *found = NULL;
    if (strv_has(&quarantine->workspace->roots, tree) || !path_within(tree, &quarantine->workspace->writable))
        return true;

    AUTO_CLOSE int parent = quarantine_find(entry, &found, &identity);
    if (parent < 0)
        return parent == -ENOENT;
    /* git does not follow a link on the way to a submodule. */
    if (!text_equal(found, entry))
        return true;
    if (!outer && identity.type == S_IFDIR && !git_was_made_since(entry, quarantine->since))
        return may_link_older(quarantine, entry);
    return adopt_entry(quarantine, cleanup, entry, &identity, outer) ||
           quarantine_evict(quarantine, parent, entry, &identity,
                            "would lead the host's git to settings that stile cannot vouch for");
}

bool git_adopt(struct quarantine *quarantine, const struct cleanup *cleanup, const char *entry,
               const struct identity *identity)
{
    return adopt_entry(quarantine, cleanup, entry, identity, NULL);
}

bool git_adopt_gitlink(struct quarantine *quarantine, const struct cleanup *cleanup, const char *tree)
{
    return adopt_link(quarantine, cleanup, tree, NULL);
}

/* The work tree that a submodule's settings name, to be freed, if that names the git folder in turn. */
static char *find_module_tree(const struct cleanup *cleanup, const char *folder, const char *at)
{
    AUTO_FREE char *path = path_join(at, "config");
    AUTO_BUF struct buf text = {0};
    AUTO_GIT_CONFIG struct git_config config = {0};
    if (nofollow_read(AT_FDCWD, path, GIT_CONFIG_LIMIT, &text) < 0 ||
        !git_config_parse(text.data, text.length, &config))
        return NULL;
    const char *named = git_config_get(&config, "core.worktree");
    AUTO_FREE char *tree = named ? path_clean(folder, named) : NULL,
                   *entry = tree ? path_join(tree, ".git") : NULL;
    AUTO_FREE char *written = tree ? read_pointer(tree, entry) : NULL,
                   *back = written ? path_clean("/", written) : NULL;
    return back && text_equal(back, folder) && path_within(tree, &cleanup->of[CLEANUP_WRITABLE]) ? TAKE(tree)
                                                                                                 : NULL;
}

bool git_adopt_module(struct quarantine *quarantine, const struct cleanup *cleanup, const char *folder,
                      const char *at)
{
    AUTO_FREE char *tree = find_module_tree(cleanup, folder, at);
    return adopt_folder(quarantine, cleanup, folder, at, tree ? tree : at, 0);
}
