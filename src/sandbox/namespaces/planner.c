/* Entries are sorted so that each follows those above it, and each learns which entry encloses it. That
 * decides whether it applies at all, and who makes its mount point: stile in its own folders, stile with care
 * where commands write, and nobody in the host's.
 *
 * The system's entries come first and are made read-only in one step, which costs far less than one step
 * each. */
#include "sandbox/namespaces/planner.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/path.h"
#include "base/text.h"

struct placement {
    const struct view_entry *entry;
    const struct placement *above; /* NULL in the root */
    bool holds_host;               /* some host folder is mounted beneath */
};

struct planner {
    struct buf *skeleton; /* what is made in the root folder itself */
    struct buf *mounts;
    struct strv made;  /* folders that exist already */
    struct strv seals; /* mounts to make read-only at the end */
    unsigned scratches;
    const struct view_entry *first;
    bool is_disposable; /* HOME is, and so the caches are */
};

static bool is_cover(enum view_kind kind)
{
    return view_traits(kind)->in_host == IN_HOST_ONLY;
}

static bool is_home(enum view_kind kind)
{
    return view_traits(kind)->is_home;
}

static enum view_inside enclosure_of(const struct placement *placement)
{
    return placement ? view_traits(placement->entry->kind)->inside : INSIDE_OWN;
}

/* Commands change a cache, and without a layer it is not there at all. So nothing beneath one is taken to
 * exist. */
static bool is_cache(const struct placement *placement)
{
    return placement && placement->entry->kind == VIEW_CACHE;
}

/* A write beside a project must fail, not vanish into scratch space or land in the private HOME. In HOME only
 * the nearest folder is sealed, and none among the dot folders, so that caches such as ~/go/pkg stay
 * writable. */
static char *folder_to_seal(const struct view_entry *scratch, const struct view_entry *mounted)
{
    const char *inside = path_beneath(mounted->path, scratch->path);
    const char *slash = inside ? strchr(inside, '/') : NULL;
    if (!slash || is_cover(mounted->kind) || mounted->kind == VIEW_LINK || mounted->kind == VIEW_SEED ||
        mounted->kind == VIEW_CACHE)
        return NULL;
    if (!is_home(scratch->kind))
        return xstrndup(mounted->path, (size_t)(slash - mounted->path));
    return mounted->kind == VIEW_TOOLCHAIN || inside[0] == '.' ? NULL : path_parent(mounted->path);
}

static void add_seals(struct view *view)
{
    size_t count = view->count;
    for (size_t i = 0; i < count; i++) {
        if (view->entries[i].kind != VIEW_SHARED && !is_home(view->entries[i].kind))
            continue;
        for (size_t j = 0; j < count; j++) {
            AUTO_FREE char *folder = folder_to_seal(&view->entries[i], &view->entries[j]);
            if (folder)
                view_add(view, VIEW_SEALED, folder, NULL);
        }
    }
}

/* A folder's content sorts right after it: "a", "a/b", "a-b". */
static int compare_entries(const void *left_entry, const void *right_entry)
{
    const struct view_entry *left = left_entry, *right = right_entry;
    const unsigned char *a = (const unsigned char *)left->path, *b = (const unsigned char *)right->path;
    for (; *a && *a == *b; a++)
        b++;
    if (*a == *b)
        return (int)view_traits(left->kind)->precedence - (int)view_traits(right->kind)->precedence;
    return !*a ? -1 : !*b ? 1 : *a == '/' ? -1 : *b == '/' ? 1 : *a - *b;
}

/* Of the entries at one path, one shows something there. A protection or hiding goes on top of it. */
static bool is_overridden(const struct view *view, size_t index)
{
    const struct view_entry *entry = &view->entries[index];
    for (size_t i = index + 1; i < view->count && text_equal(view->entries[i].path, entry->path); i++) {
        enum view_kind later = view->entries[i].kind;
        if (is_cover(entry->kind) || !is_cover(later) ||
            (later == VIEW_HIDE && view_kind_shows_host(entry->kind) && !entry->is_system))
            return true;
    }
    return false;
}

/* Toolchains and caches are found once for a session, and the user may uninstall one meanwhile. */
static bool has_vanished(const struct view_entry *entry, const struct placement *above)
{
    enum view_kind kind = entry->kind == VIEW_HIDE && above ? above->entry->kind : entry->kind;
    if (kind != VIEW_TOOLCHAIN && kind != VIEW_CACHE)
        return false;
    AUTO_CLOSE int fd = fd_open(AT_FDCWD, kind == VIEW_CACHE && entry->source ? entry->source : entry->path,
                                O_PATH, 0, RESOLVE_NO_SYMLINKS);
    return fd == -ENOENT || fd == -ENOTDIR || fd == -ELOOP;
}

