/* The rules are those of a sync, applied in place: what a sync would drop is moved to the state folder.
 * A file with a second name is copied afresh, or a later call could rewrite it through that name. */
#include "git/adopt.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/path.h"
#include "base/text.h"
#include "git/appearance.h"
#include "git/dissociate.h"
#include "git/gitlinks.h"
#include "git/index.h"
#include "git/inspect.h"
#include "git/ledger.h"
#include "git/lfs.h"
#include "git/lock.h"
#include "git/objects.h"
#include "git/private.h"
#include "git/rules.h"
#include "git/settings.h"
#include "git/worktrees.h"

#define NESTING_LIMIT 16

struct adoption {
    struct quarantine *quarantine;
    const struct cleanup *cleanup;
    const char *folder, *tree;
    const char *at; /* where it is meanwhile */
    int fd, depth;
    struct owner owner;
    struct git_format format;
    struct strv modules; /* the folders inside this one that were adopted in their own right */
    struct git_worktree *worktrees;
    size_t worktree_count;
    const char *site; /* in place of `folder`, while a worktree's files are cleaned */
    struct strv removed;
    char *place; /* where that went, under the same names */
};

static bool adopt_folder(struct quarantine *quarantine, const struct cleanup *cleanup, const char *folder,
                         const char *at, const char *tree, int depth);
static bool adopt_link(struct quarantine *quarantine, const struct cleanup *cleanup, const char *tree,
                       struct adoption *outer);

static bool take_out(struct adoption *adoption, const char *path)
{
    AUTO_FREE char *whole = path_join(adoption->at, path);
    AUTO_CLOSE int parent = nofollow_open_parent(adoption->fd, path, NULL);
    if (parent < 0 ||
        (!adoption->place && !(adoption->place = quarantine_place(adoption->quarantine, adoption->folder))))
        return false;
    AUTO_FREE char *place = path_join(adoption->place, path), *folder = path_parent(place);
    if (folder_make(AT_FDCWD, folder, S_IRWXU) < 0)
        return false;
    AUTO_FREE char *moved = quarantine_move(adoption->quarantine, parent, whole, place);
    return moved;
}

static bool remove_file(struct adoption *adoption, const char *path)
{
    strv_add(&adoption->removed, path);
    return take_out(adoption, path);
}

/* With `keep`, the old content goes to the state folder. */
static bool replace(struct adoption *adoption, const char *path, const struct buf *content, bool keep)
{
    return (keep ? take_out(adoption, path) : nofollow_remove(adoption->fd, path) == 0) &&
           nofollow_write(adoption->fd, path, content, &adoption->owner) == 0;
}

static bool clean_config(struct adoption *adoption, const char *path, struct buf *content)
{
    const struct git_settings_scope scope = {adoption->quarantine->workspace, adoption->tree,
                                             adoption->site ?: adoption->folder};
    AUTO_GIT_SETTINGS struct git_settings_outcome outcome = {0};
    const struct buf none = {0};
    bool parsed = git_settings_merge(&scope, &none, content, &none, &outcome);
    STRV_FOREACH (name, &outcome.dropped)
        if (!git_setting_is_cache(name))
            strv_format(&adoption->removed, "setting %s", name);
    if (!parsed)
        strv_add(&adoption->removed, "config (malformed)");
    /* Always written anew, so that git cannot read into it anything that stile did not. */
    return replace(adoption, path, &outcome.text, !parsed || outcome.dropped.count);
}

/* A local clone may borrow objects that the call could read anyway, and that no later call can write. */
static bool clean_alternates(struct adoption *adoption, const char *path, const struct buf *content)
{
    const struct workspace *workspace = adoption->quarantine->workspace;
    AUTO_STRV struct strv lines = {0};
    AUTO_BUF struct buf kept = {0};
    bool dropped = false;
    strv_split(&lines, buf_text(content), '\n');
    STRV_FOREACH (written, &lines) {
        AUTO_FREE char *line = workspace_from_alias(
            workspace, path_beneath(written, GIT_REAL_PREFIX) ? written + strlen(GIT_REAL_PREFIX) : written);
        AUTO_FREE char *real = line[0] == '/' ? realpath(line, NULL) : NULL;
        AUTO_FREE char *clean = path_clean("/", line);
        if (real && text_equal(real, clean) &&
            (path_within(real, &adoption->cleanup->of[CLEANUP_SYNC]) ||
             (path_within(real, &workspace->roots) ? text_ends_with(real, "/.git/objects")
                                                   : path_within(real, &workspace->read) != NULL)))
            buf_format(&kept, "%s\n", real);
        else
            dropped = true;
    }
    if (dropped)
        strv_format(&adoption->removed, "lines of %s", path);
    return replace(adoption, path, &kept, dropped);
}

