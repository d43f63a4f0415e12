/* The entry that encloses another decides who makes its mount point: stile in its own folders, stile with
 * care where commands write, and nobody in the host's.
 *
 * The system's entries come first and are made read-only in one step, which costs far less than one step
 * each. */
#include "sandbox/namespaces/planner.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/text.h"
#include "sandbox/placement.h"

struct planner {
    struct buf *skeleton; /* what is made in the root folder itself */
    struct buf *mounts;
    struct strv made;  /* folders that exist already */
    struct strv seals; /* mounts to make read-only at the end */
    unsigned scratches;
    const struct view_entry *first;
    bool is_disposable; /* HOME is, and so the caches are */
};

static struct buf *steps_for(const struct planner *planner, const struct placement *placement)
{
    return placement->above ? planner->mounts : planner->skeleton;
}

/* Makes the folders above an entry, and returns the flags for making anything there. */
static unsigned make_parents(struct planner *planner, const struct placement *placement)
{
    unsigned care =
        placement_inside(placement->above) == INSIDE_WRITABLE || placement_is_cache(placement->above)
            ? MOUNT_UNTRUSTED
            : 0;
    const char *path = placement->entry->path;
    const char *slash = path + (placement->above ? strlen(placement->above->entry->path) : 0);
    while ((slash = strchr(slash + 1, '/'))) {
        AUTO_FREE char *folder = xstrndup(path, (size_t)(slash - path));
        if (!strv_has(&planner->made, folder)) {
            mounts_add(steps_for(planner, placement), MOUNT_FOLDER, care, folder, NULL);
            strv_add_owned(&planner->made, TAKE(folder));
        }
    }
    return care;
}

/* Returns the flags with which an entry's mount gets its mount point. One in the root folder is made here. */
static unsigned make_way(struct planner *planner, const struct placement *placement, bool is_folder)
{
    if (placement_inside(placement->above) == INSIDE_HOST && !placement_is_cache(placement->above))
        return 0;
    unsigned care = make_parents(planner, placement);
    if (placement->above)
        return care | (is_folder ? MOUNT_ON_NEW_FOLDER : MOUNT_ON_NEW_FILE);
    mounts_add(planner->skeleton, is_folder ? MOUNT_FOLDER : MOUNT_EMPTY_FILE, 0, placement->entry->path,
               NULL);
    return 0;
}

static void add_scratch(struct planner *planner, const char *path, unsigned flags)
{
    char name[24];
    snprintf(name, sizeof name, "scratch-%u", planner->scratches++);
    mounts_add(planner->mounts, MOUNT_SCRATCH, flags, path, name);
}

static int add_hiding(struct buf *mounts, const struct placement *placement, struct error *error)
{
    const char *path = placement->entry->path;
    /* What a command has removed from a cache needs no cover. */
    unsigned optional = placement_is_cache(placement->above) ? MOUNT_OPTIONAL : 0;
    struct stat status;
    if (lstat(placement->entry->source ?: path, &status) < 0)
        return error_system(error, "plan mounts", "cannot hide %s", path);
    bool is_folder = S_ISDIR(status.st_mode);
    mounts_add(mounts, is_folder ? MOUNT_SCRATCH : MOUNT_BLANK, MOUNT_READ_ONLY | optional, path,
               is_folder                  ? "hidden-folder"
               : S_ISFIFO(status.st_mode) ? BLANK_PIPE
                                          : "hidden-file");
    return 0;
}

static void add_generated(struct planner *planner, const struct placement *placement)
{
    const struct view_entry *entry = placement->entry;
    mounts_add(steps_for(planner, placement), entry->kind == VIEW_LINK ? MOUNT_LINK : MOUNT_FILE,
               make_parents(planner, placement), entry->path, entry->source);
}

static int add_from_host(struct planner *planner, const struct placement *placement, struct error *error)
{
    const struct view_entry *entry = placement->entry;
    const char *source = entry->source ? entry->source : entry->path;
    bool writable = view_traits(entry->kind)->host_writable;
    struct stat status;
    if (lstat(source, &status) < 0)
        return error_system(error, "plan mounts", "cannot show %s", source);
    unsigned flags = make_way(planner, placement, S_ISDIR(status.st_mode)) | (writable ? 0 : MOUNT_READ_ONLY);
    mounts_add(planner->mounts, MOUNT_BIND, flags, entry->path, source);
    return 0;
}

static void add_cache(struct planner *planner, const struct placement *placement)
{
    const struct view_entry *entry = placement->entry, *before = entry == planner->first ? NULL : entry - 1;
    bool is_toolchain = before && before->kind == VIEW_TOOLCHAIN && text_equal(before->path, entry->path);
    mounts_add(planner->mounts, planner->is_disposable ? MOUNT_CACHE_COPY : MOUNT_CACHE,
               make_way(planner, placement, true) | (is_toolchain ? MOUNT_READ_ONLY : 0), entry->path,
               entry->source);
}

