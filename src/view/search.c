#include "view/search.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/path.h"
#include "base/resolve.h"
#include "base/text.h"
#include "view/operator_file.h"
#include "view/system.h"

/* clang-format off */
static const char *const shared_places[] = {"/tmp", "/var/tmp", "/dev/shm", "/run", "/etc", "/home", "/root", "/opt",
    "/mnt", "/media", "/srv", "/proc", "/sys", NULL};
static const char *const personal_places[] = {".config", ".cache", ".local/share", ".local/state", ".ssh", NULL};
static const char *const personal_variables[] = {"XDG_CONFIG_HOME", "XDG_CACHE_HOME", "XDG_DATA_HOME",
    "XDG_STATE_HOME", "XDG_RUNTIME_DIR", NULL};
/* clang-format on */

void view_add_links(const struct strv *links, struct view *view)
{
    STRV_FOREACH (link, links) {
        AUTO_FREE char *target = resolve_read_link(AT_FDCWD, link);
        if (target)
            view_add(view, VIEW_LINK, link, target);
    }
}

bool search_forbids(const struct view_search *search, const char *folder)
{
    return path_holds_any(folder, &search->forbidden) || path_beneath(folder, "/proc");
}

static char *resolve(const struct view_search *search, const char *path, struct strv *links)
{
    if (path[0] != '/')
        return NULL;
    /* Most paths are missing, or have no link in them. */
    AUTO_CLOSE int plain = fd_open(AT_FDCWD, path, O_PATH, 0, RESOLVE_NO_SYMLINKS);
    AUTO_FREE char *real = plain >= 0        ? path_clean("/", path)
                           : plain == -ELOOP ? resolve_path(path, false, links)
                                             : NULL;
    if (!real || resolve_link_within(links, &search->workspace->roots))
        return NULL;
    STRV_FOREACH (link, links)
        if (!path_within(real, &search->shown) &&
            operator_link_leaves_a_workspace(search->workspace, link, real))
            return NULL;
    return TAKE(real);
}

char *search_resolve(const struct view_search *search, const char *path)
{
    AUTO_STRV struct strv links = {0};
    AUTO_FREE char *real = resolve(search, path, &links);
    return real && !path_within(real, &search->workspace->roots) ? TAKE(real) : NULL;
}

char *search_follow(struct view_search *search, const char *path)
{
    AUTO_STRV struct strv links = {0};
    AUTO_FREE char *real = resolve(search, path, &links);
    if (real)
        view_add_links(&links, search->view);
    return real && !path_within(real, &search->workspace->roots) ? TAKE(real) : NULL;
}

bool search_show(struct view_search *search, const char *path, struct reason reason)
{
    if (path_within(path, &search->shown) || search_forbids(search, path))
        return false;
    view_add(search->view, VIEW_TOOLCHAIN, path, NULL);
    strv_add(&search->shown, path);
    if (search->reasons && reason.tool)
        strv_format(search->reasons, "part of %s, for %s", reason.tool, reason.cause);
    else if (search->reasons && text_equal(path, reason.cause))
        strv_add(search->reasons, "on PATH");
    else if (search->reasons)
        strv_format(search->reasons, "a program, for %s", reason.cause);
    return true;
}

void search_hide(struct view_search *search, const struct strv *paths)
{
    const struct strv *roots = &search->workspace->roots, *read = &search->workspace->read;
    STRV_FOREACH (path, paths)
        if (!path_within(path, roots) && !path_holds_any(path, roots) && !path_within(path, read) &&
            !path_holds_any(path, read))
            view_add(search->view, VIEW_HIDE, path, NULL);
}

void search_show_screened(struct view_search *search, const char *path, enum screen_level level,
                          struct reason reason)
{
    AUTO_SCREENING struct screening screening = {0};
    if (search_show(search, path, reason))
        screen_folder(path, level, &screening);
    search_hide(search, &screening.secrets);
}

static void forbid(struct view_search *search, const char *path)
{
    char *real = path && path[0] == '/' ? resolve_path(path, true, NULL) : NULL;
    if (real)
        strv_add_owned(&search->forbidden, real);
}

void search_begin(struct view_search *search)
{
    system_list_folders(&search->shown);
    strv_add(&search->forbidden, search->workspace->state_root);
    strv_add(&search->forbidden, search->workspace->home);
    for (const char *const *place = shared_places; *place; place++)
        strv_add(&search->forbidden, *place);
    for (const char *const *place = personal_places; *place; place++) {
        AUTO_FREE char *path = path_join(search->workspace->home, *place);
        forbid(search, path);
    }
    for (const char *const *variable = personal_variables; *variable; variable++)
        forbid(search, getenv(*variable));
}

void search_free(struct view_search *search)
{
    strv_free(&search->shown);
    strv_free(&search->forbidden);
    strv_free(&search->tops);
}
