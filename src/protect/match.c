#include "protect/match.h"

#include <fnmatch.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/path.h"
#include "base/text.h"
#include "protect/names.h"

static const char *after_part(const char *text)
{
    text = strchrnul(text, '/');
    return text + strspn(text, "/");
}

static bool part_matches(const char *glob, const char *path)
{
    char pattern[PATH_MAX], name[NAME_MAX + 1];
    *(char *)mempcpy(pattern, glob, strnlen(glob, sizeof pattern - 1)) = '\0';
    *(char *)mempcpy(name, path, strnlen(path, sizeof name - 1)) = '\0';
    *strchrnul(pattern, '/') = *strchrnul(name, '/') = '\0';
    return fnmatch(pattern, name, 0) == 0;
}

bool protect_glob_matches(const char *glob, const char *path)
{
    /* On a mismatch, the last "**" takes one more folder. */
    const char *retry_glob = *after_part(glob) ? NULL : glob, *retry_path = path;
    while (*glob) {
        if (text_after(glob, "./")) {
            glob = after_part(glob);
        } else if (text_after(glob, "**/") || text_equal(glob, "**")) {
            retry_glob = glob = after_part(glob);
            retry_path = path;
        } else if (*path && part_matches(glob, path)) {
            glob = after_part(glob);
            path = after_part(path);
        } else if (retry_glob && *retry_path) {
            glob = retry_glob;
            path = retry_path = after_part(retry_path);
        } else {
            return false;
        }
    }
    return true;
}

/* The folder that the glob starts from, to be freed. Takes that part off the glob. */
static char *take_start(const struct workspace *workspace, const char **glob)
{
    const char *start = *glob;
    while (**glob == '/' || text_after(*glob, "./") || text_after(*glob, "../"))
        *glob = after_part(*glob);
    AUTO_FREE char *steps = xstrndup(start, (size_t)(*glob - start));
    return path_clean(workspace->path, steps);
}

static bool glob_matches(const struct workspace *workspace, const char *glob, const char *path)
{
    if (!*after_part(glob)) {
        const char *root = path_within(path, &workspace->roots);
        return root && protect_glob_matches(glob, path_beneath(path, root));
    }
    if (glob[0] != '/' && !text_after(glob, "./") && !text_after(glob, "../")) {
        const char *inner = path_beneath(path, workspace->path);
        return inner && protect_glob_matches(glob, inner);
    }
    AUTO_FREE char *start = take_start(workspace, &glob), *anchored = xformat("./%s", glob);
    const char *inner = path_beneath(path, start);
    return inner && protect_glob_matches(anchored, inner);
}

char *protect_glob_folder(const struct workspace *workspace, const char *glob)
{
    static const char *const unsupported[] = {"*/../*", "*/..", "*{*,*}*", NULL};
    AUTO_FREE char *start = take_start(workspace, &glob);
    size_t length = strcspn(glob, "*?[\\");
    while (length && glob[length - 1] != '/')
        length--;
    AUTO_FREE char *folders = xstrndup(glob, length);
    return text_matches_any(glob, unsupported) ? NULL : path_clean(start, folders);
}

bool protect_by_policy(const struct workspace *workspace, const char *path)
{
    STRV_FOREACH (glob, &workspace->protect_globs)
        if (glob_matches(workspace, glob, path))
            return true;
    return path_within(path, &workspace->protect) != NULL;
}

/* Where package managers and builds unpack other people's projects. Nobody opens an editor or starts an agent
 * there. Case counts, since a match takes protection away. */
static bool is_dependency_folder(const char *part, size_t length)
{
    static const char names[][18] = {
        ".build",        ".bundle",
        ".cache",        ".dart_tool",
        ".gradle",       ".next",
        ".nox",          ".nuxt",
        ".pixi",         ".pnpm-store",
        ".stack-work",   ".terraform",
        ".tox",          ".venv",
        ".yarn",         ".zig-cache",
        "Pods",          "__pypackages__",
        "_build",        "_deps",
        "_opam",         "bower_components",
        "build",         "builddir",
        "deps",          "dist",
        "dist-newstyle", "dist-packages",
        "node_modules",  "site-packages",
        "target",        "vcpkg_installed",
        "vendor",        "venv",
    };
    for (size_t i = 0; length < sizeof names[0] && i < COUNT(names); i++)
        if (names[i][0] == part[0] && !names[i][length] && strncmp(names[i], part, length) == 0)
            return true;
    return false;
}

bool protect_is_dependency_folder(const char *name)
{
    return is_dependency_folder(name, strlen(name));
}

bool protect_is_in_dependency(const struct workspace *workspace, const char *path)
{
    /* Roots can nest, and the innermost counts. */
    bool found = false;
    STRV_FOREACH (root, &workspace->roots) {
        const char *part = path_beneath(path, root), *end;
        if (!part)
            continue;
        while ((end = strchr(part, '/')) && !is_dependency_folder(part, (size_t)(end - part)))
            part = end + 1;
        if (!end)
            return false;
        found = true;
    }
    return found;
}

/* Tries the table at each depth of a path in a root. In a dependency folder only ".git" counts. */
static void match_in_root(const char *path, struct name_match *match)
{
    bool in_dependency = false;
    for (const char *part = path; *part && !match->name;) {
        const char *end = strchrnul(part, '/');
        if (!in_dependency || (end - part == 4 && strncasecmp(part, ".git", 4) == 0)) {
            struct name_match here = protected_name_match(part);
            match->name = here.name;
            match->beneath = here.beneath ? here.beneath : match->beneath;
            match->as_file = here.as_file ? here.as_file : match->as_file;
            in_dependency |= *end && is_dependency_folder(part, (size_t)(end - part));
        }
        part = end + (*end == '/');
    }
}

static struct name_match match_names(const struct workspace *workspace, const char *path)
{
    struct name_match match = {0};
    STRV_FOREACH (root, &workspace->roots) {
        const char *inner = path_beneath(path, root);
        if (inner)
            match_in_root(inner, &match);
    }
    return match;
}

const char *protect_reason(const struct workspace *workspace, const char *path)
{
    if (protect_by_policy(workspace, path))
        return "protected by the policy";
    const struct protected_name *name = match_names(workspace, path).name;
    return name ? name->why : NULL;
}

bool protect_matches(const struct workspace *workspace, const char *path)
{
    return !text_equal(path_name(path), ".git") && protect_reason(workspace, path);
}

bool protect_redirects(const struct workspace *workspace, const char *path, mode_t mode)
{
    return S_ISLNK(mode) ? match_names(workspace, path).beneath != NULL
                         : S_ISREG(mode) && match_names(workspace, path).as_file;
}

bool protect_lies_in_named_folder(const struct workspace *workspace, const char *path,
                                  const struct strv *named)
{
    STRV_FOREACH (folder, named)
        if (path_beneath(path, folder) && !text_equal(path, folder) &&
            !path_holds_any(folder, &workspace->roots))
            return true;
    return false;
}
