#include "protect/plan.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/path.h"
#include "base/resolve.h"
#include "base/text.h"
#include "protect/match.h"
#include "protect/names.h"
#include "protect/root_names.h"

#define STEP "protect files in the workspace"

#define ENTRY_LIMIT 20000

static bool has_entry(const struct protect_plan *plan, enum protect_entry_kind kind, const char *path)
{
    for (size_t i = 0; i < plan->entry_count; i++)
        if (plan->entries[i].kind == kind && strcmp(plan->entries[i].path, path) == 0)
            return true;
    return false;
}

void protect_plan_add(struct protect_plan *plan, enum protect_entry_kind kind, const char *path,
                      const char *why, const struct identity *identity)
{
    if (plan->error.code || has_entry(plan, kind, path))
        return;
    if (plan->entry_count == ENTRY_LIMIT) {
        error_set(&plan->error, E2BIG, STEP, "more than %d paths need protecting", ENTRY_LIMIT);
        error_remedy(&plan->error, "Protect their folders instead, or work in a smaller folder");
        return;
    }
    plan->entries = xresize(plan->entries, plan->entry_count + 1, sizeof *plan->entries);
    plan->entries[plan->entry_count++] = (struct protect_entry){kind, xstrdup(path), why, *identity};
}

/* A cached miss for the parent is a miss for its children. */
static bool recall(const struct protect_plan *plan, const char *folder, const char *path,
                   struct identity *identity)
{
    for (size_t i = 0; i < SIGHTING_COUNT && i < plan->looks; i++) {
        const struct sighting *seen = &plan->sightings[i];
        if (text_equal(seen->path, path) ||
            (!seen->identity.type && text_equal(seen->path, folder) && path_beneath(path, folder))) {
            *identity = seen->identity;
            return true;
        }
    }
    return false;
}

static void remember(struct protect_plan *plan, const char *path, const struct identity *identity)
{
    struct sighting *oldest = &plan->sightings[plan->looks++ % SIGHTING_COUNT];
    free(oldest->path);
    *oldest = (struct sighting){xstrdup(path), *identity};
}

/* A path that stile cannot examine is out of a command's reach too, unless the command can chmod its way to
 * it. */
static void look(struct protect_plan *plan, const char *folder, const char *path, struct identity *identity)
{
    struct stat status;
    if (recall(plan, folder, path, identity))
        return;
    int r = identity_read(AT_FDCWD, path, identity);
    if (r == 0)
        remember(plan, path, identity);
    if (r == 0 || r == -ENAMETOOLONG || plan->error.code || !path_within(folder, &plan->workspace->roots))
        return;
    if (r == -EACCES &&
        (!plan->write || (stat(folder, &status) == 0 && status.st_uid != plan->workspace->uid)))
        return;
    AUTO_FREE char *shown = text_visible(path);
    error_from(&plan->error, r, STEP, "cannot examine %s", shown);
    if (r == -EACCES)
        error_remedy(&plan->error, "Make its folder searchable with chmod u+x");
}

struct plan_walk {
    struct protect_plan *plan;
    const char *why;
    struct identity *identity;
};

static int look_and_cover_link(void *context, const struct walk_step *step, char **target)
{
    const struct plan_walk *resolution = context;
    struct protect_plan *plan = resolution->plan;
    look(plan, step->folder, step->path, resolution->identity);
    if (resolution->identity->type != S_IFLNK)
        return 0;
    if (resolution->why && plan->write && path_within(step->path, &plan->workspace->writable))
        protect_plan_add(plan, ENTRY_PROTECTED, step->path, resolution->why, resolution->identity);
    return (*target = resolve_read_link(AT_FDCWD, step->path)) ? 0 : -errno;
}

char *protect_plan_resolve(struct protect_plan *plan, const char *path, const char *why,
                           struct identity *identity)
{
    char *reached;
    const struct path_walk walk = {look_and_cover_link, &(struct plan_walk){plan, why, identity},
                                   &plan->workspace->roots};
    *identity = (struct identity){0};
    /* A walk that fails ends at a link, which is then what gets protected. */
    if (path_walk(&walk, path, &reached) == 0 && text_equal(reached, "/"))
        look(plan, reached, reached, identity);
    return reached;
}

