#include "executor/toolchains.h"

#include <pthread.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/path.h"
#include "base/text.h"
#include "view/preferences.h"
#include "view/version_files.h"

struct toolchains {
    const struct workspace *workspace;
    const struct strv *environment;
    struct named_paths in_settings;

    pthread_mutex_t lock; /* over what follows */
    struct view view;
    struct strv watched;
    uint64_t stamp, generation; /* the second is 0 until the first search */
};

struct toolchains *toolchains_new(const struct workspace *workspace, const struct strv *environment,
                                  const struct named_paths *in_settings, const struct view *first)
{
    struct toolchains *made = xalloc(sizeof *made);
    *made = (struct toolchains){workspace, environment, .lock = PTHREAD_MUTEX_INITIALIZER};
    strv_add_all(&made->in_settings.inputs, &in_settings->inputs);
    strv_add_all(&made->in_settings.packages, &in_settings->packages);
    view_add_all(&made->view, first);
    return made;
}

static void list_watched(const struct toolchains *toolchains, struct strv *paths)
{
    AUTO_STRV struct strv folders = {0};
    strv_split(&folders, getenv("PATH") ?: "", ':');
    strv_add_all(&folders, &toolchains->in_settings.packages);
    STRV_FOREACH (folder, &folders)
        if (folder[0] == '/' && !path_within(folder, &toolchains->workspace->roots))
            strv_add_once(paths, folder);
    preferences_list_watched(toolchains->workspace, paths);
    version_files_list_watched(toolchains->workspace, paths);
}

static bool is_same(const struct view *left, const struct view *right)
{
    bool same = left->count == right->count;
    for (size_t i = 0; same && i < left->count; i++)
        same = left->entries[i].kind == right->entries[i].kind &&
               text_equal(left->entries[i].path, right->entries[i].path) &&
               text_equal(left->entries[i].source ?: "", right->entries[i].source ?: "");
    return same;
}

static bool hides(const struct view *view, const char *path)
{
    for (const struct view_entry *entry = view->entries; entry < view->entries + view->count; entry++)
        if (entry->kind == VIEW_HIDE && text_equal(entry->path, path))
            return true;
    return false;
}

/* A secret may be away for a moment, or lie in a folder that a cache goes on showing. */
static void keep_covers(const struct view *earlier, struct view *view)
{
    for (const struct view_entry *entry = earlier->entries; entry < earlier->entries + earlier->count;
         entry++)
        if (entry->kind == VIEW_HIDE && !hides(view, entry->path))
            view_add(view, VIEW_HIDE, entry->path, entry->source);
}

static void refresh(struct toolchains *toolchains)
{
    if (toolchains->generation && file_stamp_all(&toolchains->watched) == toolchains->stamp)
        return;
    struct view found = {0};
    strv_free(&toolchains->watched);
    list_watched(toolchains, &toolchains->watched);
    toolchains->stamp = file_stamp_all(&toolchains->watched);
    view_add_tools(toolchains->workspace, toolchains->environment, &toolchains->in_settings, &found);
    keep_covers(&toolchains->view, &found);
    toolchains->generation += !toolchains->generation || !is_same(&found, &toolchains->view);
    view_free(&toolchains->view);
    toolchains->view = found;
}

uint64_t toolchains_show(struct toolchains *toolchains, struct view *view)
{
    pthread_mutex_lock(&toolchains->lock);
    refresh(toolchains);
    if (view)
        view_add_all(view, &toolchains->view);
    uint64_t sum = toolchains->generation + 31 * view_fingerprint_base(&toolchains->view, &(struct strv){0});
    pthread_mutex_unlock(&toolchains->lock);
    return sum;
}

void toolchains_free(struct toolchains *toolchains)
{
    if (!toolchains)
        return;
    named_paths_free(&toolchains->in_settings);
    view_free(&toolchains->view);
    strv_free(&toolchains->watched);
    free(toolchains);
}