static int add_mount(struct planner *planner, const struct placement *placement, struct error *error)
{
    const struct view_entry *entry = placement->entry;
    const char *path = entry->path;
    struct buf *mounts = planner->mounts;
    switch (entry->kind) {
    case VIEW_SEALED:
        add_scratch(planner, path, make_way(planner, placement, true));
        strv_add(&planner->seals, path);
        return 0;
    case VIEW_SYSTEM_FILE:
    case VIEW_SYSTEM_FOLDER:
    case VIEW_DEVICE:
        return 0;
    case VIEW_PROC:
    case VIEW_MIRROR:
        make_way(planner, placement, true);
        return 0;
    case VIEW_LINK:
    case VIEW_FILE:
        if (!entry->is_system)
            add_generated(planner, placement);
        return 0;
    case VIEW_PTS:
        mounts_add(mounts, MOUNT_PTS, make_way(planner, placement, true), path, NULL);
        return 0;
    case VIEW_SHARED:
        mounts_add(mounts, MOUNT_SCRATCH, MOUNT_SHARED | make_way(planner, placement, true), path,
                   entry->source);
        return 0;
    case VIEW_DISPOSABLE_HOME:
    case VIEW_SCRATCH:
        if (entry->source)
            mounts_add(mounts, MOUNT_DISPOSABLE, make_way(planner, placement, true), path, entry->source);
        else
            add_scratch(planner, path, make_way(planner, placement, true));
        return 0;
    case VIEW_OVERLAY:
        mounts_add(mounts, MOUNT_OVERLAY, make_way(planner, placement, true), path, entry->source);
        return 0;
    case VIEW_PIN:
    case VIEW_PROTECT:
        mounts_add(mounts, MOUNT_REBIND, entry->kind == VIEW_PROTECT ? MOUNT_READ_ONLY : 0, path, NULL);
        return 0;
    case VIEW_HIDE:
        return add_hiding(mounts, placement, error);
    case VIEW_SEED:
        mounts_add(mounts, MOUNT_SEED, 0, path, entry->source);
        return 0;
    case VIEW_CACHE:
        add_cache(planner, placement);
        return 0;
    default:
        return add_from_host(planner, placement, error);
    }
}

static void add_grant(struct buf *mounts, bool shared, const struct placement *placement)
{
    enum view_kind kind = placement->entry->kind;
    /* A grant reaches into the mounts beneath it, where the host's sockets may be. */
    bool sockets = shared && placement_inside(placement) == INSIDE_WRITABLE && !placement->holds_host;
    if (kind == VIEW_PROC)
        mounts_add(mounts, MOUNT_THAW, 0, placement->entry->path, NULL);
    if (kind == VIEW_PROC || kind == VIEW_PTS)
        mounts_add(mounts, MOUNT_GRANT, MOUNT_FILES_ONLY, kind == VIEW_PROC ? "/proc" : "/dev", NULL);
    else if (kind == VIEW_SESSION)
        mounts_add(mounts, MOUNT_GRANT, MOUNT_SOCKETS, placement->entry->path, NULL);
    else if (placement_inside(placement) == INSIDE_WRITABLE || view_traits(kind)->host_writable ||
             (view_traits(kind)->is_layered && placement_inside(placement->above) != INSIDE_WRITABLE))
        mounts_add(mounts, MOUNT_GRANT, sockets ? MOUNT_SOCKETS : 0, placement->entry->path, NULL);
}

void plan_system(const struct view *system, struct buf *mounts)
{
    struct planner planner = {mounts, mounts};
    for (size_t i = 0; i < system->count; i++) {
        const struct view_entry *entry = &system->entries[i];
        struct placement placement = {entry};
        /* What the host removes during a session is then no longer shown. */
        if (entry->kind == VIEW_LINK || entry->kind == VIEW_FILE)
            add_generated(&planner, &placement);
        else
            mounts_add(mounts, MOUNT_SYSTEM,
                       MOUNT_OPTIONAL | make_way(&planner, &placement, entry->kind == VIEW_SYSTEM_FOLDER),
                       entry->path, entry->source ? entry->source : entry->path);
    }
    add_generated(&planner, &(struct placement){&(struct view_entry){VIEW_FILE, "/" EMPTY_FILE, ""}});
    strv_free(&planner.made);
}

int plan_view(struct view *view, bool shared, struct buf *skeleton, struct buf *mounts, struct error *error)
{
    size_t count;
    AUTO_FREE struct placement *placements = placements_find(view, &count);
    struct planner planner = {skeleton, mounts, .first = view->entries, view_has(view, VIEW_DISPOSABLE_HOME)};
    int r = 0;
    mounts_add(skeleton, MOUNT_FREEZE, 0, "/", NULL);
    mounts_add(skeleton, MOUNT_THAW, 0, "/", NULL);
    for (size_t i = 0; i < count && r == 0; i++) {
        r = add_mount(&planner, &placements[i], error);
        add_grant(mounts, shared, &placements[i]);
    }
    mounts_add(skeleton, MOUNT_SEAL, 0, "/", NULL);
    STRV_FOREACH (path, &planner.seals)
        mounts_add(mounts, MOUNT_SEAL, 0, path, NULL);
    for (const struct placement *placement = placements; placement < placements + count; placement++)
        if (placement->entry->kind == VIEW_MIRROR)
            mounts_add(mounts, MOUNT_MIRROR, 0, placement->entry->path, placement->entry->source + 1);
    strv_free(&planner.made);
    strv_free(&planner.seals);
    return r;
}

void plan_layers(const struct layers *layers, const struct view *view, struct buf *template, struct buf *own)
{
    bool has_caches = view_has(view, VIEW_CACHE), copies = has_caches && view_has(view, VIEW_DISPOSABLE_HOME);
    bool is_direct = copies && layers->are_blank && !template;
    /* Each template hands them on to the next, whatever its view. */
    if (template || (has_caches && !is_direct))
        STRV_FOREACH (lower, &layers->lowers)
            mounts_add(template ?: own, MOUNT_LAYER, 0, lower, layers->folder);
    if (copies)
        STRV_FOREACH (lower, &layers->lowers)
            mounts_add(own, MOUNT_LAYER_COPY, 0, lower, is_direct ? NULL : layers->folder);
}
