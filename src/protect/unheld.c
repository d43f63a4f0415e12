/* A held edit is a file's content and its executable bit. A call is told of what else it did to a draft. */
#include "protect/drafted_file.h"

#include <fcntl.h>
#include <string.h>

#include "base/alloc.h"
#include "base/path.h"

struct unheld {
    struct strv modes, folders, placeholders;
};

static void find_in_files(const struct draft *draft, struct unheld *unheld)
{
    size_t position = 0;
    for (const struct drafted_file *file; (file = table_next(&draft->files, &position));) {
        AUTO_FREE char *name = draft_copy_path(draft, file->path);
        struct stat copy, host;
        if (fstatat(draft->folder, name, &copy, AT_SYMLINK_NOFOLLOW) < 0 || !S_ISREG(copy.st_mode))
            continue;
        if (file->is_held && !copy.st_size && !(copy.st_mode & (S_IWUSR | S_IRWXG | S_IRWXO)))
            strv_add(&unheld->placeholders, file->path);
        /* What the copy began with is not the call's doing. */
        else if (lstat(file->path, &host) == 0 && S_ISREG(host.st_mode) &&
                 host.st_mode & file->seeded_mode & ~copy.st_mode & (S_IRGRP | S_IROTH))
            strv_add(&unheld->modes, file->path);
    }
}

/* Adds each folder of the tree that holds nothing, unless the other side has it too. */
static void find_empty(int dir, const char *top, int other_dir, const char *other_top,
                       const struct draft *draft, struct strv *folders)
{
    AUTO_LISTING struct listing listing = {0};
    if (listing_add(&listing, dir, top, false) < 0)
        return;
    strv_add_all(&listing.files, &listing.others);
    STRV_FOREACH (folder, &listing.folders) {
        const char *inner = folder + strlen(top);
        AUTO_FREE char *other = xformat("%s%s", other_top, inner);
        if (!path_holds_any(folder, &listing.files) && !identity_of(other_dir, other).type)
            strv_add_owned(folders, xformat("%s%s", draft->path, inner));
    }
}

void unheld_explain(const struct drafts *drafts, struct strv *notes)
{
    struct unheld unheld = {0};
    for (const struct draft *draft = drafts->list; draft; draft = draft->next) {
        find_in_files(draft, &unheld);
        if (!draft->changed_folders)
            continue;
        find_empty(draft->folder, ITEM, AT_FDCWD, draft->path, draft, &unheld.folders);
        find_empty(AT_FDCWD, draft->path, draft->folder, ITEM, draft, &unheld.folders);
    }
    quarantine_note_paths(
        notes, "Others can still read these protected files, since of a mode only the executable bit is held",
        &unheld.modes, "The operator can run chmod outside stile.");
    quarantine_note_paths(
        notes, "These protected folders are empty, so making or removing them was neither done nor held",
        &unheld.folders, NULL);
    quarantine_note_paths(
        notes, "These held files are empty, and look like what tar leaves where it has not made a symlink",
        &unheld.placeholders, "Make each link with `ln -sf`.");
    strv_free(&unheld.modes);
    strv_free(&unheld.folders);
    strv_free(&unheld.placeholders);
}
