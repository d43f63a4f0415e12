/* From a view to a map, and to the Landlock rules that let its programs start. */
#include "sandbox/landlock/tree.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/kernel.h"
#include "base/path.h"
#include "base/resolve.h"
#include "base/text.h"
#include "sandbox/permissions.h"
#include "sandbox/placement.h"

#define STEP "plan the view"

struct planning {
    struct map *map;
    int ruleset;
};

/* The kernel itself opens a program, so it needs Landlock's leave. All else is opened by the mediator. */
static int allow_programs(const struct planning *planning, int fd)
{
    struct landlock_path_beneath_attr rule = {LANDLOCK_ACCESS_FS_EXECUTE | LANDLOCK_ACCESS_FS_READ_FILE, fd};
    return planning->ruleset >= 0 &&
                   syscall(SYS_landlock_add_rule, planning->ruleset, LANDLOCK_RULE_PATH_BENEATH, &rule, 0) < 0
               ? -errno
               : 0;
}

/* Returns the source, open. Root may reach it through folders that the command cannot enter, so it keeps a
 * way in.
 */
static int describe_host(const char *path, const char *source, bool is_public, struct map_entry *entry)
{
    struct stat status;
    AUTO_CLOSE int fd = fd_open(AT_FDCWD, source, O_PATH | O_NOFOLLOW, 0, RESOLVE_NO_SYMLINKS);
    if (fd < 0 || fstat(fd, &status) < 0)
        return fd < 0 ? fd : -errno;
    bool keeps_way = geteuid() == 0 && !is_public;
    AUTO_FREE char *way = S_ISDIR(status.st_mode) ? xstrdup(source) : path_parent(source);
    int dir = keeps_way ? fd_open(AT_FDCWD, way, O_PATH | O_DIRECTORY, 0, RESOLVE_NO_SYMLINKS) : AT_FDCWD;
    if (keeps_way && dir < 0)
        return dir;
    *entry = (struct map_entry){MAP_HOST,
                                xstrdup(path),
                                xstrdup(source),
                                .dir = dir,
                                .inner = xstrdup(!keeps_way                ? source
                                                 : S_ISDIR(status.st_mode) ? "."
                                                                           : path_name(source)),
                                .owns_dir = keeps_way};
    return fd_take(&fd);
}

static int add_from_host(struct planning *planning, const struct view_entry *shown, struct map_entry **added)
{
    struct map_entry entry = {0};
    const char *source = shown->source ?: shown->path;
    AUTO_CLOSE int fd = describe_host(shown->path, source, shown->is_system, &entry);
    AUTO_FREE char *real = fd == -ELOOP && shown->is_system ? resolve_path(source, false, NULL) : NULL;
    if (real)
        fd = describe_host(shown->path, real, true, &entry);
    /* What the host removes during a session is then no longer shown. */
    if (fd < 0)
        return fd == -ENOENT && shown->is_system ? 0 : fd;
    entry.kind = shown->kind == VIEW_DEVICE ? MAP_DEVICE : MAP_HOST;
    entry.is_writable = view_traits(shown->kind)->host_writable;
    entry.is_own = view_traits(shown->kind)->is_home;
    entry.has_stile_sockets = shown->kind == VIEW_SESSION;
    entry.is_runnable = shown->kind != VIEW_DEVICE && shown->kind != VIEW_SYSTEM_FILE;
    *added = tree_put(planning->map, entry);
    return entry.is_runnable ? allow_programs(planning, fd) : 0;
}

static void add_scratch(struct planning *planning, const struct view_entry *shown)
{
    const struct map_scratch *scratch = planning->map->scratch;
    struct map_entry *entry = tree_put_generated(planning->map, MAP_FOLDER, shown->path, "");
    entry->is_writable = true;
    entry->is_scratch = shown->kind != VIEW_DISPOSABLE_HOME;
    if (shown->kind == VIEW_SHARED) {
        free(entry->inner);
        free(entry->real);
        entry->inner = xformat("./%s", shown->source);
        entry->real = path_join(scratch->path, shown->source);
    }
}

