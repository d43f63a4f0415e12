/* What is to go is chosen without a lock. Under the lock it is only renamed into the trash, so that a stile
 * that starts meanwhile waits for no deletion and finds no part half removed. */
#include "workspace/prune.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/nofollow.h"
#include "base/path.h"
#include "base/size.h"
#include "base/text.h"
#include "workspace/quarantine.h"

#define STEP "prune"
#define TRASH ".trash"
#define SWEEP_STAMP ".swept"
#define SWEEP_LOSSES ".losses"
#define NOTICE_SIZE_MAX (16 * KIB)
#define HOUR 3600LL
#define DAY (24 * HOUR)
#define GITLINKS_BUDGET (256 * KIB)
#define GITLINKS_SIZE_MAX (64 * MIB)

/* What its owner downloads or builds again when it is missing. The rest of HOME may be settings or work. */
static const char *const home_caches[] = {
    ".cache",          ".npm/_cacache",      ".npm/_npx", ".cargo/registry",         ".cargo/git",
    "go/pkg/mod",      ".gradle/caches",     ".ccache",   ".local/share/pnpm/store", ".yarn/berry/cache",
    ".nuget/packages", ".bun/install/cache",
};

struct pruning {
    const struct stored *stored;
    int folder;
    struct pruned *pruned;
    char *notice, *losses;
    bool whole; /* nothing is left that is worth a folder */
};

void pruned_free(struct pruned *pruned)
{
    strv_free(&pruned->paths);
    pruned->bytes = 0;
}

static void choose(struct pruning *job, const char *part, const char *name)
{
    char *path = name ? path_join(part, name) : xstrdup(part);
    job->pruned->bytes += usage_of_tree(job->folder, path);
    strv_add_owned(&job->pruned->paths, path);
}

static bool has_entries(int dir, const char *path)
{
    AUTO_DIR DIR *folder = folder_open(dir, path);
    return folder && folder_next(folder);
}

static bool has_expired(const struct stored *stored)
{
    return time(NULL) - stored->last_use > PRUNE_AFTER_DAYS * DAY;
}

static bool stays(const struct stored *stored, enum prune_scope scope, const char *part)
{
    bool named = scope >= PRUNE_COPIES;
    if (text_equal(part, STORED_AUDIT))
        return scope != PRUNE_ALL;
    /* These may hold the only form of a user's file, and a workspace that was moved looks deleted. */
    AUTO_FREE char *held = path_join(stored->folder, STORED_HELD);
    if (text_equal(part, STORED_QUARANTINE) || (text_equal(part, STORED_HELD) && has_entries(AT_FDCWD, held)))
        return !named && !has_expired(stored);
    if (text_equal(part, STORED_LOSSES))
        return !named;
    /* The next call checks the repositories that earlier calls made, and clears up after one that was killed.
     */
    AUTO_FREE char *path = path_join(stored->folder, STORED_JOURNALS);
    bool protects =
        text_equal(part, STORED_GITLINKS) ||
        ((text_equal(part, STORED_JOURNALS) || text_equal(part, STORED_GIT)) && has_entries(AT_FDCWD, path));
    return protects && (stored->presence == PRESENCE_EXISTS ||
                        (stored->presence != PRESENCE_DELETED && scope != PRUNE_ALL));
}

bool prune_takes(const struct stored *stored, const char *part)
{
    return stored->presence == PRESENCE_DELETED && !stored->in_use && !text_equal(part, ORIGIN_FILE) &&
           !stays(stored, PRUNE_DELETED, part);
}

static void record_losses(struct pruning *job, const struct strv *names, const char *why)
{
    AUTO_FREE char *top = path_join(job->stored->folder, STORED_QUARANTINE);
    AUTO_STRV struct strv items = {0};
    STRV_FOREACH (name, names)
        strv_add_owned(&items, quarantine_describe(top, name));
    if (!items.count)
        return;
    AUTO_FREE char *list = quarantine_list(&items), *shown = text_visible(list);
    job->losses = xformat("These items were removed from %s, %s: %s.", top, why, shown);
    job->whole = false;
}

static void record_expiry(struct pruning *job)
{
    AUTO_STRV struct strv names = {0};
    AUTO_DIR DIR *folder = folder_open(job->folder, STORED_QUARANTINE);
    for (struct dirent *entry; folder && (entry = folder_next(folder));)
        strv_add(&names, entry->d_name);
    strv_sort(&names);
    AUTO_FREE char *why = xformat("since its workspace was gone, and unused for %d days", PRUNE_AFTER_DAYS);
    record_losses(job, &names, why);
    if (!has_entries(job->folder, STORED_HELD))
        return;
    AUTO_FREE char *others = job->losses;
    job->losses = xformat("%s%sThe held edits in %s were removed, %s.", others ? others : "",
                          others ? " " : "", job->stored->folder, why);
    job->whole = false;
}

