/* Whether a mediated write is made, held or refused. */
#include "protect/mediation_state.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/path.h"
#include "base/text.h"
#include "git/inspect.h"
#include "git/rules.h"
#include "protect/match.h"
#include "protect/names.h"

char *verdict_git_entry(const struct mediation *mediation, const char *path)
{
    const char *root = path_within(path, &mediation->workspace->roots);
    for (const char *at = root ? path + strlen(root) : ""; (at = strcasestr(at, "/.git")); at++)
        if (!at[strlen("/.git")] || at[strlen("/.git")] == '/')
            return xstrndup(path, (size_t)(at - path) + strlen("/.git"));
    return NULL;
}

bool verdict_changes_what_git_runs(const char *path, const char *entry, mode_t type)
{
    const char *inner = path_beneath(path, entry);
    enum git_kind kind = git_rule_find(inner)->kind;
    return !inner[0] || type == S_IFLNK || kind == GIT_CONFIG || text_after(inner, "hooks") ||
           (kind == GIT_FOREIGN && (text_after(inner, "modules/") || text_after(inner, "worktrees/") ||
                                    text_equal(inner, "commondir") || text_after(inner, "info/") ||
                                    text_after(inner, "objects/info/")));
}

static bool was_made_earlier(const struct mediation *mediation, const char *entry)
{
    AUTO_FREE char *tree = path_parent(entry);
    return strv_has(&mediation->made_trees, tree);
}

/* For a repository without a cover. One that calls made is made harmless afterwards. */
static bool may_write_repository(const struct mediation *mediation, const char *path, const char *entry,
                                 mode_t type)
{
    if (strv_has(&mediation->found.of[CLEANUP_OWN_GIT], entry))
        return true;
    if (faccessat(AT_FDCWD, entry, F_OK, AT_SYMLINK_NOFOLLOW) < 0)
        return errno == ENOENT && mediation->request.may_make_repositories &&
               text_equal(path_name(entry), ".git");
    return !git_was_made_since(entry, mediation->request.journal->begun) &&
           (was_made_earlier(mediation, entry) || !verdict_changes_what_git_runs(path, entry, type));
}

bool verdict_is_protected(const struct mediation *mediation, const char *path)
{
    return path_within(path, &mediation->named) || protect_reason(mediation->workspace, path);
}

/* What the policy names has no cover if it came after the call began. */
static bool is_removable(const struct mediation *mediation, const char *path)
{
    return path_within(path, mediation->request.removable) && !protect_by_policy(mediation->workspace, path);
}

enum write_verdict verdict_on(const struct mediation *mediation, const char *path, mode_t type, bool removes)
{
    if (path_within(path, &mediation->hidden) ||
        (!path_within(path, mediation->request.removable) && git_places_lost(&mediation->git, path)))
        return WRITE_REFUSED;
    if (path_within(path, &mediation->hooks))
        return WRITE_TO_DRAFT;
    /* Mounts decide about all of these. */
    if (path_within(path, &mediation->git.paths) || !path_within(path, &mediation->workspace->writable) ||
        (removes && is_removable(mediation, path) && !new_files_are_seen(&mediation->new_files, path)))
        return WRITE_PLAIN;
    AUTO_FREE char *entry = verdict_git_entry(mediation, path);
    if (entry)
        return !protect_by_policy(mediation->workspace, path) &&
                       may_write_repository(mediation, path, entry, type)
                   ? WRITE_PLAIN
                   : WRITE_REFUSED;
    if (verdict_is_protected(mediation, path))
        return type && type != S_IFREG && type != S_IFDIR && type != S_IFLNK ? WRITE_REFUSED : WRITE_TO_DRAFT;
    return protect_redirects(mediation->workspace, path, type) ||
                   (type == S_IFLNK && path_holds_any(path, &mediation->named))
               ? WRITE_REFUSED
               : WRITE_PLAIN;
}

char *verdict_top(const struct mediation *mediation, const char *path)
{
    const struct workspace *workspace = mediation->workspace;
    const char *hooks = path_within(path, &mediation->hooks);
    AUTO_FREE char *top = xstrdup(hooks ? hooks : path);
    for (char *above; !hooks; top = above) {
        above = path_parent(top);
        if (!path_within(above, &workspace->writable) || !verdict_is_protected(mediation, above)) {
            free(above);
            break;
        }
        free(top);
    }
    /* A copy must not show what is hidden, or take the place of a root or a repository. */
    bool may_copy = !path_holds_any(top, &workspace->hidden) && !path_holds_any(top, &workspace->roots) &&
                    !path_holds_any(top, &mediation->git.paths) && !path_within(top, &workspace->hidden);
    return may_copy ? TAKE(top) : NULL;
}

char *verdict_draft_top(const struct mediation *mediation, const char *path)
{
    return verdict_on(mediation, path, 0, false) == WRITE_TO_DRAFT ? verdict_top(mediation, path) : NULL;
}