static void make_seed(struct planning *planning, const struct view_entry *shown)
{
    struct map_spot spot;
    AUTO_FREE char *folder = path_parent(shown->path), *name = NULL;
    AUTO_CLOSE int found =
        tree_find(planning->map, shown->path, &spot) < 0 ? -1 : map_open(&spot, O_PATH | O_NOFOLLOW);
    if (found != -ENOENT || map_copy_up(planning->map, shown->path, true) < 0)
        return;
    tree_reach(planning->map, folder);
    AUTO_CLOSE int parent = tree_find(planning->map, shown->path, &spot) < 0 || !spot.entry->is_writable
                                ? -1
                                : map_open_parent(&spot, O_PATH, &name);
    if (parent >= 0)
        tree_make_seed(parent, name, shown);
}

/* With the command's permissions, so that what is made is the command's. */
static int add_seed(struct planning *planning, const struct view_entry *shown)
{
    struct permissions *own;
    const struct map_scratch *scratch = planning->map->scratch;
    int r = permissions_lower(scratch->uid, scratch->gid, &own, &(struct error){0});
    if (r == 0)
        make_seed(planning, shown);
    permissions_restore(own);
    return r;
}

/* The private HOME shows through a scratch folder, in which a file is copied before it is changed. */
static int add_lower(struct planning *planning, const struct view_entry *shown)
{
    struct map_node *node = tree_reach(planning->map, shown->path);
    struct map_node upper = *node;
    struct map_entry *lower = NULL;
    int r = add_from_host(planning, shown, &lower);
    node->entry = upper.entry;
    node->is_made = upper.is_made;
    if (r == 0 && lower)
        tree_spread(planning->map, shown->path, lower);
    return r;
}

static int add_protection(struct map *map, const char *path)
{
    struct map_spot spot;
    int r = tree_find(map, path, &spot);
    if (r < 0)
        return r;
    const struct map_entry *holder = spot.entry;
    tree_put(map, (struct map_entry){MAP_HOST, xstrdup(path), path_clean(holder->real, spot.rest),
                                     .dir = holder->dir, .inner = xstrdup(spot.inner),
                                     .is_runnable = holder->is_runnable});
    return 0;
}

static int add_hiding(struct planning *planning, const struct view_entry *shown, bool is_operators)
{
    struct stat status;
    if (lstat(shown->source ?: shown->path, &status) < 0)
        return -errno;
    enum map_kind kind = S_ISDIR(status.st_mode) ? MAP_FOLDER : MAP_TEXT;
    tree_put_generated(planning->map, kind, shown->path, "");
    if (is_operators && (S_ISDIR(status.st_mode) || S_ISREG(status.st_mode)))
        tree_track_hidden(planning->map, shown->path, kind);
    return 0;
}

static int add(struct planning *planning, const struct placement *placement)
{
    const struct view_entry *shown = placement->entry;
    struct map_entry *added;
    switch (shown->kind) {
    case VIEW_SEALED:
        tree_put_generated(planning->map, MAP_FOLDER, shown->path, "");
        return 0;
    case VIEW_LINK:
    case VIEW_FILE:
        tree_put_generated(planning->map, shown->kind == VIEW_LINK ? MAP_LINK : MAP_TEXT, shown->path,
                           shown->source);
        return 0;
    case VIEW_MIRROR:
        planning->map->mirror = added =
            tree_put_generated(planning->map, MAP_LINK, shown->path, shown->source);
        added->is_always_followed = true;
        return 0;
    case VIEW_PROC:
    case VIEW_PTS:
        tree_put(planning->map,
                 (struct map_entry){shown->kind == VIEW_PROC ? MAP_PROC : MAP_TERMINALS, xstrdup(shown->path),
                                    xstrdup(shown->path), .dir = AT_FDCWD, .inner = xstrdup(shown->path)});
        return 0;
    case VIEW_SHARED:
    case VIEW_SCRATCH:
    case VIEW_DISPOSABLE_HOME:
        add_scratch(planning, shown);
        return 0;
    case VIEW_PIN:
        tree_reach(planning->map, shown->path)->is_pinned = true;
        return 0;
    case VIEW_PROTECT:
        return add_protection(planning->map, shown->path);
    case VIEW_HIDE:
        return add_hiding(planning, shown,
                          !placement->above->entry->is_system &&
                              placement->above->entry->kind != VIEW_TOOLCHAIN);
    case VIEW_SEED:
        return 0;
    case VIEW_CACHE:
    case VIEW_OVERLAY:
        return -ENOTSUP;
    default:
        return add_from_host(planning, shown, &added);
    }
}

