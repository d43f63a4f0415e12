#include "sandbox/landlock/tree.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/nofollow.h"
#include "base/path.h"
#include "base/text.h"

static struct map_node *find_child(const struct map_node *node, const char *name, size_t length)
{
    struct map_node *child = node->child;
    while (child &&
           (child->name[0] != name[0] || strncmp(child->name, name, length) != 0 || child->name[length]))
        child = child->sibling;
    return child;
}

struct map_node *tree_reach(struct map *map, const char *path)
{
    struct map_node *node = map->root = map->root ?: xalloc(sizeof *node + 1);
    for (size_t length; (length = strcspn(path += *path == '/', "/")); path += length) {
        struct map_node *child = find_child(node, path, length);
        if (!child) {
            child = xalloc(sizeof *child + length + 1);
            memcpy(child->name, path, length);
            child->sibling = node->child;
            node->child = child;
        }
        node = child;
    }
    return node;
}

struct map_entry *tree_put(struct map *map, struct map_entry entry)
{
    struct map_entry *made = xalloc(sizeof *made);
    struct map_node *node = tree_reach(map, entry.path);
    *made = entry;
    made->next = map->entries;
    node->entry = map->entries = made;
    node->is_made = entry.kind == MAP_HOST || entry.kind >= MAP_DEVICE;
    return made;
}

struct map_entry *tree_put_generated(struct map *map, enum map_kind kind, const char *path, const char *text)
{
    const struct map_scratch *scratch = map->scratch;
    char *inner = xformat("%s/%u", map->own, map->generated++);
    return tree_put(map, (struct map_entry){kind, xstrdup(path), path_join(scratch->path, inner),
                                            xstrdup(text), scratch->folder, inner,
                                            .is_own = kind == MAP_FOLDER, .is_runnable = true});
}

static bool holds_entries(const struct map_node *node)
{
    for (const struct map_node *child = node->child; child; child = child->sibling)
        if (child->entry || holds_entries(child))
            return true;
    return node->is_pinned;
}

static bool may_be_respelled(const char *name)
{
    for (; *name; name++)
        if (*name & 0x80 || *name == '~' || (!name[1] && strchr(". ", *name)))
            return true;
    return false;
}

/* A file system may ignore case, or have other names for one file. An entry must not be passed by one. */
static bool is_respelled(const struct map_entry *holder, const struct map_node *folder, const char *start,
                         const char *part)
{
    AUTO_FREE char *name = xstrndup(part, strcspn(part, "/"));
    for (const struct map_node *child = folder->child; child; child = child->sibling) {
        if (strcasecmp(child->name, name) != 0 && !may_be_respelled(name) && !may_be_respelled(child->name))
            continue;
        struct identity one, other;
        int above = (int)(part - start);
        AUTO_FREE char *given = xformat("%s/%.*s%s", holder->inner, above, start, name),
                       *listed = xformat("%s/%.*s%s", holder->inner, above, start, child->name);
        if (identity_read(holder->dir, given, &one) == 0 && identity_read(holder->dir, listed, &other) == 0 &&
            one.type && identity_same(&one, &other))
            return true;
    }
    return false;
}

/* Commands write in some of these folders, so anything may be in the way. */
static int make_folders(int dir, const char *path)
{
    AUTO_CLOSE int folder = fd_open(dir, path, O_PATH | O_DIRECTORY, 0, RESOLVE_NO_SYMLINKS);
    if (folder >= 0 || text_equal(path, ".") || text_equal(path, "/"))
        return fd_take(&folder);
    const char *name = path_name(path);
    AUTO_FREE char *above = name == path ? xstrdup(".") : xstrndup(path, (size_t)(name - path - 1) ?: 1);
    AUTO_CLOSE int parent = make_folders(dir, above);
    if (parent >= 0 && folder != -ENOENT)
        unlinkat(parent, name, 0);
    if (parent >= 0)
        mkdirat(parent, name, 0755);
    return parent < 0 ? parent : fd_open(parent, name, O_PATH | O_DIRECTORY, 0, RESOLVE_NO_SYMLINKS);
}

