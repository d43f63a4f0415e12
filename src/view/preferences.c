#include "view/preferences.h"

#include <unistd.h>

#include "base/alloc.h"
#include "base/path.h"
#include "base/text.h"
#include "view/ecosystems.h"
#include "view/operator_file.h"
#include "view/screen.h"

#define FILE_MAX (256 * KIB)

static char *locate(const struct workspace *workspace, const char *name)
{
    const char *rest = text_after(name, ".config/"), *moved = getenv("XDG_CONFIG_HOME");
    return rest && moved && moved[0] == '/' ? path_join(moved, rest) : path_join(workspace->home, name);
}

void preferences_add(const struct workspace *workspace, struct view *view, struct strv *sources)
{
    for (const char *const *name = preference_files; *name; name++) {
        AUTO_BUF struct buf text = {0};
        AUTO_STRV struct strv found = {0};
        AUTO_FREE char *path = locate(workspace, *name);
        if (access(path, R_OK) < 0)
            continue;
        bool is_copied = operator_file_read(workspace, path, FILE_MAX, &text, &found);
        AUTO_FREE char *in_root = is_copied ? NULL : operator_file_find_in_root(workspace, path);
        if (is_copied ? screen_text_holds_secret(&text) : !in_root)
            continue;
        AUTO_FREE char *inside = path_join("/etc/stile/preferences", *name),
                       *seed = path_join(workspace->home, *name);
        view_add(view, in_root ? VIEW_LINK : VIEW_FILE, inside, in_root ?: buf_text(&text));
        view_add(view, VIEW_SEED, seed, inside);
        if (sources)
            strv_add_all(sources, &found);
    }
}

void preferences_explain(const struct workspace *workspace, const char *name, struct strv *notes)
{
    AUTO_BUF struct buf text = {0};
    AUTO_FREE char *path = locate(workspace, name), *shown = operator_file_find_shown(workspace, path);
    if (shown)
        return;
    if (operator_file_read(workspace, path, FILE_MAX, &text, NULL) && screen_text_holds_secret(&text))
        operator_file_note(path, "it may hold a secret, or is not UTF-8. --read would show it", notes);
    else
        operator_file_note(path, operator_file_objection(workspace, path, FILE_MAX), notes);
}

void preferences_list_watched(const struct workspace *workspace, struct strv *paths)
{
    for (const char *const *name = preference_files; *name; name++) {
        AUTO_FREE char *path = locate(workspace, *name);
        while (access(path, F_OK) < 0 && path[1]) {
            AUTO_FREE char *missing = path;
            path = path_parent(missing);
        }
        strv_add_once(paths, path);
    }
}
