/* The rules are those of a sync, applied in place: what a sync would drop is moved to the state folder.
 * A file with a second name is copied afresh, or a later call could rewrite it through that name. */
#include "git/adoption.h"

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
#include "git/index.h"
#include "git/ledger.h"
#include "git/lfs.h"
#include "git/lock.h"
#include "git/objects.h"
#include "git/private.h"
#include "git/rules.h"

#define NESTING_LIMIT 16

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

bool adopt_folder(struct quarantine *quarantine, const struct cleanup *cleanup, const char *folder,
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
