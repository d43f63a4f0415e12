#include "view/base.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/nofollow.h"
#include "base/path.h"
#include "base/text.h"
#include "view/caches.h"
#include "view/git_identity.h"
#include "view/preferences.h"
#include "view/registries.h"
#include "view/system.h"
#include "view/toolchain.h"
#include "view/version_files.h"
#include "workspace/environment.h"

static const char *const scratch_places[][2] = {
    {"/tmp", "tmp"}, {"/var/tmp", "var-tmp"}, {"/dev/shm", "shm"}, {EXCHANGE_PATH, EXCHANGE_NAME}};

static void add_tools(struct view_search *search, const struct strv *environment,
                      const struct named_paths *in_settings)
{
    search_begin(search);
    toolchains_add(search, environment, in_settings);
    version_files_add(search->workspace, search->view, NULL);
    preferences_add(search->workspace, search->view, NULL);
}

void view_add_tools(const struct workspace *workspace, const struct strv *environment,
                    const struct named_paths *in_settings, struct view *view)
{
    AUTO(search_free) struct view_search search = {workspace, view};
    add_tools(&search, environment, in_settings);
}

struct view_span view_add_base(const struct base_request *request, struct view *view,
                               struct strv *environment)
{
    const struct workspace *workspace = request->workspace;
    AUTO(search_free) struct view_search search = {workspace, view, request->reasons};
    AUTO_STRV struct strv variables = {0}, tools = {0};
    strv_add_all(&variables, environment);
    environment_pass(request->passed, &variables);
    system_complete(workspace, request->system, view);
    struct view_span span = {view->count};
    add_tools(&search, &variables, request->in_settings);
    span.end = view->count;
    caches_add(&search, request->host_caches, environment, request->cache_tools ?: &tools);
    view_add_links(&workspace->links, view);
    if (workspace->alias)
        view_add(view, VIEW_LINK, workspace->alias, workspace->path);
    for (size_t i = 0; i < COUNT(scratch_places); i++)
        view_add(view, VIEW_SHARED, scratch_places[i][0], scratch_places[i][1]);
    STRV_FOREACH (path, &workspace->read)
        view_add(view, VIEW_READ, path, NULL);
    view_add(view, VIEW_HIDE, workspace->state_root, NULL);
    return span;
}

void view_list_system_folders(const struct view *base, struct strv *folders)
{
    for (const struct view_entry *entry = base->entries; entry < base->entries + base->count; entry++) {
        AUTO_FREE char *folder =
            entry->kind == VIEW_SYSTEM_FILE ? path_parent(entry->source ?: entry->path) : NULL;
        if (folder)
            strv_add_once(folders, folder);
    }
}

uint64_t view_fingerprint_base(const struct view *base, const struct strv *system_folders)
{
    uint64_t sum = 0;
    int64_t now = clock_of_files();
    STRV_FOREACH (path, system_folders) {
        struct identity folder;
        if (identity_read(AT_FDCWD, path, &folder) == 0)
            sum = clock_add_to_stamp(sum, folder.changed, now);
    }
    for (const struct view_entry *entry = base->entries; entry < base->entries + base->count; entry++) {
        struct identity file;
        if (entry->kind != VIEW_TOOLCHAIN && entry->kind != VIEW_HIDE)
            continue;
        sum *= 31;
        /* A cover does not keep its file, so the next one may get the same inode number. */
        if (identity_read(AT_FDCWD, entry->source ? entry->source : entry->path, &file) == 0)
            sum += (file.inode ^ file.device << 32) * 31 +
                   (uint64_t)(S_ISDIR(file.type) ? file.born : file.changed);
    }
    return sum;
}

int view_make_home(const struct workspace *workspace, struct error *error)
{
    AUTO_FREE char *home = path_join(workspace->state, "home");
    struct stat status;
    /* A command that took its own rights away must not lock the later ones out. */
    if (lstat(home, &status) == 0 && (status.st_mode & S_IRWXU) == S_IRWXU &&
        (geteuid() != 0 || status.st_uid == workspace->uid))
        return 0;
    if ((mkdir(home, 0700) < 0 && (errno != EEXIST || chmod(home, 0700) < 0)) ||
        (geteuid() == 0 && lchown(home, workspace->uid, workspace->gid) < 0))
        return error_system(error, "make the private HOME", "%s", home);
    return 0;
}

int view_add_home(const struct workspace *workspace, enum home_access access_to_home, struct view *view,
                  struct error *error)
{
    AUTO_FREE char *home = path_join(workspace->state, "home");
    if (access_to_home == HOME_DISPOSABLE) {
        view_add(view, VIEW_DISPOSABLE_HOME, workspace->home, access(home, F_OK) == 0 ? home : NULL);
        return 0;
    }
    view_add(view, VIEW_HOME, workspace->home, home);
    return view_make_home(workspace, error);
}

void view_add_roots(const struct workspace *workspace, bool write, struct view *view)
{
    STRV_FOREACH (root, &workspace->roots)
        view_add(view, VIEW_READ, root, NULL);
    STRV_FOREACH (path, &workspace->writable)
        if (write)
            view_add(view, VIEW_WRITE, path, NULL);
}

int view_check_alias(const struct view *view, const struct workspace *workspace, struct error *error)
{
    const char *alias = workspace->alias;
    AUTO_STRV struct strv taken = {0};
    if (!alias)
        return 0;
    if (workspace->repo)
        return error_set(error, EINVAL, "--mount-at",
                         "git would not find the repository above %s. Leave out --repo, or start in %s",
                         alias, workspace->repo);
    AUTO_BUF struct buf pointer = {0};
    AUTO_FREE char *git = path_join(workspace->path, ".git");
    if (nofollow_read(AT_FDCWD, git, 4 * KIB, &pointer) == 0 && text_after(buf_text(&pointer), "gitdir: .."))
        return error_set(error, EINVAL, "--mount-at",
                         "%s leads to its repository by a relative path, which git could not follow from %s",
                         git, alias);
    strv_split(&taken, "/proc:/dev:/sys:/etc:/run", ':');
    strv_add(&taken, workspace->home);
    strv_add_all(&taken, &workspace->roots);
    for (const struct view_entry *entry = view->entries; entry < view->entries + view->count; entry++)
        if (entry->kind != VIEW_LINK || !text_equal(entry->path, alias) ||
            !text_equal(entry->source, workspace->path))
            strv_add(&taken, entry->path);
    STRV_FOREACH (path, &taken)
        if (path_beneath(path, alias) || path_beneath(alias, path))
            return error_set(error, EINVAL, "--mount-at", "%s overlaps %s, which commands see already", alias,
                             path);
    return 0;
}

void view_list_places(const struct view *view, const struct workspace *workspace, struct strv *places)
{
    for (size_t i = 0; i < view->count; i++)
        if (view->entries[i].kind != VIEW_HIDE && view->entries[i].kind != VIEW_SHARED &&
            view->entries[i].kind != VIEW_SEED)
            strv_add(places, view->entries[i].path);
    strv_split(places, "/proc:/etc/resolv.conf", ':');
    strv_add_all(places, &workspace->roots);
}

void view_plan_base(struct base_request request, struct view *view)
{
    AUTO(view_free) struct view system = {0};
    AUTO_STRV struct strv environment = {0};
    AUTO(registries_free) struct registries registries = {0};
    system_add(request.workspace, "bash", &system);
    environment_build(request.workspace, "bash", &environment);
    registries_read(request.workspace, &registries);
    request.system = &system;
    request.in_settings = &registries.paths;
    view_add_base(&request, view, &environment);
    git_identity_add(request.workspace, NULL, view, NULL);
}