void protect_plan_cover_links(struct protect_plan *plan, const char *path, const char *why)
{
    AUTO_DIR DIR *folder = folder_open(AT_FDCWD, path);
    for (struct dirent *entry; folder && (entry = folder_next(folder));) {
        if (entry->d_type != DT_LNK)
            continue;
        AUTO_FREE char *link = path_join(path, entry->d_name);
        protect_plan_cover(plan, link, why);
    }
}

void protect_plan_cover(struct protect_plan *plan, const char *path, const char *why)
{
    if (!plan->write || plan->error.code)
        return;
    struct identity identity;
    AUTO_FREE char *real = protect_plan_resolve(plan, path, why, &identity);
    if (has_entry(plan, ENTRY_PROTECTED, real))
        return;
    if (path_within(real, &plan->workspace->writable))
        protect_plan_add(plan, identity.type ? ENTRY_PROTECTED : ENTRY_ABSENT, real, why, &identity);
    STRV_FOREACH (part, &plan->workspace->writable) {
        struct identity inner;
        if (path_beneath(part, real) && identity_read(AT_FDCWD, part, &inner) == 0 && inner.type)
            protect_plan_add(plan, ENTRY_PROTECTED, part, why, &inner);
    }
}

void protect_plan_cover_with_links(struct protect_plan *plan, const char *path, const char *why)
{
    size_t known = plan->entry_count;
    protect_plan_cover(plan, path, why);
    if (plan->entry_count > known && plan->entries[plan->entry_count - 1].identity.type == S_IFDIR)
        protect_plan_cover_links(plan, plan->entries[plan->entry_count - 1].path, why);
}

