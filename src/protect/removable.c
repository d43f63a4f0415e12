#include "protect/removable.h"

#include <errno.h>
#include <fcntl.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/path.h"
#include "base/text.h"

void removable_find(const struct protect_plan *plan, const struct strv *endings, struct strv *trees)
{
    for (size_t i = 0; endings && i < plan->repository_count; i++) {
        const struct repository *repository = &plan->repositories[i];
        if (path_beneath(repository->common, repository->tree) ||
            !path_within(repository->tree, &plan->workspace->roots) ||
            strv_has(&plan->workspace->roots, repository->tree))
            continue;
        STRV_FOREACH (ending, endings)
            if (text_ends_with(repository->tree, ending))
                strv_add_once(trees, repository->tree);
    }
}

/* Differs after any change to the file, and if another takes its name. To be freed. */
static char *describe(const char *path)
{
    struct identity identity;
    if (identity_read(AT_FDCWD, path, &identity) < 0)
        return xstrdup("");
    AUTO_FREE char *name = identity_text(&identity);
    return xformat("%s %lld %s", name, (long long)identity.changed, path);
}

static int list_files(const char *path, bool reclaim, struct strv *files)
{
    AUTO_LISTING struct listing listing = {0};
    int r = listing_add(&listing, AT_FDCWD, path, reclaim);
    strv_add_all(files, &listing.files);
    strv_add_all(files, &listing.others);
    return r;
}

bool removable_uncover(const struct protect_entry *entry, const struct strv *trees, struct cleanup *cleanup)
{
    AUTO_STRV struct strv files = {0};
    /* A repository inside the tree keeps its cover, and so keeps the tree. */
    if (entry->kind != ENTRY_PROTECTED || !path_within(entry->path, trees) ||
        (entry->identity.type == S_IFDIR && text_equal(path_name(entry->path), ".git")) ||
        list_files(entry->path, false, &files) < 0)
        return false;
    strv_add(&cleanup->of[CLEANUP_UNCOVERED], entry->path);
    STRV_FOREACH (file, &files)
        strv_add_owned(&cleanup->of[CLEANUP_UNCOVERED_FILE], describe(file));
    return true;
}

void removable_find_changed(const struct cleanup *cleanup, struct quarantine *quarantine,
                            struct strv *changed)
{
    STRV_FOREACH (path, &cleanup->of[CLEANUP_UNCOVERED]) {
        struct identity identity;
        AUTO_STRV struct strv files = {0};
        AUTO_FREE char *found = NULL;
        AUTO_CLOSE int parent = quarantine_find(path, &found, &identity);
        int r = parent == -ENOENT ? 0 : parent < 0 ? parent : list_files(found, true, &files);
        if (r < 0)
            quarantine_fail(quarantine, r, path);
        STRV_FOREACH (file, &files) {
            AUTO_FREE char *now = describe(file);
            if (!strv_has(&cleanup->of[CLEANUP_UNCOVERED_FILE], now))
                strv_add_once(changed, file);
        }
    }
}