/* Once every entry is in its place. */
static int add_late(struct planning *planning, const struct placement *placement)
{
    const struct view_entry *shown = placement->entry;
    if (shown->kind == VIEW_DISPOSABLE_HOME && shown->source)
        return add_lower(planning, shown);
    if (shown->kind != VIEW_SEED)
        return 0;
    const struct view_entry *home = placement->above->entry;
    if ((home->kind != VIEW_DISPOSABLE_HOME && home->kind != VIEW_SCRATCH) || home->source)
        return add_seed(planning, shown);
    /* Most commands never look at their HOME. */
    view_add(&tree_reach(planning->map, home->path)->seeds, VIEW_SEED, shown->path, shown->source);
    return 0;
}

int map_plan(struct view *view, const struct map_scratch *scratch, unsigned number, int ruleset,
             struct map **map, struct error *error)
{
    size_t count;
    AUTO_FREE struct placement *placements = placements_find(view, &count);
    struct planning planning = { *map = xalloc(sizeof **map), ruleset};
    **map = (struct map){scratch, xformat("%u", number), .lock = PTHREAD_MUTEX_INITIALIZER};
    tree_put_generated(*map, MAP_FOLDER, "/", "");
    int allowed = allow_programs(&planning, scratch->folder);
    if (allowed < 0)
        return error_from(error, allowed, STEP, "cannot show %s", scratch->path);
    for (size_t i = 0; i < 2 * count; i++) {
        const struct placement *placement = &placements[i < count ? i : i - count];
        int r = i < count ? add(&planning, placement) : add_late(&planning, placement);
        if (r < 0)
            return error_from(error, r, STEP, "cannot show %s", placement->entry->path);
    }
    return 0;
}

void map_show_host(struct map *map, const char *path)
{
    pthread_mutex_lock(&map->lock);
    tree_reach(map, path)->entry = NULL;
    (void)!add_protection(map, path);
    pthread_mutex_unlock(&map->lock);
}

/* As a mount on their folder would. What is hidden stays so. */
static void drop_shown_beneath(struct map_node *node)
{
    for (struct map_node *child = node->child; child; child = child->sibling) {
        if (child->entry && child->entry->kind == MAP_HOST)
            child->entry = NULL;
        drop_shown_beneath(child);
    }
}

int map_add(struct map *map, const char *path, const char *source, bool writable, struct error *error)
{
    struct map_entry entry = {0};
    struct map_spot spot;
    /* A draft is shown again after each change, and an entry lives as long as its map. */
    if (source && map_find(map, path, &spot) == 0 && spot.is_entry && text_equal(spot.entry->real, source) &&
        spot.entry->is_writable == writable && !text_equal(spot.entry->inner, "."))
        return 0;
    AUTO_CLOSE int fd = source ? describe_host(path, source, false, &entry) : -1;
    if (source && fd < 0)
        return error_from(error, fd, STEP, "cannot show %s", path);
    entry.is_writable = writable;
    pthread_mutex_lock(&map->lock);
    if (source) {
        tree_put(map, entry);
        drop_shown_beneath(tree_reach(map, path));
    } else {
        tree_reach(map, path)->is_pinned = true;
    }
    pthread_mutex_unlock(&map->lock);
    return 0;
}
