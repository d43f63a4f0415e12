/* Finds what a call changed in its private git folder, and sorts it into what may land and what may not. */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/path.h"
#include "base/text.h"
#include "git/gitlinks.h"
#include "git/private.h"
#include "git/settings.h"
#include "git/sync_state.h"

/* A larger file counts as unchanged while its size and time are. */
#define COMPARED_SIZE (64 * KIB)

int landing_read(struct landing *landing, int folder, const char *path, struct version *version)
{
    int r = plain_read(folder, path, landing->room, &version->bytes);
    version->present = r == 0;
    if (r == 0)
        landing->room -= version->bytes.length;
    if (r == 0 || r == -ENOENT || r == -ENOTDIR || r == -EISDIR)
        return 0;
    return error_from(&landing->error, r, "", "cannot read %s", path);
}

struct change *landing_add(struct landing *landing, const char *path, enum git_kind kind)
{
    landing->changes = xresize(landing->changes, landing->count + 1, sizeof *landing->changes);
    landing->changes[landing->count] = (struct change){.path = xstrdup(path), .kind = kind};
    return &landing->changes[landing->count++];
}

bool version_equal(const struct version *left, const struct version *right)
{
    return left->present == right->present && left->bytes.length == right->bytes.length &&
           memcmp(buf_text(&left->bytes), buf_text(&right->bytes), left->bytes.length) == 0;
}

void version_free(struct version *version)
{
    buf_free(&version->bytes);
}

