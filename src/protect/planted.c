/* A file is stored before it is removed, and removed before git is asked about it. So a crash loses nothing,
 * the host has it no longer than need be, and what comes back is a new file that no call has open. */
#include "protect/planted.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/path.h"
#include "base/text.h"
#include "protect/held.h"
#include "protect/judge.h"

/* Returns whether it is dealt with. */
static bool take_file(struct quarantine *quarantine, const char *path)
{
    const struct workspace *workspace = quarantine->workspace;
    AUTO_HELD_VERSION struct held_version none = {0}, edit = {0};
    if (held_was_applied(workspace, path, quarantine->since))
        return true;
    if (judge_is_in_git_folder(workspace, path) || held_version_read(AT_FDCWD, path, &edit) < 0 ||
        !edit.mode || held_put(quarantine, &(struct held_change){path, &none, &none, &edit}) < 0)
        return false;
    if (nofollow_remove(AT_FDCWD, path) < 0) {
        (void)!held_drop(workspace, path, &edit);
        return false;
    }
    strv_add(&quarantine->held, path);
    return true;
}

static bool remove_folder(const char *path)
{
    AUTO_CLOSE int parent = nofollow_open_parent(AT_FDCWD, path, NULL);
    return parent >= 0 && unlinkat(parent, path_name(path), AT_REMOVEDIR) == 0;
}

/* The same. One that may hold a repository is left whole. */
static bool take_folder(struct quarantine *quarantine, const char *path)
{
    AUTO_LISTING struct listing listing = {0};
    if (listing_add(&listing, AT_FDCWD, path, true) < 0)
        return false;
    strv_add_all(&listing.files, &listing.others);
    STRV_FOREACH (file, &listing.files)
        if (text_equal(path_name(file), "HEAD") || judge_is_in_git_folder(quarantine->workspace, file))
            return false;
    bool done = listing.files.count && listing.files.count <= HELD_COUNT_LIMIT;
    AUTO_STRV struct strv staying = {0};
    for (size_t i = 0; done && i < listing.files.count; i++) {
        done = take_file(quarantine, listing.files.items[i]);
        if (!strv_has(&quarantine->held, listing.files.items[i]))
            strv_add(&staying, listing.files.items[i]);
    }
    strv_add_once(&listing.folders, path);
    strv_sort(&listing.folders);
    for (size_t i = listing.folders.count; done && i--;)
        done = path_holds_any(listing.folders.items[i], &staying) || remove_folder(listing.folders.items[i]);
    return done;
}

void planted_take(struct quarantine *quarantine, int parent, const char *path,
                  const struct identity *identity, const char *why)
{
    quarantine_mark(quarantine->workspace, identity, MARK_MOVED);
    nofollow_reclaim(parent);
    if (!(identity->type == S_IFDIR ? take_folder : take_file)(quarantine, path))
        quarantine_evict(quarantine, parent, path, identity, why);
}

void planted_offer(struct quarantine *quarantine)
{
    AUTO_STRV struct strv kept = {0};
    STRV_FOREACH (path, &quarantine->held) {
        AUTO_HELD_VERSION struct held_version base = {0}, edit = {0};
        if (held_get(quarantine->workspace, path, &base, &edit) < 0)
            continue;
        int outcome = held_offer(quarantine, &(struct held_change){path, &base, &edit, &edit});
        if (outcome < 0 || outcome == HELD_KEPT)
            strv_add_once(&kept, path);
    }
    held_note(&kept, quarantine->notes);
}