static int make_entry(const struct map_entry *entry)
{
    const char *name = path_name(entry->inner);
    AUTO_FREE char *above = xstrndup(entry->inner, (size_t)(name - entry->inner - 1));
    AUTO_CLOSE int folder = make_folders(entry->dir, entry->kind == MAP_FOLDER ? entry->inner : above);
    if (folder >= 0 && entry->is_scratch && chmod(path_of_fd(folder).text, S_ISVTX | ACCESSPERMS) < 0)
        return -errno;
    if (folder < 0 || entry->kind == MAP_FOLDER)
        return folder < 0 ? folder : 0;
    if (entry->kind == MAP_LINK)
        return symlinkat(entry->text, folder, name) < 0 ? -errno : 0;
    AUTO_CLOSE int fd = fd_open(folder, name, O_WRONLY | O_CREAT | O_EXCL, 0444, 0);
    return fd < 0 ? fd : fd_write_all(fd, entry->text, strlen(entry->text));
}

void tree_make_seed(int folder, const char *name, const struct view_entry *seed)
{
    (void)!file_seed(folder, name, seed->source ?: "");
}

static void make_seeds(const struct view *seeds, const struct map_entry *home)
{
    for (size_t i = 0; i < seeds->count; i++) {
        const struct view_entry *seed = &seeds->entries[i];
        AUTO_FREE char *above = path_parent(seed->path),
                       *inner = path_join(home->inner, path_beneath(above, home->path));
        AUTO_CLOSE int folder = make_folders(home->dir, inner);
        if (folder >= 0)
            tree_make_seed(folder, path_name(seed->path), seed);
    }
}

/* Goes down as far as there are nodes, and changes nothing. */
static struct map_node *descend(const struct map *map, const char *path, struct map_spot *spot,
                                struct map_node **holder, const char **left)
{
    struct map_node *node = *holder = map->root, *child;
    spot->rest = ++path;
    for (size_t length; (length = strcspn(path, "/")) && (child = find_child(node, path, length));) {
        node = child;
        path += length + (path[length] == '/');
        if (node->entry) {
            *holder = node;
            spot->rest = path;
        }
    }
    *left = path;
    spot->entry = (*holder)->entry;
    spot->node = *path ? NULL : node;
    spot->is_entry = !*spot->rest;
    spot->holds_entries = !*path && holds_entries(node);
    spot->is_void = *path && spot->entry->kind == MAP_FOLDER && !spot->entry->is_writable;
    return node;
}

static int make_way(struct map *map, const struct map_spot *spot, struct map_node *holder,
                    struct map_node *node, const char *left)
{
    const struct map_entry *entry = spot->entry;
    if (!holder->is_made) {
        map->has_files |= text_after(entry->inner, map->own) != NULL;
        int r = make_entry(entry);
        if (r < 0)
            return r;
        holder->is_made = true;
        make_seeds(&holder->seeds, entry);
    }
    if (!entry->is_own || node == holder || node->is_listed)
        return 0;
    AUTO_FREE char *way =
        xformat("%s/%.*s", entry->inner, (int)(left - spot->rest - (*left != '\0')), spot->rest);
    AUTO_CLOSE int folder = make_folders(entry->dir, way);
    node->is_listed = folder >= 0;
    return folder < 0 ? folder : 0;
}

int tree_find(struct map *map, const char *path, struct map_spot *spot)
{
    struct map_node *holder;
    const char *left;
    struct map_node *node = descend(map, path, spot, &holder, &left);
    const struct map_entry *entry = spot->entry;
    if (strlen(entry->inner) + strlen(spot->rest) + 2 > sizeof spot->inner)
        return -ENAMETOOLONG;
    stpcpy(stpcpy(stpcpy(spot->inner, entry->inner), spot->is_entry ? "" : "/"), spot->rest);
    if (*left && node->child && entry->kind == MAP_HOST && !entry->is_own &&
        is_respelled(entry, node, spot->rest, left))
        return -EACCES;
    return spot->is_void || (entry->kind == MAP_LINK && !spot->is_entry)
               ? 0
               : make_way(map, spot, holder, node, left);
}

int map_find(struct map *map, const char *path, struct map_spot *spot)
{
    pthread_mutex_lock(&map->lock);
    int r = tree_find(map, path, spot);
    pthread_mutex_unlock(&map->lock);
    return r;
}

bool map_is_made(struct map *map, const char *path)
{
    struct map_spot spot;
    struct map_node *holder;
    const char *left;
    pthread_mutex_lock(&map->lock);
    descend(map, path, &spot, &holder, &left);
    bool is_made = holder->is_made;
    pthread_mutex_unlock(&map->lock);
    return is_made;
}

const char *map_link(struct map *map, const char *path)
{
    struct map_spot spot;
    struct map_node *holder;
    const char *left;
    pthread_mutex_lock(&map->lock);
    descend(map, path, &spot, &holder, &left);
    pthread_mutex_unlock(&map->lock);
    if (spot.is_entry && spot.entry->kind == MAP_LINK)
        return spot.entry->text;
    return spot.holds_entries && (spot.entry->is_own || spot.is_entry) ? "" : NULL;
}