bool git_looks_bare(const char *folder)
{
    static const char *const names[] = {"HEAD", "commondir", "objects", "refs"};
    bool present[COUNT(names)];
    for (size_t i = 0; i < COUNT(names); i++) {
        AUTO_FREE char *path = path_join(folder, names[i]);
        present[i] = faccessat(AT_FDCWD, path, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
        if (!present[0])
            return false;
    }
    return present[1] || (present[2] && present[3]);
}

/* Globs are matched against paths without symlinks. A glob that could never match the files it names is
 * refused, so that it is not mistaken for protection. */
static void check_glob(struct protect_plan *plan, const char *glob)
{
    struct identity identity;
    AUTO_FREE char *shown = text_visible(glob), *folder = protect_glob_folder(plan->workspace, glob);
    if (plan->error.code)
        return;
    if (!folder) {
        (void)error_set(&plan->error, EINVAL, STEP, "--protect %s has braces, or \"..\" after a name", shown);
        (void)error_remedy(&plan->error, "Give each pattern on its own, with the direct path");
        return;
    }
    AUTO_FREE char *real = protect_plan_resolve(plan, folder, NULL, &identity);
    bool reaches_root = path_within(real, &plan->workspace->roots) != NULL;
    STRV_FOREACH (root, &plan->workspace->roots)
        reaches_root |= path_beneath(root, real) != NULL;
    if (!reaches_root || text_equal(real, folder))
        return;
    AUTO_FREE char *target = text_visible(real);
    (void)error_set(&plan->error, EINVAL, STEP, "--protect %s leads through a link, to %s", shown, target);
    (void)error_remedy(&plan->error, "Name that folder in the pattern instead");
}

static bool is_shown(const struct protect_plan *plan, const struct view *view, const char *path)
{
    if (path_within(path, &plan->workspace->roots) || path_within(path, &plan->workspace->read))
        return true;
    for (size_t i = 0; i < plan->repository_count; i++)
        if (path_beneath(path, plan->repositories[i].common))
            return true;
    for (size_t i = 0; view && i < view->count; i++) {
        const struct view_entry *entry = &view->entries[i];
        bool from_host = entry->kind == VIEW_SYSTEM_FOLDER ||
                         (view_traits(entry->kind)->by_request && entry->kind != VIEW_PROTECT);
        if (from_host && path_beneath(path, entry->path))
            return true;
    }
    return false;
}

static bool holds_shown(const struct protect_plan *plan, const struct view *view, const char *path)
{
    for (size_t i = 0; i < plan->repository_count; i++)
        if (path_beneath(plan->repositories[i].common, path))
            return true;
    for (size_t i = 0; view && i < view->count; i++)
        if (path_beneath(view->entries[i].path, path))
            return true;
    return false;
}

static void hide(struct protect_plan *plan, const struct view *view, const char *path)
{
    if (!is_shown(plan, view, path) && !holds_shown(plan, view, path))
        return;
    struct identity identity;
    AUTO_FREE char *real = protect_plan_resolve(plan, path, "a link to a hidden path", &identity);
    protect_plan_add(plan, identity.type ? ENTRY_HIDDEN : ENTRY_CONSULTED, real, "hidden", &identity);
}

static void hide_endpoints(struct protect_plan *plan, const struct protection_request *request)
{
    endpoints_find(request, &plan->endpoints);
    STRV_FOREACH (path, &plan->endpoints.paths) {
        struct identity identity;
        if (identity_read(AT_FDCWD, path, &identity) == 0 && identity.type)
            protect_plan_add(plan, ENTRY_ENDPOINT, path, "a socket or named pipe of the host", &identity);
    }
}

static bool is_under_cover(const struct protect_entry *entry, const struct strv *protected,
                           const struct strv *hidden)
{
    AUTO_FREE char *parent = path_parent(entry->path);
    if (entry->kind == ENTRY_CONSULTED)
        return false;
    if (path_within(entry->kind == ENTRY_HIDDEN ? parent : entry->path, hidden))
        return true;
    return (entry->kind == ENTRY_PROTECTED || entry->kind == ENTRY_ABSENT) && path_within(parent, protected);
}

/* Drops the entries beneath a covered folder. Only the host can change anything there, which is allowed. */
static void drop_covered(struct protect_plan *plan)
{
    AUTO_STRV struct strv protected = {0}, hidden = {0};
    for (size_t i = 0; i < plan->entry_count; i++) {
        const struct protect_entry *entry = &plan->entries[i];
        if (entry->kind == ENTRY_HIDDEN ||
            (entry->kind == ENTRY_PROTECTED && entry->identity.type == S_IFDIR))
            strv_add(entry->kind == ENTRY_HIDDEN ? &hidden : &protected, entry->path);
    }
    size_t kept = 0;
    for (size_t i = 0; i < plan->entry_count; i++) {
        struct protect_entry entry = plan->entries[i];
        bool mounted_writable =
            entry.kind == ENTRY_PROTECTED && strv_has(&plan->workspace->writable, entry.path);
        if (!mounted_writable && is_under_cover(&entry, &protected, &hidden))
            free(entry.path);
        else
            plan->entries[kept++] = entry;
    }
    plan->entry_count = kept;
}

int protect_plan_make(const struct protection_request *request, const struct view *view,
                      struct protect_plan *plan, struct error *error)
{
    const struct workspace *workspace = request->workspace;
    *plan = (struct protect_plan){.workspace = workspace, .write = request->write};
    protect_plan_repositories(plan, request);
    if (plan->write) {
        STRV_FOREACH (root, &workspace->roots)
            root_names_plan(plan, root);
        STRV_FOREACH (path, &workspace->protect)
            protect_plan_cover(plan, path, "protected by the policy");
        STRV_FOREACH (glob, &workspace->protect_globs)
            check_glob(plan, glob);
        for (size_t i = 0; request->more_protected && i < request->more_protected->count; i++)
            protect_plan_cover(plan, request->more_protected->items[i], "protected");
    }
    STRV_FOREACH (path, &workspace->hidden)
        hide(plan, view, path);
    hide_endpoints(plan, request);
    drop_covered(plan);
    if (plan->error.code)
        *error = plan->error;
    return -plan->error.code;
}

void protect_plan_free(struct protect_plan *plan)
{
    for (size_t i = 0; i < plan->entry_count; i++)
        free(plan->entries[i].path);
    for (size_t i = 0; i < plan->repository_count; i++) {
        free(plan->repositories[i].tree);
        free(plan->repositories[i].common);
    }
    for (size_t i = 0; i < SIGHTING_COUNT; i++)
        free(plan->sightings[i].path);
    endpoints_free(&plan->endpoints);
    free(plan->entries);
    free(plan->repositories);
    strv_free(&plan->name_folders);
    strv_free(&plan->name_prefixes);
    strv_free(&plan->not_bare);
    strv_free(&plan->hints);
    strv_free(&plan->obstacles);
    strv_free(&plan->hook_folders);
    strv_free(&plan->included);
    *plan = (struct protect_plan){0};
}