static bool has_file(int folder, const char *prefix, const char *name)
{
    AUTO_FREE char *path = path_join(prefix, name);
    return faccessat(folder, path, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
}

static bool has_line(int folder, const char *prefix, const char *name, const char *line)
{
    AUTO_FREE char *path = path_join(prefix, name), *wanted = xformat("%s\n", line);
    AUTO_BUF struct buf content = {0};
    return plain_read(folder, path, strlen(wanted), &content) == 0 && text_equal(buf_text(&content), wanted);
}

/* A worktree that the call added lands if it is in the workspace and wired up exactly as git does it. */
static char *new_linked_tree(struct landing *landing, const char *prefix)
{
    struct identity identity;
    AUTO_FREE char *tree = git_private_linked_tree(landing->duties, landing->common, landing->mine, prefix);
    if (!tree || has_file(landing->base, "", prefix))
        return NULL;
    AUTO_FREE char *entry = path_join(tree, ".git"),
                   *pointer = xformat("gitdir: %s/%s", landing->common, prefix);
    if (!has_line(landing->mine, prefix, "commondir", "../..") ||
        !has_line(landing->mine, prefix, "gitdir", entry) || !has_line(AT_FDCWD, tree, ".git", pointer) ||
        identity_read(AT_FDCWD, entry, &identity) < 0 ||
        git_gitlinks_remember(landing->aside->workspace, tree) < 0)
        return NULL;
    aside_mark(landing->aside->workspace, &identity, VERDICT_KEPT);
    return TAKE(tree);
}

/* Where in the git folder a file is. */
struct site {
    char *prefix;      /* "" or "worktrees/NAME" */
    const char *inner; /* the rest of the path */
    char *tree;        /* the work tree that it is about; NULL unless the call may change that */
};

static void site_free(struct site *site)
{
    free(site->prefix);
    free(site->tree);
}

static void locate(struct landing *landing, const char *path, struct site *site)
{
    const char *name = text_after(path, "worktrees/"), *slash = name ? strchr(name, '/') : NULL;
    site->prefix = xstrndup(path, slash ? (size_t)(slash - path) : 0);
    site->inner = slash ? slash + 1 : path;
    if (!slash)
        site->tree = landing->main_tree[0] ? xstrdup(landing->main_tree) : NULL;
    else if (!(site->tree =
                   git_private_linked_tree(landing->duties, landing->common, landing->base, site->prefix)))
        site->tree = new_linked_tree(landing, site->prefix);
}

static enum git_kind kind_in_worktree(const struct landing *landing, const struct site *site,
                                      enum git_kind kind, bool created)
{
    bool wiring = text_equal(site->inner, "gitdir") || text_equal(site->inner, "commondir");
    if (!has_file(landing->mine, site->prefix, "HEAD"))
        return created || has_file(AT_FDCWD, site->tree, ".git") ? GIT_FOREIGN : GIT_STATE; /* a removal */
    if (wiring)
        return created && !has_file(landing->base, "", site->prefix) ? GIT_STATE : GIT_FOREIGN;
    if (kind == GIT_REF)
        return GIT_STATE;
    return kind == GIT_OBJECT || kind == GIT_CONFIG || kind == GIT_PACKED_REFS ? GIT_FOREIGN : kind;
}

static enum git_kind judge(struct landing *landing, const struct site *site, const struct git_rule *rule,
                           struct change *change)
{
    static const char *const operations[] = {"rebase-merge/*", "rebase-apply/*", "sequencer/*", NULL};
    bool linked = site->prefix[0], removed = !change->mine.present;
    /* gc expires the logs of work trees that the call cannot see, and prunes those trees. */
    if (!site->tree && (linked || !rule->shared))
        return removed || rule->kind == GIT_LOG || rule->kind == GIT_INERT || rule->kind == GIT_NOTEPAD
                   ? GIT_INERT
                   : GIT_FOREIGN;
    enum git_kind kind = removed && text_matches_any(site->inner, operations) ? GIT_STATE : rule->kind;
    if (linked)
        kind = kind_in_worktree(landing, site, kind, !change->base.present);
    if (removed)
        return kind == GIT_CONFIG ? GIT_FOREIGN : kind;
    if (kind != GIT_FOREIGN && rule->cleans &&
        rule->cleans(&change->mine.bytes, buf_text(&change->base.bytes)))
        strv_format(&landing->dropped, "commands in %s", change->path);
    return git_rule_accepts(rule, &change->mine.bytes) ? kind : GIT_FOREIGN;
}

static int read_versions(struct landing *landing, struct change *change)
{
    struct stat base = {0}, mine = {0};
    AUTO_CLOSE int fd = plain_open(landing->mine, change->path, &mine);
    if (fd == -ELOOP || fd == -EINVAL || fd == -ENXIO)
        return 0; /* now a link or the like, and reported as that */
    change->time = mine.st_mtim;
    if (fd >= 0 && (size_t)mine.st_size > COMPARED_SIZE &&
        fstatat(landing->base, change->path, &base, 0) == 0 && base.st_size == mine.st_size &&
        base.st_mtim.tv_sec == mine.st_mtim.tv_sec && base.st_mtim.tv_nsec == mine.st_mtim.tv_nsec)
        return 0;
    int r = landing_read(landing, landing->base, change->path, &change->base);
    return r < 0 ? r : landing_read(landing, landing->mine, change->path, &change->mine);
}

static int consider(struct landing *landing, const char *path)
{
    enum git_kind kind = git_rule_find(path)->kind;
    if (kind == GIT_OBJECT || kind == GIT_REF || kind == GIT_PACKED_REFS || kind == GIT_INERT)
        return 0;
    struct change *change = landing_add(landing, path, GIT_INERT);
    int r = read_versions(landing, change);
    if (r == 0 && !version_equal(&change->base, &change->mine)) {
        AUTO(site_free) struct site site = {0};
        locate(landing, path, &site);
        const struct git_rule *rule = git_rule_find(site.inner);
        change->kind = judge(landing, &site, rule, change);
        change->tree = TAKE(site.tree);
        if (change->kind == GIT_FOREIGN && text_equal(site.inner, "HEAD") && change->tree)
            r = landing_stop(landing, EINVAL, "the call left no valid %s", path);
    }
    if (r == 0 && change->kind == GIT_INDEX)
        r = landing_check_index(landing, change);
    if (change->kind == GIT_FOREIGN)
        strv_add(&landing->dropped, path);
    if (change->kind == GIT_FOREIGN || change->kind == GIT_INERT) {
        landing->room += change->base.bytes.length + change->mine.bytes.length;
        free(change->path);
        free(change->tree);
        version_free(&change->base);
        version_free(&change->mine);
        landing->count--;
    }
    return r;
}

/* The alternates are stile's own. No change to them lands, but one is worth reporting. */
static bool is_own_alternates(const struct landing *landing, const char *path)
{
    AUTO_FREE char *lines =
        xformat("%s/" GIT_PRIVATE_BASE "/objects\n%s/objects", landing->common, landing->common);
    return text_equal(path, "objects/info/alternates") && has_line(landing->mine, "", path, lines);
}

/* After `rm -rf .git`, the absence of every ref is not something to land. */
static int check_whole(struct landing *landing)
{
    AUTO_VERSION struct version head = {0}, config = {0};
    AUTO_CLOSE int refs = plain_open_folder(landing->mine, "refs");
    if (refs < 0 || landing_read(landing, landing->mine, "HEAD", &head) < 0 ||
        !git_rule_accepts(git_rule_find("HEAD"), &head.bytes))
        return landing_stop(landing, EINVAL, "the call left no valid HEAD and refs");
    int r = landing_read(landing, landing->base, "config", &config);
    landing->hash_size = git_settings_hash_size(&config.bytes);
    return r;
}

int landing_collect(struct landing *landing)
{
    AUTO_GIT_TABLE struct git_table paths = {0};
    int r = check_whole(landing);
    STRV_FOREACH (path, &landing->base_files.files)
        git_table_add(&paths, path, NULL);
    STRV_FOREACH (path, &landing->my_files.files)
        if (!is_own_alternates(landing, path))
            git_table_add(&paths, path, NULL);
    git_table_sort(&paths, false);
    STRV_FOREACH (path, &landing->my_files.others)
        if (!strv_has(&landing->base_files.others, path))
            strv_add(&landing->dropped, path);
    for (size_t i = 0; r == 0 && i < paths.count; i++)
        r = consider(landing, paths.rows[i].name);
    return r < 0 ? r : landing_collect_refs(landing);
}