static void choose_copies(struct pruning *job, enum prune_scope scope)
{
    AUTO_USAGES struct usages parts = {0};
    usages_list(job->folder, ".", false, &parts);
    job->whole = true;
    for (const struct usage *part = parts.items; part && part < parts.items + parts.count; part++) {
        if (stays(job->stored, scope, part->name))
            job->whole = false;
        else if (!text_equal(part->name, ORIGIN_FILE))
            choose(job, part->name, NULL);
    }
    if (scope < PRUNE_COPIES && has_expired(job->stored))
        record_expiry(job);
}

static void choose_older(struct pruning *job, const char *part, long long moment)
{
    AUTO_USAGES struct usages entries = {0};
    usages_list(job->folder, part, false, &entries);
    for (size_t i = 0; i < entries.count; i++)
        if (entries.items[i].modified / NANOSECONDS < moment)
            choose(job, part, entries.items[i].name);
}

uint64_t prune_home_budget(const char *folder)
{
    AUTO_FREE char *path = path_join(folder, STORED_HOME_BUDGET);
    AUTO_BUF struct buf text = {0};
    uint64_t budget = file_read(AT_FDCWD, path, KIB, &text) < 0 ? 0 : strtoull(buf_text(&text), NULL, 10);
    return budget ? budget : HOME_BUDGET_DEFAULT;
}

int prune_remember_home_budget(const struct workspace *workspace, uint64_t budget)
{
    if (prune_home_budget(workspace->state) == budget)
        return 0;
    AUTO_FREE char *text = xformat("%" PRIu64 "\n", budget);
    return file_replace(workspace->state_lock, STORED_HOME_BUDGET, text, strlen(text), 0600);
}

/* A command may have put symlinks on the way, which must not lead a prune out of HOME. */
static uint64_t cache_size(int folder, const char *path)
{
    AUTO_CLOSE int cache = nofollow_open_folder(folder, path);
    return cache < 0 ? 0 : usage_of_tree(cache, ".");
}

static void choose_caches(struct pruning *job)
{
    uint64_t budget = prune_home_budget(job->stored->folder), used = usage_of_tree(job->folder, STORED_HOME);
    uint64_t layers = usage_of_tree(job->folder, STORED_LAYERS);
    if (used + layers <= budget)
        return;
    uint64_t left = used, sizes[COUNT(home_caches)];
    AUTO_STRV struct strv dropped = {0};
    used += layers;
    if (layers) {
        choose(job, STORED_LAYERS, NULL);
        strv_add(&dropped, "what commands added to your own");
    }
    for (size_t i = 0; i < COUNT(home_caches); i++) {
        AUTO_FREE char *path = path_join(STORED_HOME, home_caches[i]);
        sizes[i] = cache_size(job->folder, path);
    }
    while (left > budget) {
        size_t largest = 0;
        for (size_t i = 0; i < COUNT(sizes); i++)
            largest = sizes[i] > sizes[largest] ? i : largest;
        if (!sizes[largest])
            break;
        choose(job, STORED_HOME, home_caches[largest]);
        strv_format(&dropped, "~/%s", home_caches[largest]);
        left -= sizes[largest] < left ? sizes[largest] : left;
        sizes[largest] = 0;
    }
    AUTO_FREE char *names = strv_join(&dropped, ", ");
    struct buf notice = {0};
    buf_format(&notice, "The private HOME held %s, over its budget of %s (home_budget).",
               size_format(used).text, size_format(budget).text);
    if (dropped.count)
        buf_format(&notice, " These caches were removed: %s.", names);
    if (left > budget)
        buf_format(&notice,
                   " The other %s may be settings or work, and stay until you remove them from %s/%s.",
                   size_format(left).text, job->stored->folder, STORED_HOME);
    job->notice = buf_take(&notice);
}

static void choose_excess(struct pruning *job)
{
    long long now = time(NULL);
    AUTO_STRV struct strv excess = {0};
    if (job->stored->presence == PRESENCE_EXISTS)
        quarantine_list_excess(job->stored->folder, &excess);
    record_losses(job, &excess, "to keep it within its budget");
    STRV_FOREACH (name, &excess)
        choose(job, STORED_QUARANTINE, name);
    choose_older(job, STORED_WEB, now - HOUR);
    if (!has_entries(job->folder, STORED_JOURNALS))
        choose_older(job, STORED_GIT, now - PRUNE_AFTER_DAYS * DAY);
    choose_older(job, STORED_MARKS, job->stored->last_use - PRUNE_AFTER_DAYS * DAY);
    /* Each use tries to finish them, so their age counts up to the last use and no further. */
    choose_older(job, STORED_JOURNALS, job->stored->last_use - PRUNE_AFTER_DAYS * DAY);
    choose_caches(job);
}