static bool applies(const struct view_entry *entry, const struct placement *above)
{
    enum view_inside enclosure = enclosure_of(above);
    struct stat status;
    if (enclosure == INSIDE_CLOSED || has_vanished(entry, above))
        return false;
    if (is_cover(entry->kind))
        return above && enclosure == INSIDE_HOST &&
               (entry->kind != VIEW_PIN || !text_equal(entry->path, above->entry->path));
    if (entry->kind == VIEW_SEALED || entry->kind == VIEW_SEED)
        return enclosure == INSIDE_WRITABLE;
    if (enclosure != INSIDE_HOST || (entry->kind == VIEW_TOOLCHAIN && is_cache(above)))
        return true;
    enum view_in_host in_host = view_traits(entry->kind)->in_host;
    return in_host == IN_HOST_APPLIED ||
           (in_host == IN_HOST_ON_FOLDER && lstat(entry->path, &status) == 0 && S_ISDIR(status.st_mode));
}

/* Fills `placements` with the entries that apply, and returns how many. */
static size_t place(const struct view *view, struct placement *placements)
{
    const struct placement *above = NULL;
    const char *hidden = NULL;
    size_t count = 0;
    for (size_t i = 0; i < view->count; i++) {
        const struct view_entry *entry = &view->entries[i];
        while (above && !path_beneath(entry->path, above->entry->path))
            above = above->above;
        bool is_hidden = hidden && path_beneath(entry->path, hidden);
        if (entry->kind == VIEW_HIDE && !is_hidden)
            hidden = entry->path;
        if ((is_hidden && view_kind_shows_host(entry->kind)) || is_overridden(view, i) ||
            !applies(entry, above))
            continue;
        placements[count] = (struct placement){entry, above};
        for (const struct placement *outer = above; outer && view_traits(entry->kind)->by_request;
             outer = outer->above)
            placements[outer - placements].holds_host = true;
        above = &placements[count++];
    }
    return count;
}

static struct buf *steps_for(const struct planner *planner, const struct placement *placement)
{
    return placement->above ? planner->mounts : planner->skeleton;
}

/* Makes the folders above an entry, and returns the flags for making anything there. */
static unsigned make_parents(struct planner *planner, const struct placement *placement)
{
    unsigned care =
        enclosure_of(placement->above) == INSIDE_WRITABLE || is_cache(placement->above) ? MOUNT_UNTRUSTED : 0;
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
    if (enclosure_of(placement->above) == INSIDE_HOST && !is_cache(placement->above))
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
    unsigned optional = is_cache(placement->above) ? MOUNT_OPTIONAL : 0;
    struct stat status;
    if (lstat(placement->entry->source ?: path, &status) < 0)
        return error_system(error, "plan mounts", "cannot hide %s", path);
    bool is_folder = S_ISDIR(status.st_mode);
    mounts_add(mounts, is_folder ? MOUNT_SCRATCH : MOUNT_BLANK, MOUNT_READ_ONLY | optional, path,
               is_folder ? "hidden-folder" : "hidden-file");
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
    bool sockets = shared && enclosure_of(placement) == INSIDE_WRITABLE && !placement->holds_host;
    if (kind == VIEW_PROC)
        mounts_add(mounts, MOUNT_THAW, 0, placement->entry->path, NULL);
    if (kind == VIEW_PROC || kind == VIEW_PTS)
        mounts_add(mounts, MOUNT_GRANT, MOUNT_FILES_ONLY, kind == VIEW_PROC ? "/proc" : "/dev", NULL);
    else if (kind == VIEW_SESSION)
        mounts_add(mounts, MOUNT_GRANT, MOUNT_SOCKETS, placement->entry->path, NULL);
    else if (enclosure_of(placement) == INSIDE_WRITABLE || view_traits(kind)->host_writable ||
             (view_traits(kind)->is_layered && enclosure_of(placement->above) != INSIDE_WRITABLE))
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
    add_seals(view);
    qsort(view->entries, view->count, sizeof *view->entries, compare_entries);
    AUTO_FREE struct placement *placements = xresize(NULL, view->count, sizeof *placements);
    size_t count = place(view, placements);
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
    strv_free(&planner.made);
    strv_free(&planner.seals);
    return r;
}

void plan_layers(const struct layers *layers, enum mount_action action, struct buf *mounts)
{
    STRV_FOREACH (lower, &layers->lowers)
        mounts_add(mounts, action, 0, lower, layers->folder);
}
