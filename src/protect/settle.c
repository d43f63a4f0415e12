#include "protect/settle.h"

#include <errno.h>
#include <fcntl.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/path.h"
#include "base/text.h"
#include "git/adopt.h"
#include "git/private.h"
#include "git/sync.h"
#include "protect/plan.h"
#include "protect/root_names.h"
#include "workspace/quarantine.h"

static void clear(struct quarantine *quarantine, const struct cleanup *cleanup, const char *path,
                  bool may_stay, const char *why)
{
    struct identity identity;
    AUTO_FREE char *found = NULL;
    AUTO_CLOSE int parent = quarantine_find(path, &found, &identity);
    if (parent < 0) {
        if (parent != -ENOENT)
            quarantine_fail(quarantine, parent, path);
        return;
    }
    if (text_equal(path_name(found), ".git")) {
        /* Another call may have made it by right. This one could write it, so it is checked again. */
        if ((may_stay || quarantine_is_marked(quarantine->workspace, &identity, MARK_KEPT)) &&
            git_adopt(quarantine, cleanup, found, &identity))
            return;
        why = may_stay ? "is not a repository of its own"
                       : "only a call with git:write may make a repository (--grant git:write)";
    }
    quarantine_evict(quarantine, parent, found, &identity, why);
}

int protection_settle(const struct workspace *workspace, const struct cleanup *cleanup,
                      struct journal *journal, struct strv *notes, struct error *error)
{
    struct quarantine quarantine = {.workspace = workspace, .notes = notes};
    AUTO_STRV struct strv planted = {0};
    strv_add_all(&planted, &cleanup->of[CLEANUP_ABSENT]);
    root_names_find_new(cleanup, &quarantine, &planted);
    STRV_FOREACH (path, &planted)
        clear(&quarantine, cleanup, path, false, "is protected");
    for (size_t unit = 0;
         unit < cleanup->of[CLEANUP_SYNC].count && unit < cleanup->of[CLEANUP_MAIN_TREE].count; unit++) {
        AUTO_FREE char *place = git_private_place(journal, unit);
        git_sync(&quarantine, cleanup, unit, place);
    }
    STRV_FOREACH (path, &cleanup->of[CLEANUP_NEW_GIT])
        clear(&quarantine, cleanup, path, true, "is protected");
    STRV_FOREACH (root, &cleanup->of[CLEANUP_NOT_BARE]) {
        AUTO_FREE char *head = path_join(root, "HEAD");
        if (git_looks_bare(root))
            clear(&quarantine, cleanup, head, false, "would make git take its folder for a repository");
    }
    journal_close(journal, !quarantine.unsafe);
    free(quarantine.folder);
    if (quarantine.error.code)
        *error = quarantine.error;
    return -quarantine.error.code;
}

int protection_adopt_repository(const struct workspace *workspace, const char *tree, bool may_stay,
                                struct strv *notes, struct error *error)
{
    AUTO_CLEANUP struct cleanup cleanup = {0};
    strv_add_owned(&cleanup.of[may_stay ? CLEANUP_NEW_GIT : CLEANUP_ABSENT], path_join(tree, ".git"));
    return protection_settle(workspace, &cleanup, &(struct journal){.fd = -1}, notes, error);
}

void protection_sweep(const struct workspace *workspace, struct strv *notes)
{
    AUTO_FREE char *path = journal_folder(workspace);
    AUTO_DIR DIR *folder = folder_open(AT_FDCWD, path);
    for (struct dirent *entry; folder && (entry = folder_next(folder));) {
        struct journal journal;
        struct error error;
        AUTO_CLEANUP struct cleanup cleanup = {0};
        AUTO_STRV struct strv found = {0};
        if (!journal_inherit(&journal, path, entry->d_name, &cleanup))
            continue;
        if (protection_settle(workspace, &cleanup, &journal, &found, &error) < 0)
            strv_add_owned(&found, error_message(&error));
        STRV_FOREACH (note, &found)
            strv_format(notes, "From an earlier call that was cut short: %s", note);
    }
}
