#include "view/caches.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/path.h"
#include "base/process.h"
#include "base/resolve.h"
#include "base/text.h"
#include "view/layouts.h"
#include "view/operator_file.h"
#include "view/toolchain.h"
#include "workspace/environment.h"

#define POINTER_MAX (64 * KIB)

/* pnpm keeps its store on the project's own file system: if that is not HOME's, as far up as it may write. */
static char *find_store_beside(const struct workspace *workspace)
{
    struct stat home, own, status;
    char *highest = NULL;
    if (stat(workspace->home, &home) < 0 || stat(workspace->path, &own) < 0 || home.st_dev == own.st_dev)
        return NULL;
    for (const char *end = workspace->path; !highest && (end = strchr(end, '/')); end++) {
        AUTO_FREE char *folder = xformat("%.*s/", (int)(end - workspace->path), workspace->path);
        if (stat(folder, &status) == 0 && status.st_dev == own.st_dev && access(folder, W_OK) == 0)
            highest = path_clean(folder, ".pnpm-store");
    }
    return highest;
}

static const char *usual_source(const struct cache *cache)
{
    size_t last = SOURCES_MAX - 1;
    while (!cache->sources[last])
        last--;
    return cache->sources[last];
}

char *cache_locate(const struct workspace *workspace, const struct cache *cache)
{
    char *path = NULL;
    for (size_t i = 0; !path; i++) {
        /* Its first two sources name the store itself. */
        if (i == 2 && text_equal(cache->named_by, PNPM_STORE))
            path = find_store_beside(workspace);
        path = path ?: ecosystem_locate(workspace, cache->sources[i]);
    }
    return path;
}

static bool overlaps(const char *folder, const struct strv *paths)
{
    return path_within(folder, paths) || path_holds_any(folder, paths);
}

static bool may_show(const struct view_search *search, const char *real, const char *inside)
{
    const struct workspace *workspace = search->workspace;
    const struct view_entry *there = view_find(search->view, inside);
    struct stat status;
    /* A layer keeps each file's owner, so another user's cache could not be added to. */
    return lstat(real, &status) == 0 && S_ISDIR(status.st_mode) && status.st_uid == workspace->uid &&
           !search_forbids(search, real) && !screen_is_secret_name(path_name(real)) &&
           !overlaps(real, &workspace->roots) && !overlaps(inside, &workspace->roots) &&
           !path_within(real, &workspace->hidden) && !path_within(inside, &workspace->read) &&
           !path_beneath(real, workspace->state_root) && !(there && there->kind == VIEW_CACHE);
}

/* Such a folder would show the other tool's logins, which are hidden only where its own cache is shown. */
static bool holds_another_cache(const struct workspace *workspace, const char *tool, const char *real)
{
    for (const struct ecosystem *one = ecosystems; one->tool; one++)
        for (size_t i = 0;
             !text_equal(one->tool, tool) && i < COUNT(one->caches) && one->caches[i].sources[0]; i++) {
            AUTO_FREE char *written = cache_locate(workspace, &one->caches[i]);
            AUTO_FREE char *other = resolve_path(written, true, NULL);
            if (other && path_beneath(other, real))
                return true;
        }
    return false;
}

static bool is_spoiled(const struct workspace *workspace, const struct cache *cache, const char *real)
{
    if (!cache->spoiled_by)
        return false;
    AUTO_FREE char *written = cache->spoiled_by[0] == '~' ? ecosystem_locate(workspace, cache->spoiled_by)
                                                          : path_join(real, cache->spoiled_by);
    AUTO_FREE char *path = resolve_path(written, false, NULL);
    return path && screen_holds_login(path);
}

static void hide_secrets(struct view_search *search, const struct cache *cache, const char *real,
                         const char *inside)
{
    AUTO_STRV struct strv names = {0}, hidden = {0}, screened = {0};
    layout_list(real, &names);
    layout_expand(real, &names, cache->hidden, &hidden);
    layout_expand(real, &names, cache->screened, &screened);
    STRV_FOREACH (name, &names)
        if (screen_is_secret_name(name))
            strv_add_owned(&hidden, path_join(real, name));
    STRV_FOREACH (path, &screened)
        if (screen_holds_login(path))
            strv_add(&hidden, path);
    strv_add_all(&hidden, &search->workspace->hidden);
    STRV_FOREACH (path, &hidden) {
        AUTO_FREE char *covered =
            path_beneath(path, real) ? path_join(inside, path_beneath(path, real)) : NULL;
        if (covered)
            view_add(search->view, VIEW_HIDE, covered, path);
    }
}

/* It may be the top of a project, of which only what Python imports is wanted. */
static void show_importable(struct view_search *search, const char *path)
{
    AUTO_STRV struct strv marks = {0}, parts = {0};
    AUTO_FREE char *module = xformat("%s.py", path);
    layout_expand(path, NULL, ".git pyproject.toml setup.py setup.cfg", &marks);
    if (marks.count)
        layout_expand(path, NULL, "*.py *.so *.egg-info */__init__.py", &parts);
    else
        strv_add(&parts, access(path, F_OK) == 0 ? path : module);
    for (size_t i = 0; i < parts.count && i < NAMED_PATHS_MAX; i++) {
        AUTO_FREE char *package =
            text_ends_with(parts.items[i], "/__init__.py") ? path_parent(parts.items[i]) : NULL;
        toolchains_add_input(search, package ?: parts.items[i], "an editable install");
    }
}

