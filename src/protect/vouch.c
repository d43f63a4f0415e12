/* Finds the repository that may speak for a path, and asks its history. A version that is remembered is an
 * empty file, named after the hash of its path, mode and content. */
#include "protect/vouch.h"

#include <fcntl.h>
#include <sodium.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/nofollow.h"
#include "base/path.h"
#include "base/text.h"
#include "git/inspect.h"
#include "git/provenance.h"
#include "protect/made_trees.h"
#include "workspace/cleanup.h"
#include "workspace/stored.h"

#define REMEMBERED_LIMIT 1024

static unsigned git_mode(const struct held_version *version)
{
    return S_ISLNK(version->mode) ? S_IFLNK : S_IFREG | (version->mode & S_IXUSR ? 0755 : 0644);
}

static char *remembered_path(const struct workspace *workspace, const char *path,
                             const struct held_version *version)
{
    unsigned char digest[crypto_generichash_BYTES];
    char name[2 * sizeof digest + 1];
    AUTO_BUF struct buf all = {0};
    buf_format(&all, "%o %s%c", git_mode(version), path, 0);
    buf_add(&all, buf_text(&version->bytes), version->bytes.length);
    crypto_generichash(digest, sizeof digest, (const unsigned char *)all.data, all.length, NULL, 0);
    return xformat("%s/" STORED_REPLACED "/%s", workspace->state,
                   sodium_bin2hex(name, sizeof name, digest, sizeof digest));
}

/* Returns how many files a folder has. Fills in the earliest time among them, and that file's name. */
static size_t find_oldest(const char *path, bool by_birth, int64_t *time, char **name)
{
    size_t count = 0;
    AUTO_DIR DIR *folder = folder_open(AT_FDCWD, path);
    *time = INT64_MAX;
    for (const struct dirent *entry; folder && (entry = folder_next(folder)); count++) {
        struct identity identity;
        if (identity_read(dirfd(folder), entry->d_name, &identity) < 0 || !identity.type)
            continue;
        int64_t own = by_birth && identity.born ? identity.born : identity.changed;
        if (own < *time) {
            *time = own;
            free(*name);
            *name = path_join(path, entry->d_name);
        }
    }
    return count;
}

void vouch_remember(const struct workspace *workspace, const char *path, const struct held_version *version)
{
    AUTO_FREE char *record = remembered_path(workspace, path, version), *folder = path_parent(record),
                   *oldest = NULL;
    int64_t time;
    if (!version->mode || folder_make(AT_FDCWD, folder, S_IRWXU) < 0)
        return;
    AUTO_CLOSE int fd = fd_open(AT_FDCWD, record, O_WRONLY | O_CREAT | O_TRUNC, 0600, 0);
    if (find_oldest(folder, false, &time, &oldest) > REMEMBERED_LIMIT && oldest)
        unlink(oldest);
}

static bool could_write(const struct cleanup *call, const char *path)
{
    const struct strv *lists = call->of;
    return !lists[CLEANUP_MEDIATED].count && path_within(path, &lists[CLEANUP_WRITABLE]) &&
           (path_within(path, &lists[CLEANUP_ABSENT]) ||
            (!path_within(path, &lists[CLEANUP_NAME_KNOWN]) && !path_within(path, &lists[CLEANUP_COVERED])));
}

/* A file that came with its folder has an old time itself. */
static bool has_changed_since(const struct workspace *workspace, const char *path, int64_t since)
{
    struct identity identity;
    AUTO_FREE char *folder = path_parent(path), *above = path_parent(folder);
    return identity_read(AT_FDCWD, path, &identity) < 0 || identity.changed >= since ||
           (path_within(above, &workspace->roots) && has_changed_since(workspace, folder, since));
}

bool vouch_may_be_planted(const struct workspace *workspace, const char *path)
{
    AUTO_FREE char *journals = journal_folder(workspace);
    AUTO_DIR DIR *folder = folder_open(AT_FDCWD, journals);
    for (const struct dirent *entry; folder && (entry = folder_next(folder));) {
        AUTO_BUF struct buf records = {0};
        AUTO_CLEANUP struct cleanup call = {0};
        struct identity journal;
        if (identity_read(dirfd(folder), entry->d_name, &journal) == 0 &&
            nofollow_read(dirfd(folder), entry->d_name, JOURNAL_LIMIT, &records) == 0 &&
            cleanup_decode(buf_text(&records), records.length, &call) && could_write(&call, path) &&
            has_changed_since(workspace, path, journal.born))
            return true;
    }
    return false;
}

/* A call can write a ".git" file that leads anywhere, and fill any folder that is not a git folder by name.
 */
static bool is_guarded(const struct workspace *workspace, const char *common, int64_t since)
{
    static const char *const named[] = {"*/.git", "*/.git/modules/*", "*/.git/worktrees/*/modules/*", NULL};
    static const char *const spelt_out[] = {"*/.git/*refs/*", "*/.git/*logs/*", NULL};
    if (text_matches_any(common, spelt_out))
        return false;
    if (path_within(common, &workspace->roots))
        return text_matches_any(common, named);
    STRV_FOREACH (root, &workspace->roots) {
        AUTO(git_checkout_free) struct git_checkout outer = {0};
        struct identity identity;
        AUTO_FREE char *entry = git_checkout_find(root, &outer) ? path_join(outer.tree, ".git") : NULL;
        if (entry && path_beneath(common, outer.common) && identity_read(AT_FDCWD, entry, &identity) == 0 &&
            (identity.type == S_IFDIR || identity.changed < since))
            return true;
    }
    return false;
}

/* The ledger of a repository that a call made says so, but only once that call has been cleared up after. */
static bool may_vouch(const struct workspace *workspace, const struct git_checkout *checkout)
{
    AUTO_STRV struct strv made = {0};
    AUTO_FREE char *journals = journal_folder(workspace), *oldest = NULL,
                   *top = path_parent(checkout->common);
    int64_t since;
    find_oldest(journals, true, &since, &oldest);
    made_trees_recall(workspace, &made);
    return is_guarded(workspace, checkout->common, since) && !git_was_made_since(checkout->common, since) &&
           !strv_has(&made, top);
}

bool vouch_is_in_history(const struct workspace *workspace, const char *path,
                         const struct held_version *version)
{
    AUTO(git_checkout_free) struct git_checkout checkout = {0};
    AUTO_HELD_VERSION struct held_version host = {0};
    AUTO_FREE char *folder = path_parent(path);
    if (!git_checkout_find(folder, &checkout) || !may_vouch(workspace, &checkout))
        return false;
    const struct git_tracked file = {workspace, checkout.common, checkout.own,
                                     path_beneath(path, checkout.tree)};
    if (version->mode)
        return git_version_is_own(&file, git_mode(version), &version->bytes);
    return held_version_read(AT_FDCWD, path, &host) == 0 && host.mode && git_absence_is_own(&file) &&
           git_version_is_own(&file, git_mode(&host), &host.bytes);
}

bool vouch_is_users_own(const struct workspace *workspace, const char *path,
                        const struct held_version *version)
{
    AUTO_FREE char *record = remembered_path(workspace, path, version);
    /* Whether a guess is right would tell a call what a hidden file held. */
    return !path_within(path, &workspace->hidden) &&
           ((version->mode && access(record, F_OK) == 0) || vouch_is_in_history(workspace, path, version));
}
