/* Entries are sorted so that each follows those above it, and each learns which entry encloses it. That
 * decides whether it applies at all. */
#include "sandbox/placement.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <string.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/path.h"
#include "base/text.h"

static bool is_cover(enum view_kind kind)
{
    return view_traits(kind)->in_host == IN_HOST_ONLY;
}

static bool is_home(enum view_kind kind)
{
    return view_traits(kind)->is_home;
}

enum view_inside placement_inside(const struct placement *placement)
{
    return placement ? view_traits(placement->entry->kind)->inside : INSIDE_OWN;
}

bool placement_is_cache(const struct placement *placement)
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
    enum view_inside enclosure = placement_inside(above);
    struct stat status;
    if (enclosure == INSIDE_CLOSED || has_vanished(entry, above))
        return false;
    if (is_cover(entry->kind))
        return above && enclosure == INSIDE_HOST &&
               (entry->kind != VIEW_PIN || !text_equal(entry->path, above->entry->path));
    if (entry->kind == VIEW_SEALED || entry->kind == VIEW_SEED)
        return enclosure == INSIDE_WRITABLE;
    if (enclosure != INSIDE_HOST || (entry->kind == VIEW_TOOLCHAIN && placement_is_cache(above)))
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

struct placement *placements_find(struct view *view, size_t *count)
{
    add_seals(view);
    qsort(view->entries, view->count, sizeof *view->entries, compare_entries);
    struct placement *placements = xresize(NULL, view->count, sizeof *placements);
    *count = place(view, placements);
    return placements;
}
