#include "protect/covers.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <signal.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/path.h"
#include "base/text.h"
#include "protect/names.h"
#include "workspace/stored.h"

/* Some editors, and git, remove a file and then write it anew. */
#define REAPPEARING_TIME (100 * MILLISECOND)
#define WRITING_TIME SECOND
#define PAUSE MILLISECOND

static int cover(const struct workspace *workspace, const struct protect_entry *entry,
                 const struct sandbox *sandbox)
{
    bool is_folder = entry->identity.type == S_IFDIR;
    AUTO_FREE char *blank = entry->kind == ENTRY_HIDDEN
                                ? path_join(workspace->state, is_folder ? STORED_BLANK_FOLDER : STORED_BLANK)
                                : NULL;
    if (blank && (is_folder ? mkdir(blank, 0555) : mknod(blank, S_IFREG | 0444, 0)) < 0 && errno != EEXIST)
        return -errno;
    return sandbox_cover(sandbox, entry->path, blank, false, &(struct error){0});
}

/* After the cover, so that a process that is in the folder already meets it too. */
static int pin_parents(const struct workspace *workspace, const char *path, const struct sandbox *sandbox)
{
    struct statx status;
    AUTO_FREE char *folder = path_parent(path), *above = path_parent(folder);
    if (!path_within(above, &workspace->writable))
        return 0;
    AUTO_CLOSE int fd = root_open(sandbox_root(sandbox), folder, O_PATH);
    int r = fd < 0                                         ? fd
            : statx(fd, "", AT_EMPTY_PATH, 0, &status) < 0 ? -errno
            : status.stx_attributes & STATX_ATTR_MOUNT_ROOT
                ? 0
                : sandbox_cover(sandbox, folder, NULL, true, &(struct error){0});
    return r < 0 ? r : pin_parents(workspace, folder, sandbox);
}

/* A descriptor that was opened before the cover outlives it. The kernel grants this lease only while nobody
 * has the file open for writing. It is given up at once, and meanwhile a writer's signal is one that is
 * ignored. */
static int await_no_writer(const char *path)
{
    AUTO_CLOSE int fd = nofollow_open(AT_FDCWD, path, NULL);
    if (fd < 0 || fcntl(fd, F_SETSIG, SIGURG) < 0)
        return fd < 0 ? fd : -errno;
    for (int64_t deadline = clock_now() + WRITING_TIME; fcntl(fd, F_SETLEASE, F_RDLCK) < 0; usleep(PAUSE))
        if (errno != EAGAIN || clock_now() > deadline)
            return -errno;
    return 0;
}

/* In HOME a command can rename the folders above a root, and a cover would then miss its file. */
static bool is_root_in_place(const struct workspace *workspace, const char *path,
                             const struct sandbox *sandbox)
{
    struct identity shown, host;
    const char *root = path_within(path, &workspace->roots);
    AUTO_CLOSE int fd = root ? root_open(sandbox_root(sandbox), root, O_PATH) : -1;
    return !root || (fd >= 0 && identity_read(fd, "", &shown) == 0 &&
                     identity_read(AT_FDCWD, root, &host) == 0 && identity_same(&shown, &host));
}

/* A folder may have been entered, and no lease tells. The mediator refuses the writes there all the same. */
static bool may_cover(const struct protect_entry *entry, bool could_write, bool mediated)
{
    return entry->identity.type == S_IFREG || (mediated && entry->identity.type == S_IFDIR) ||
           (!could_write && entry->kind != ENTRY_HIDDEN && !text_equal(entry->why, WHY_GIT));
}

static int cover_again(const struct protect_plan *plan, struct protect_entry *entry,
                       const struct sandbox *sandbox, bool mediated)
{
    bool could_write = plan->write && !mediated;
    for (int64_t deadline = clock_now() + (could_write ? REAPPEARING_TIME : 0);; usleep(PAUSE)) {
        int r = identity_read(AT_FDCWD, entry->path, &entry->identity);
        if (r == 0 && entry->identity.type)
            r = may_cover(entry, could_write, mediated) ? cover(plan->workspace, entry, sandbox) : -EISDIR;
        if (r == 0 && entry->identity.type && plan->write)
            r = pin_parents(plan->workspace, entry->path, sandbox);
        if (r == 0 && entry->identity.type)
            r = could_write ? await_no_writer(entry->path) : 0;
        if (r == -ENOENT)
            entry->identity = (struct identity){0};
        else if (r < 0 || entry->identity.type)
            return r;
        if (clock_now() >= deadline)
            return 0;
    }
}

/* overlayfs gives a file a new time of birth when it is first changed. Its cover stays. */
static bool was_copied_up(const struct workspace *workspace, struct protect_entry *entry,
                          const struct sandbox *sandbox)
{
    struct identity now;
    struct statx status;
    struct statfs system;
    /* Elsewhere the same number is a new file's, which has taken it over. */
    if (statfs(entry->path, &system) < 0 || system.f_type != OVERLAYFS_SUPER_MAGIC)
        return false;
    if (identity_read(AT_FDCWD, entry->path, &now) < 0 || !now.type || now.type != entry->identity.type ||
        now.device != entry->identity.device || now.inode != entry->identity.inode)
        return false;
    AUTO_CLOSE int fd = root_open(sandbox_root(sandbox), entry->path, O_PATH | O_NOFOLLOW);
    if (fd < 0 || statx(fd, "", AT_EMPTY_PATH, 0, &status) < 0 ||
        !(status.stx_attributes & STATX_ATTR_MOUNT_ROOT) ||
        !is_root_in_place(workspace, entry->path, sandbox))
        return false;
    entry->identity = now;
    return true;
}

static const char *describe_risk(const struct protect_entry *entry, bool could_write)
{
    bool is_folder = entry->identity.type == S_IFDIR;
    if (entry->kind == ENTRY_HIDDEN)
        return is_folder ? "hidden again, but a process that opened it in between could go on reading it"
                         : "hidden again, but may have been read in between";
    if (could_write)
        return "read-only again, but the call could have written it in between";
    return is_folder && text_equal(entry->why, WHY_GIT) ? "read-only for the rest of the call" : NULL;
}

int covers_renew(const struct protect_plan *plan, struct protect_entry *entry, struct sandbox *sandbox,
                 bool mediated, struct strv *notes)
{
    /* In a map a cover holds by its path, and never falls away. */
    if (sandbox_root(sandbox).map)
        return identity_read(AT_FDCWD, entry->path, &entry->identity);
    if (was_copied_up(plan->workspace, entry, sandbox))
        return 0;
    bool could_write = plan->write && !mediated;
    if (could_write)
        sandbox_freeze(sandbox, true);
    int r = is_root_in_place(plan->workspace, entry->path, sandbox)
                ? cover_again(plan, entry, sandbox, mediated)
                : -ESTALE;
    if (r == 0 && could_write)
        sandbox_freeze(sandbox, false);
    const char *risk = r == 0 && entry->identity.type ? describe_risk(entry, could_write) : NULL;
    AUTO_FREE char *shown = text_visible(entry->path);
    AUTO_FREE char *note =
        risk ? xformat("%s was replaced from outside while the call ran. It is %s.", shown, risk) : NULL;
    if (note)
        strv_add_once(notes, note);
    return r;
}