static bool clean_index(struct adoption *adoption, const char *path, const struct buf *content)
{
    AUTO_GIT_INDEX struct git_index index = {0};
    if (!git_index_parse(content, adoption->format.hash_size, &index) || index.unsafe_path)
        return remove_file(adoption, path);
    for (size_t i = 0; i < index.gitlinks.count; i++) {
        AUTO_FREE char *tree = path_clean(adoption->tree, index.gitlinks.rows[i].name);
        if (!adopt_link(adoption->quarantine, adoption->cleanup, tree, adoption))
            return false;
    }
    return true;
}

static bool misleads(const char *ref, const char *value)
{
    AUTO_FREE char *lookalike = git_ref_object_lookalike(ref, value);
    return git_ref_replaces(ref) || (lookalike && !git_lookalike_may_be_number(lookalike));
}

static bool clean_packed_refs(struct adoption *adoption, const char *path, const struct buf *content)
{
    AUTO_GIT_TABLE struct git_table refs = {0};
    AUTO_BUF struct buf kept = {0};
    bool peeled, dropped = false;
    if (!git_packed_refs_parse(content, &refs, &peeled))
        return false;
    git_table_sort(&refs, false);
    for (struct git_row *ref = refs.rows; ref && ref < refs.rows + refs.count; ref++) {
        if (!misleads(ref->name, ref->value))
            continue;
        strv_add(&adoption->removed, ref->name);
        free(ref->value);
        ref->value = NULL;
        dropped = true;
    }
    git_packed_refs_write(&refs, peeled, &kept);
    return replace(adoption, path, &kept, dropped);
}

static bool clean_object(struct adoption *adoption, const char *path, enum git_kind kind)
{
    struct stat status;
    if (kind == GIT_DERIVED)
        return nofollow_remove(adoption->fd, path) == 0;
    if (kind == GIT_LFS_OBJECT && !git_lfs_is_genuine(adoption->fd, path))
        return remove_file(adoption, path);
    if (fstatat(adoption->fd, path, &status, AT_SYMLINK_NOFOLLOW) < 0 || status.st_nlink == 1)
        return true;
    AUTO_CLOSE int parent = nofollow_open_parent(adoption->fd, path, NULL);
    return parent >= 0 &&
           nofollow_replace_by_copy(adoption->fd, path, parent, path_name(path), &adoption->owner) == 0;
}

static bool clean_file(struct adoption *adoption, const char *path, const struct git_rule *rule)
{
    struct stat status = {0};
    AUTO_BUF struct buf content = {0};
    bool alternates = text_equal(path, GIT_ALTERNATES);
    if (rule->kind == GIT_OBJECT || rule->kind == GIT_LFS_OBJECT || rule->kind == GIT_DERIVED)
        return clean_object(adoption, path, rule->kind);
    if (rule->kind == GIT_INERT)
        return true;

    AUTO_CLOSE int fd =
        rule->kind == GIT_FOREIGN && !alternates ? -1 : nofollow_open(adoption->fd, path, &status);
    if (alternates && fd == -ENOENT)
        return true;
    if (fd < 0 || (size_t)status.st_size > GIT_FILE_LIMIT || fd_read_all(fd, GIT_FILE_LIMIT, &content) < 0 ||
        !git_rule_accepts(rule, &content) || (rule->kind == GIT_REF && misleads(path, buf_text(&content))))
        return remove_file(adoption, path);
    if (alternates)
        return clean_alternates(adoption, path, &content);
    if (rule->kind == GIT_CONFIG)
        return clean_config(adoption, path, &content);
    if (rule->kind == GIT_PACKED_REFS)
        return clean_packed_refs(adoption, path, &content);
    bool cleaned = rule->cleans && rule->cleans(&content, "");
    if (cleaned)
        strv_format(&adoption->removed, "commands in %s", path);
    if ((cleaned || status.st_nlink > 1) && !replace(adoption, path, &content, cleaned))
        return false;
    return rule->kind != GIT_INDEX || clean_index(adoption, path, &content);
}

static bool is_verified(const struct adoption *adoption, const char *path)
{
    struct identity identity;
    return identity_read(adoption->fd, path, &identity) == 0 &&
           quarantine_is_marked(adoption->quarantine->workspace, &identity, MARK_KEPT);
}