/* The list holds the NUL-terminated paths of the repositories that calls made. Later calls check each for as
 * long as it exists. */
static int shorten_gitlinks(int folder)
{
    AUTO_BUF struct buf list = {0}, kept = {0};
    if (file_read(folder, STORED_GITLINKS, GITLINKS_SIZE_MAX, &list) < 0 || list.length <= GITLINKS_BUDGET)
        return 0;
    for (const char *path = list.data; path < list.data + list.length; path += strlen(path) + 1)
        if (access(path, F_OK) == 0 || errno != ENOENT)
            buf_add(&kept, path, strlen(path) + 1);
    return file_replace(folder, STORED_GITLINKS, buf_text(&kept), kept.length, 0600);
}

static int discard(int dir, const char *path, const char *bin, size_t number)
{
    AUTO_CLOSE int parent = nofollow_open_parent(dir, path, NULL);
    if (parent < 0)
        return parent == -ENOENT ? 0 : parent;
    AUTO_FREE char *place = xformat("%s/%zu", bin, number);
    AUTO_CLOSE int handle = fd_open(parent, path_name(path), O_PATH | O_NOFOLLOW | O_DIRECTORY, 0, 0);
    nofollow_reclaim(parent);
    nofollow_reclaim(handle);
    if (renameat(parent, path_name(path), AT_FDCWD, place) == 0 || errno == ENOENT)
        return 0;
    return tree_remove(parent, path_name(path));
}

/* Its path may have been worked out from the very files that are about to go. */
static int keep_origin(const struct pruning *job)
{
    const struct stored *stored = job->stored;
    const struct timespec used[2] = {{stored->last_use}, {stored->last_use}};
    if (stored->noted || !stored->origin.path)
        return 0;
    int r = origin_save(job->folder, &stored->origin);
    return r == 0 && utimensat(job->folder, ORIGIN_FILE, used, 0) < 0 ? -errno : r;
}

static int carry_out(const struct pruning *job, const char *bin)
{
    const struct stored *stored = job->stored;
    struct stat note;
    AUTO(stored_unlock) struct stored_lock lock;
    int r = stored_lock(stored->folder, &lock);
    /* It may have been used, or made again, since it was judged. */
    if (r == 0 && ((fstatat(lock.folder, ORIGIN_FILE, &note, 0) == 0 && note.st_mtime > stored->last_use) ||
                   origin_presence(&stored->origin, stored->last_use) != stored->presence))
        r = -EWOULDBLOCK;
    if (r < 0)
        return r;
    /* A full disk is a reason to prune, and must not stop it. */
    bool noted = job->whole || keep_origin(job) == 0;
    for (size_t i = 0; r == 0 && i < job->pruned->paths.count; i++)
        r = discard(lock.folder, job->pruned->paths.items[i], bin, i);
    if (r == 0 && job->whole) {
        unlinkat(lock.folder, ORIGIN_FILE, 0);
        rmdir(stored->folder);
        return 0;
    }
    if (r == 0 && job->losses)
        r = file_replace(lock.folder, STORED_LOSSES, job->losses, strlen(job->losses), 0600);
    if (r == 0 && !noted)
        r = keep_origin(job);
    if (r == 0 && stored->presence == PRESENCE_EXISTS)
        r = shorten_gitlinks(lock.folder);
    if (r == 0 && job->notice)
        r = file_replace(lock.folder, STORED_NOTICE, job->notice, strlen(job->notice), 0600);
    return r;
}

static bool copies_go(const struct stored *stored, enum prune_scope scope)
{
    return scope >= PRUNE_COPIES ||
           (stored->presence == PRESENCE_DELETED && (scope == PRUNE_DELETED || has_expired(stored)));
}

/* A workspace that is gone has no next call, so any other's tells. It names nothing, since a model reads it.
 */
static int announce_expiry(const char *root)
{
    static const char text[] =
        "The daily sweep removed the quarantined files or held edits of a workspace that was moved or "
        "deleted and is long unused. `stile state` names them.";
    AUTO_CLOSE int folder = fd_open(AT_FDCWD, root, O_RDONLY | O_DIRECTORY, 0, 0);
    return folder < 0 ? folder : file_replace(folder, SWEEP_LOSSES, text, strlen(text), 0600);
}

