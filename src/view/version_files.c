#include "view/version_files.h"

#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/path.h"
#include "view/ecosystems.h"
#include "view/operator_file.h"
#include "view/screen.h"

#define FILE_MAX (16 * KIB)

bool version_shims_are_on_path(void)
{
    AUTO_FREE char *path = xformat("%s:", getenv("PATH") ?: "");
    return strstr(path, "/shims:") || strstr(path, "/shims/:");
}

static void find_in(const char *folder, struct strv *folders, struct strv *files)
{
    strv_add_once(folders, folder);
    for (const char *const *name = version_files; *name; name++) {
        AUTO_FREE char *path = path_join(folder, *name);
        if (access(path, R_OK) == 0)
            strv_add_once(files, path);
    }
}

static void find(const struct workspace *workspace, struct strv *folders, struct strv *files)
{
    AUTO_FREE char *folder = xstrdup(workspace->path);
    if (!version_shims_are_on_path())
        return;
    for (char *slash; (slash = strrchr(folder, '/')) != folder;) {
        *slash = '\0';
        find_in(folder, folders, files);
    }
    /* A shim climbs PWD, which may lead through HOME to another disk. */
    if (!path_beneath(workspace->path, workspace->home))
        find_in(workspace->home, folders, files);
}

void version_files_add(const struct workspace *workspace, struct view *view, struct strv *sources)
{
    AUTO_STRV struct strv folders = {0}, files = {0};
    find(workspace, &folders, &files);
    STRV_FOREACH (path, &files) {
        AUTO_BUF struct buf text = {0};
        AUTO_STRV struct strv found = {0};
        AUTO_FREE char *inside = xformat("/etc/stile/versions%s", path);
        /* Outside HOME's top, a link may have come with a clone, and lead to anything. */
        if (!operator_file_read(workspace, path, FILE_MAX, &text, &found) ||
            screen_text_holds_secret(&text) ||
            !(strv_has(&found, path) || path_is_child(path, workspace->home)))
            continue;
        /* A mount point would stay in the private HOME as an empty file, which chooses a version too. */
        view_add(view, VIEW_FILE, inside, buf_text(&text));
        view_add(view, path_is_child(path, workspace->home) ? VIEW_SEED : VIEW_LINK, path, inside);
        if (sources)
            strv_add_all(sources, &found);
    }
}

void version_files_list_watched(const struct workspace *workspace, struct strv *paths)
{
    find(workspace, paths, paths);
}