/* A repository can be adopted more than once, and a clone's pack is slow to verify. */
static int verify_objects(const struct adoption *adoption, const struct git_store *store,
                          const struct listing *listing, struct error *error)
{
    AUTO_LISTING struct listing doubtful = {0};
    AUTO_STRV struct strv packs = {0};
    STRV_FOREACH (path, &listing->files) {
        bool is_index = text_ends_with(path, ".idx") && git_rule_find(path)->kind == GIT_OBJECT;
        AUTO_FREE char *pack =
            is_index ? xformat("%.*spack", (int)(strlen(path) - strlen("idx")), path) : NULL;
        if (pack && is_verified(adoption, path) && is_verified(adoption, pack))
            continue;
        strv_add(&doubtful.files, path);
        if (pack) {
            strv_add(&packs, path);
            strv_add(&packs, pack);
        }
    }
    /* Taken first, so that a mark does not hold for a file that changed during the check. */
    AUTO_FREE struct identity *identities = xalloc((packs.count + 1) * sizeof *identities);
    int r = 0;
    for (size_t i = 0; r == 0 && i < packs.count; i++)
        if ((r = identity_read(adoption->fd, packs.items[i], &identities[i])) < 0)
            r = error_from(error, r, "", "cannot examine %s", packs.items[i]);
    if (r == 0)
        r = git_objects_verify(*store, &doubtful, error);
    for (size_t i = 0; r == 0 && i < packs.count; i++)
        quarantine_mark(adoption->quarantine->workspace, &identities[i], MARK_KEPT);
    return r;
}

static int check_history(const struct adoption *adoption, const struct listing *listing, struct error *error)
{
    AUTO_FREE char *objects = path_join(adoption->at, "objects"),
                   *reftable = path_join(adoption->at, "reftable");
    AUTO_GIT_TABLE struct git_table refs = {0};
    struct git_store store = {adoption->quarantine->workspace, adoption->format.hash_size, objects};
    int r = verify_objects(adoption, &store, listing, error);
    if (r < 0 || !adoption->format.reftable)
        return r;
    /* The objects have passed, and the alternates were cleaned. */
    store = (struct git_store){store.workspace, store.hash_size, .borrowed = objects, .reftable = reftable};
    if ((r = git_list_reftable(&store, &refs, error)) < 0)
        return r;
    for (size_t i = 0; i < refs.count; i++)
        if (misleads(refs.rows[i].name, refs.rows[i].value))
            return error_set(error, EPERM, "", "%s changes what history appears to hold", refs.rows[i].name);
    return 0;
}

static bool has_genuine_history(struct adoption *adoption, const struct listing *listing)
{
    struct error error;
    int r = check_history(adoption, listing, &error);
    /* The repository is harmless by now. A stile that has a sandbox repeats the adoption. */
    adoption->quarantine->unsafe |= r == -ENOSYS;
    if (r < 0 && r != -ENOSYS)
        quarantine_note(adoption->quarantine, "The history in %s failed its check: %s.", adoption->folder,
                        error.cause);
    return r == 0 || r == -ENOSYS;
}

/* `inner` is its path in the worktree's folder. */
static bool clean_worktree_file(struct adoption *adoption, const char *path, const char *inner)
{
    static const struct git_rule wiring = {GIT_STATE};
    const struct git_rule *rule = git_rule_find(inner);
    if (text_equal(inner, "gitdir") || text_equal(inner, "commondir"))
        rule = &wiring;
    /* git looks for these in the repository's own folder alone. */
    if ((rule->shared && rule->kind != GIT_REF && rule->kind != GIT_LOG) || rule->kind == GIT_DERIVED)
        return remove_file(adoption, path);
    return clean_file(adoption, path, rule);
}

/* One that fails here is not adopted, and so its files are taken out with all else that is foreign. A
 * worktree's reftable can hide replacement refs. */
static bool adopt_worktree(struct adoption *adoption, const char *site, const struct listing *listing)
{
    AUTO_BUF struct buf gitdir = {0}, commondir = {0};
    AUTO_FREE char *back = path_join(site, "gitdir"), *common = path_join(site, "commondir"),
                   *whole = path_join(adoption->folder, site);
    if (adoption->format.reftable || nofollow_read(adoption->fd, back, 8 * KIB, &gitdir) < 0 ||
        nofollow_read(adoption->fd, common, KIB, &commondir) < 0)
        return true;
    struct git_worktree worktree = {0};
    if (!git_worktree_find(adoption->quarantine->workspace, whole, &gitdir, &commondir, &worktree))
        return true;
    adoption->worktrees = xresize(adoption->worktrees, adoption->worktree_count + 1, sizeof worktree);
    adoption->worktrees[adoption->worktree_count++] = worktree;
    const char *main_tree = adoption->tree;
    bool is_clean = true;
    adoption->tree = worktree.tree;
    adoption->site = whole;
    STRV_FOREACH (path, &listing->files)
        if (is_clean && path_beneath(path, site))
            is_clean = clean_worktree_file(adoption, path, path_beneath(path, site));
    STRV_FOREACH (path, &listing->others)
        if (is_clean && path_beneath(path, site))
            is_clean = remove_file(adoption, path);
    adoption->tree = main_tree;
    adoption->site = NULL;
    strv_add(&adoption->modules, site);
    return is_clean;
}

