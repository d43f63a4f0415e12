#include "history/leftout.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <string.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/nofollow.h"
#include "base/path.h"
#include "base/text.h"
#include "history/ignore.h"

static const char *const caches[] = {
    "__pycache__",   ".mypy_cache", ".pytest_cache", ".ruff_cache",
    ".parcel-cache", ".turbo",      ".zig-cache",    NULL,
};

static const char *const always[] = {
    "node_modules", ".venv", ".tox", ".nox", ".gradle", ".next", ".nuxt", ".terraform", NULL,
};

/* People keep sources under these names too, so something more has to say that the folder is generated. */
static const char *const perhaps[] = {
    "build", "build-*", "builddir", "_build", "cmake-build-*", "target", "dist", "venv", NULL,
};

static const char *const markers[] = {
    "CACHEDIR.TAG", "CMakeCache.txt", "build.ninja", "pyvenv.cfg", "maven-status",
};

static bool has_marker(int parent, const char *name)
{
    AUTO_CLOSE int folder = fd_open(parent, name, O_PATH | O_DIRECTORY, 0, RESOLVE_NO_SYMLINKS);
    struct stat status;
    for (size_t i = 0; folder >= 0 && i < COUNT(markers); i++)
        if (fstatat(folder, markers[i], &status, AT_SYMLINK_NOFOLLOW) == 0)
            return true;
    return false;
}

/* Only a line that is exactly the name counts. A wider rule may have exceptions, and copying too much is
 * safer. */
static bool is_ignored(int parent, const char *name)
{
    AUTO_BUF struct buf text = {0};
    if (nofollow_read(parent, ".gitignore", IGNORE_FILE_MAX, &text) < 0 || !text.length)
        return false;
    bool ignored = false;
    char *rest = text.data;
    for (const char *line; (line = strsep(&rest, "\r\n"));) {
        if (line[0] == '!' && strstr(line, name))
            return false;
        const char *end = text_after(line + (line[0] == '/'), name);
        ignored |= end && (!end[0] || text_equal(end, "/"));
    }
    return ignored;
}

bool folder_is_left_out(int parent, const char *name)
{
    return text_matches_any(name, always) || text_matches_any(name, caches) ||
           (text_matches_any(name, perhaps) && (has_marker(parent, name) || is_ignored(parent, name)));
}

bool path_is_cached(const char *path)
{
    AUTO_STRV struct strv names = {0};
    strv_split(&names, path, '/');
    STRV_FOREACH (name, &names)
        if (text_matches_any(name, caches))
            return true;
    return false;
}

static size_t longest_holder(const struct strv *folders, const char *path)
{
    size_t longest = 0;
    STRV_FOREACH (folder, folders)
        if (path_beneath(path, folder) && strlen(folder) > longest)
            longest = strlen(folder);
    return longest;
}

/* A folder that is spared may itself have its content left out, so the nearest decides. */
bool omissions_cover(const struct omissions *omissions, const char *path)
{
    size_t omitted = longest_holder(&omissions->folders, path);
    return omitted && omitted >= longest_holder(&omissions->spared, path);
}

void omissions_free(struct omissions *omissions)
{
    strv_free(&omissions->folders);
    strv_free(&omissions->spared);
}