/* A bin belongs to the prune that has locked it. */
static int lock_bin(const char *bin)
{
    AUTO_CLOSE int fd = fd_open(AT_FDCWD, bin, O_RDONLY | O_DIRECTORY | O_NOFOLLOW, 0, 0);
    return fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) == 0 ? fd_take(&fd) : -1;
}

static int remove_chosen(const char *root, const struct pruning *job)
{
    AUTO_FREE char *trash = path_join(root, TRASH);
    AUTO_FREE char *bin = path_join(trash, "XXXXXX");
    /* Without a bin, as on a full disk, each part is removed where it lies. */
    bool binned = job->pruned->paths.count && folder_make(AT_FDCWD, trash, 0700) == 0 && mkdtemp(bin);
    AUTO_CLOSE int held = binned ? lock_bin(bin) : -1;
    int r = carry_out(job, bin);
    int emptied = binned ? tree_remove(AT_FDCWD, bin) : 0;
    rmdir(trash);
    return r < 0 ? r : emptied;
}

int prune_workspace(const char *root, const struct stored *stored, enum prune_scope scope, bool dry_run,
                    struct pruned *pruned, struct error *error)
{
    AUTO_CLOSE int folder = fd_open(AT_FDCWD, stored->folder, O_RDONLY | O_DIRECTORY, 0, 0);
    if (folder == -ENOENT)
        return 0;
    struct pruning job = {stored, folder, pruned};
    int r = folder < 0 ? folder : stored->in_use ? -EWOULDBLOCK : 0;
    if (r == 0 && copies_go(stored, scope))
        choose_copies(&job, scope);
    else if (r == 0)
        choose_excess(&job);
    if (r == 0 && !dry_run)
        r = remove_chosen(root, &job);
    if (r == 0 && !dry_run && job.losses && scope == PRUNE_EXPIRED && stored->presence == PRESENCE_DELETED)
        r = announce_expiry(root);
    free(job.notice);
    free(job.losses);
    if (r == 0)
        return 0;
    pruned_free(pruned);
    return r == -EWOULDBLOCK ? error_set(error, EWOULDBLOCK, STEP, "a stile is using %s", stored->folder)
                             : error_from(error, r, STEP, "%s", stored->folder);
}

void prune_leftovers(const char *root)
{
    AUTO_FREE char *path = path_join(root, TRASH);
    AUTO_DIR DIR *trash = folder_open(AT_FDCWD, path);
    for (struct dirent *entry; trash && (entry = folder_next(trash));) {
        AUTO_FREE char *bin = path_join(path, entry->d_name);
        AUTO_CLOSE int held = lock_bin(bin);
        if (held >= 0 && tree_remove(AT_FDCWD, bin) == 0)
            rmdir(path);
    }
}

bool prune_is_due(const char *root)
{
    AUTO_FREE char *path = path_join(root, SWEEP_STAMP);
    struct stat status;
    if (stat(path, &status) < 0) {
        mknod(path, S_IFREG | 0600, 0);
        return false;
    }
    if (llabs(time(NULL) - status.st_mtime) < DAY)
        return false;
    AUTO_CLOSE int stamp = fd_open(AT_FDCWD, path, O_WRONLY, 0, 0);
    return stamp >= 0 && flock(stamp, LOCK_EX | LOCK_NB) == 0 && fstat(stamp, &status) == 0 &&
           llabs(time(NULL) - status.st_mtime) >= DAY && futimens(stamp, NULL) == 0;
}

static char *read_text(const char *folder, const char *name)
{
    AUTO_FREE char *path = path_join(folder, name);
    AUTO_BUF struct buf text = {0};
    return file_read(AT_FDCWD, path, NOTICE_SIZE_MAX, &text) < 0 ? NULL : buf_take(&text);
}

static const char *const notices[] = {STORED_LOSSES, STORED_NOTICE};

char *prune_read_notice(const char *folder)
{
    AUTO_STRV struct strv texts = {0};
    for (size_t i = 0; i < COUNT(notices); i++) {
        char *text = read_text(folder, notices[i]);
        if (text)
            strv_add_owned(&texts, text);
    }
    return texts.count ? strv_join(&texts, " ") : NULL;
}

static void take_notice(const char *folder, const char *name, struct strv *notes)
{
    AUTO_FREE char *notice = read_text(folder, name), *path = path_join(folder, name);
    if (notice && unlink(path) == 0)
        strv_add_owned(notes, TAKE(notice));
}

void prune_take_notices(const struct workspace *workspace, struct strv *notes)
{
    take_notice(workspace->state_root, SWEEP_LOSSES, notes);
    for (size_t i = 0; i < COUNT(notices); i++)
        take_notice(workspace->state, notices[i], notes);
}