int map_open(const struct map_spot *spot, int flags)
{
    const struct map_entry *entry = spot->entry;
    if (spot->is_void || entry->kind > MAP_DEVICE)
        return spot->is_void ? -ENOENT : -EXDEV;
    if (entry->kind == MAP_LINK && !spot->is_entry)
        return -ELOOP;
    return fd_open(entry->dir, spot->inner, flags, 0, RESOLVE_NO_SYMLINKS);
}

int map_open_parent(const struct map_spot *spot, int flags, char **name)
{
    const char *last = path_name(spot->inner);
    AUTO_FREE char *above =
        last == spot->inner ? xstrdup(".") : xstrndup(spot->inner, (size_t)(last - spot->inner));
    *name = xstrdup(last);
    return spot->is_void ? -ENOENT
                         : fd_open(spot->entry->dir, above, flags | O_DIRECTORY, 0, RESOLVE_NO_SYMLINKS);
}

static void make_stand_in(int folder, const struct map_node *node)
{
    const struct map_entry *entry = node->entry;
    struct stat status = {.st_mode = entry && entry->kind == MAP_TEXT ? S_IFREG : S_IFDIR};
    if (entry && (entry->kind == MAP_HOST || entry->kind == MAP_DEVICE))
        fstatat(entry->dir, entry->inner, &status, AT_SYMLINK_NOFOLLOW);
    if (entry && entry->kind == MAP_LINK)
        (void)!symlinkat(entry->text, folder, node->name);
    else if (S_ISDIR(status.st_mode))
        mkdirat(folder, node->name, 0755);
    else
        mknodat(folder, node->name, S_IFREG | 0444, 0);
}

void map_fill(struct map *map, const struct map_spot *spot)
{
    if (!spot->node || !spot->entry->is_own)
        return;
    AUTO_CLOSE int folder = map_open(spot, O_PATH | O_DIRECTORY);
    pthread_mutex_lock(&map->lock);
    for (struct map_node *child = spot->node->child; folder >= 0 && child; child = child->sibling) {
        if (!child->is_listed)
            make_stand_in(folder, child);
        child->is_listed = true;
    }
    pthread_mutex_unlock(&map->lock);
}

int map_open_spare(struct map *map)
{
    AUTO_FREE char *path = path_join(map->own, "spare");
    pthread_mutex_lock(&map->lock);
    map->has_files = true;
    AUTO_CLOSE int folder = make_folders(map->scratch->folder, path);
    pthread_mutex_unlock(&map->lock);
    return folder < 0 ? folder : fd_open(folder, ".", O_RDONLY | O_DIRECTORY, 0, 0);
}

char *map_name(struct map *map, const char *real)
{
    struct map_spot spot;
    struct map_node *holder;
    const char *left;
    const struct map_entry *best = NULL;
    pthread_mutex_lock(&map->lock);
    descend(map, real, &spot, &holder, &left);
    for (const struct map_entry *entry = text_equal(spot.entry->real, spot.entry->path) ? NULL : map->entries;
         entry; entry = entry->next)
        if (path_beneath(real, entry->real) && (!best || strlen(entry->real) > strlen(best->real)))
            best = entry;
    pthread_mutex_unlock(&map->lock);
    return best ? path_clean(best->path, path_beneath(real, best->real)) : xstrdup(real);
}

char *map_name_in_mirror(const struct map *map, const char *path)
{
    const char *inner = map->mirror ? path_beneath(path, map->mirror->text) : NULL;
    return inner ? path_clean(map->mirror->path, inner) : xstrdup(path);
}

static void free_nodes(struct map_node *node)
{
    for (struct map_node *next; node; node = next) {
        next = node->sibling;
        free_nodes(node->child);
        view_free(&node->seeds);
        free(node);
    }
}

void map_free(struct map *map)
{
    if (!map)
        return;
    if (map->has_files)
        (void)!tree_remove(map->scratch->folder, map->own);
    for (struct map_entry *entry; (entry = map->entries); free(entry)) {
        map->entries = entry->next;
        if (entry->owns_dir)
            fd_close(&entry->dir);
        free(entry->path);
        free(entry->real);
        free(entry->text);
        free(entry->inner);
    }
    for (size_t i = 0; i < map->hidden_count; i++)
        tracked_file_free(&map->hidden[i]);
    strv_free(&map->hidden_removed);
    free_nodes(map->root);
    free(map->own);
    free(map);
}