/* A ".pth" file has a path on each line, and setuptools' finder has them between quotes. */
static void show_editable_sources(struct view_search *search, const struct cache *cache, const char *real)
{
    AUTO_STRV struct strv pointers = {0}, words = {0};
    layout_expand(real, NULL, cache->pointers, &pointers);
    STRV_FOREACH (pointer, &pointers) {
        AUTO_BUF struct buf text = {0};
        if (operator_file_read(search->workspace, pointer, POINTER_MAX, &text, NULL))
            strv_split(&words, buf_text(&text), text_ends_with(pointer, ".py") ? '\'' : '\n');
    }
    size_t count = 0;
    STRV_FOREACH (word, &words)
        if (word[0] == '/' && count++ < NAMED_PATHS_MAX)
            show_importable(search, word);
}

/* Returns its path inside, to be freed, or NULL. */
static char *show(struct view_search *search, const char *tool, const struct cache *cache,
                  const char *written, const char *usual)
{
    AUTO_FREE char *real = search_resolve(search, written);
    if (!real || (!text_equal(real, usual) && holds_another_cache(search->workspace, tool, real)))
        return NULL;
    const char *inside = cache->place == AT_USUAL ? usual : cache->place == AT_WRITTEN ? written : real;
    const struct view_entry *there = view_find(search->view, inside);
    /* A toolchain has recreated a link on the way. */
    if (there && there->kind == VIEW_LINK)
        inside = real;
    if ((cache->place == IF_ON_PATH &&
         !(there && there->kind == VIEW_TOOLCHAIN && text_equal(there->path, real))) ||
        !may_show(search, real, inside) || is_spoiled(search->workspace, cache, real))
        return NULL;
    view_add(search->view, VIEW_CACHE, inside, real);
    hide_secrets(search, cache, real, inside);
    show_editable_sources(search, cache, real);
    return xstrdup(inside);
}

/* Otherwise pnpm would find that it cannot link from HOME, and make a store in the project. The host's pnpm
 * then refuses the install. Up to version 10 it takes the setting only from a file, or from a variable that
 * npm complains of. */
static void lead_pnpm(struct view_search *search, const char *store, struct strv *environment)
{
    AUTO_FREE char *seed = path_join(search->workspace->home, ".config/pnpm/rc");
    AUTO_FREE char *setting = xformat("store-dir=%s\n", store);
    environment_put(environment, PNPM_STORE, store);
    view_add(search->view, VIEW_FILE, "/etc/stile/pnpmrc", setting);
    view_add(search->view, VIEW_SEED, seed, "/etc/stile/pnpmrc");
}

static void add_cache(struct view_search *search, const char *tool, const struct cache *cache, bool from_host,
                      struct strv *environment, struct strv *tools)
{
    const struct workspace *workspace = search->workspace;
    AUTO_FREE char *written = cache_locate(workspace, cache),
                   *usual = ecosystem_locate(workspace, usual_source(cache));
    AUTO_FREE char *inside = NULL;
    AUTO_STRV struct strv found = {0};
    bool is_pattern = strchr(usual_source(cache), '*');
    if (is_pattern)
        layout_expand(workspace->home, NULL, usual_source(cache) + strlen("~/"), &found);
    else
        strv_add(&found, written);
    for (size_t i = 0; from_host && i < found.count; i++) {
        free(inside);
        if ((inside = show(search, tool, cache, found.items[i], is_pattern ? found.items[i] : usual)))
            strv_add(tools, tool);
    }
    if (text_equal(cache->named_by, PNPM_STORE)) {
        AUTO_FREE char *pnpm = inside ? NULL : program_find("pnpm", &workspace->roots);
        if (inside || pnpm)
            lead_pnpm(search,
                      inside
                          ?: path_beneath(written, workspace->home) ? written
                                                                    : usual,
                      environment);
    } else if (inside && cache->named_by && !text_equal(inside, usual)) {
        environment_put(environment, cache->named_by, inside);
    }
}

void caches_add(struct view_search *search, bool from_host, struct strv *environment, struct strv *tools)
{
    for (const struct ecosystem *one = ecosystems; one->tool; one++) {
        for (size_t i = 0; i < COUNT(one->caches) && one->caches[i].sources[0]; i++)
            add_cache(search, one->tool, &one->caches[i], from_host, environment, tools);
        AUTO_FREE char *path = one->shown ? path_join(search->workspace->home, one->shown) : NULL;
        AUTO_FREE char *real = path ? search_follow(search, path) : NULL;
        if (real)
            search_show_screened(search, real, SCREEN_NAMES, (struct reason){"your set-up", one->tool});
    }
}
