#include "workspace/guard_settle.h"

#include <errno.h>
#include <fcntl.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/path.h"
#include "base/text.h"
#include "workspace/guard_aside.h"
#include "workspace/guard_plan.h"

static void clear(struct aside *aside, const char *path, const char *why)
{
    struct identity identity;
    AUTO_FREE char *found = NULL;
    AUTO_CLOSE int parent = aside_find(path, &found, &identity);
    if (parent < 0) {
        if (parent != -ENOENT)
            aside_fail(aside, parent, path);
        return;
    }
    aside_mark(aside->workspace, &identity, VERDICT_MOVED);
    AUTO_FREE char *place = aside_move(aside, parent, found);
    if (place)
        aside_note(aside, "%s appeared during the call, and %s. It was moved to %s.", found, why, place);
}

int guard_settle(const struct workspace *workspace, const struct duties *duties, struct journal *journal,
                 struct strv *notes, struct error *error)
{
    struct aside aside = {.workspace = workspace, .notes = notes};
    STRV_FOREACH (path, &duties->of[DUTY_ABSENT])
        clear(&aside, path, "is protected");
    STRV_FOREACH (path, &duties->of[DUTY_NEW_GIT])
        clear(&aside, path, "is protected");
    STRV_FOREACH (root, &duties->of[DUTY_NOT_BARE]) {
        AUTO_FREE char *head = path_join(root, "HEAD");
        if (guard_looks_bare(root))
            clear(&aside, head, "would make git take its folder for a repository");
    }
    journal_close(journal, !aside.unsafe);
    free(aside.folder);
    if (aside.error.code)
        *error = aside.error;
    return -aside.error.code;
}

int guard_adopt_repository(const struct workspace *workspace, const char *tree, bool may_stay,
                           struct strv *notes, struct error *error)
{
    AUTO_DUTIES struct duties duties = {0};
    strv_add_owned(&duties.of[may_stay ? DUTY_NEW_GIT : DUTY_ABSENT], path_join(tree, ".git"));
    strv_add_all(&duties.of[DUTY_WRITABLE], &workspace->writable);
    return guard_settle(workspace, &duties, &(struct journal){.fd = -1}, notes, error);
}

void guard_sweep(const struct workspace *workspace, struct strv *notes)
{
    AUTO_FREE char *path = journal_folder(workspace);
    AUTO_DIR DIR *folder = folder_open(AT_FDCWD, path);
    for (struct dirent *entry; folder && (entry = folder_next(folder));) {
        struct journal journal;
        struct error error;
        AUTO_DUTIES struct duties duties = {0};
        AUTO_STRV struct strv found = {0};
        if (!journal_inherit(&journal, path, entry->d_name, &duties))
            continue;
        if (guard_settle(workspace, &duties, &journal, &found, &error) < 0)
            strv_add_owned(&found, error_message(&error));
        STRV_FOREACH (note, &found)
            strv_format(notes, "From an earlier call that was cut short: %s", note);
    }
}