static bool adopt_worktrees(struct adoption *adoption, const struct listing *listing)
{
    git_worktrees_unalias(adoption->quarantine, adoption->fd, adoption->folder);
    STRV_FOREACH (folder, &listing->folders) {
        AUTO_FREE char *above = path_parent(folder);
        if (text_equal(above, "worktrees") && !adopt_worktree(adoption, folder, listing))
            return false;
    }
    return true;
}

static bool clean_all(struct adoption *adoption)
{
    AUTO_LISTING struct listing listing = {0};
    AUTO_BUF struct buf head = {0}, config = {0};
    if (listing_add(&listing, adoption->fd, "", true) < 0 || !strv_has(&listing.folders, "objects") ||
        !strv_has(&listing.folders, "refs") || nofollow_read(adoption->fd, "HEAD", 4 * KIB, &head) < 0 ||
        !git_rule_accepts(git_rule_find("HEAD"), &head) ||
        nofollow_read(adoption->fd, "config", GIT_CONFIG_LIMIT, &config) < 0)
        return false;
    adoption->format = git_settings_format(&config);
    /* After the listing, so that only the call's own objects are verified. */
    git_dissociate(adoption->quarantine, adoption->cleanup, adoption->at);
    if (!adopt_worktrees(adoption, &listing))
        return false;
    /* Indexes first: they tell which folders in "modules" belong to submodules. */
    for (int indexes = 1; indexes >= 0; indexes--) {
        STRV_FOREACH (path, &listing.files) {
            const struct git_rule *rule = git_rule_find(path);
            if ((rule->kind == GIT_INDEX) == indexes && !path_within(path, &adoption->modules) &&
                !clean_file(adoption, path, rule))
                return false;
        }
    }
    STRV_FOREACH (path, &listing.others)
        if (!path_within(path, &adoption->modules) && !remove_file(adoption, path))
            return false;
    return has_genuine_history(adoption, &listing);
}

static bool adopt_folder(struct quarantine *quarantine, const struct cleanup *cleanup, const char *folder,
                         const char *at, const char *tree, int depth)
{
    struct stat status;
    AUTO_CLOSE int handle = fd_open(AT_FDCWD, at, O_PATH | O_DIRECTORY, 0, RESOLVE_NO_SYMLINKS);
    nofollow_reclaim(handle);
    if (depth > NESTING_LIMIT || handle < 0 || fstat(handle, &status) < 0)
        return false;
    AUTO_CLOSE int turn = git_lock_turn(at, true);
    struct adoption adoption = {
        quarantine, cleanup, folder, tree,
        at,         handle,  depth,  {quarantine->workspace->uid, status.st_gid, status.st_mode & ALLPERMS}};
    const struct strv made = {(char *[]){(char[]){EVENT_MADE, '\0'}, NULL}, 1};
    bool stays = clean_all(&adoption) && git_ledger_add(quarantine->workspace, at, &made) == 0;
    AUTO_FREE char *removed = quarantine_list(&adoption.removed);
    if (adoption.place)
        quarantine_note(
            quarantine,
            "A call could write %s, so what might make the host's git run code was moved from there "
            "to %s: %s.",
            folder, adoption.place, removed);
    if (stays && adoption.place && git_lfs_has_objects(handle) && !git_lfs_has_hook(handle))
        quarantine_note(quarantine, GIT_LFS_HOOK_NOTE, folder);
    for (size_t i = 0; i < adoption.worktree_count; i++) {
        if (stays)
            git_worktree_keep(quarantine, &adoption.worktrees[i]);
        free(adoption.worktrees[i].tree);
    }
    free(adoption.worktrees);
    free(adoption.place);
    strv_free(&adoption.modules);
    strv_free(&adoption.removed);
    return stays;
}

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

static bool adopt_link(struct quarantine *quarantine, const struct cleanup *cleanup, const char *tree,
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
