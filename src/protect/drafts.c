/* A mount cannot make a name look absent, nor stand where there is none. So a file that the call removed is
 * covered by a socket, and a new one is not mounted: only the mediator's corrections put those two right. For
 * a new folder, an empty one is made on the host. */
#include "protect/drafts.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/path.h"
#include "base/text.h"
#include "protect/drafted_file.h"
#include "protect/held_view.h"
#include "protect/vouch.h"

#define STEP "hold a change to a protected file"
#define REMOVED "removed"
#define QUIET_TIME (100 * MILLISECOND)
#define MOUNTS_MAX 4096
/* A folder with more files is not copied before it is written. */
#define ENTERED_FILES_MAX 256

struct drafts *drafts_new(const struct drafts_settings *settings)
{
    struct drafts *drafts = xalloc(sizeof *drafts);
    drafts->settings = *settings;
    drafts->quarantine = (struct quarantine){settings->workspace, &drafts->notes};
    return drafts;
}

static void fail(struct drafts *drafts, int negative, const char *path)
{
    AUTO_FREE char *shown = text_visible(path);
    if (drafts->error.code)
        return;
    error_from(&drafts->error, negative, STEP, "%s", shown);
    error_remedy(&drafts->error, "The host's file is as it was. Make the change outside stile");
}

static int make_folder(const struct drafts *drafts, int dir, const char *path)
{
    const struct workspace *workspace = drafts->settings.workspace;
    return nofollow_make_folder(dir, path, &(struct owner){workspace->uid, workspace->gid, 0755});
}

static int seed(struct drafts *drafts, struct draft *draft)
{
    AUTO_LISTING struct listing listing = {0};
    AUTO_STRV struct strv held = {0};
    int r = listing_add(&listing, AT_FDCWD, draft->path, false);
    strv_add_all(&listing.files, &listing.others);
    held_list(drafts->settings.workspace, &held);
    STRV_FOREACH (path, &held)
        if (path_beneath(path, draft->path))
            strv_add_once(&listing.files, path);
    STRV_FOREACH (path, &listing.folders) {
        AUTO_FREE char *copy = draft_copy_path(draft, path);
        r = r < 0                                 ? r
            : text_equal(path_name(path), ".git") ? -EPERM
                                                  : make_folder(drafts, draft->folder, copy);
    }
    STRV_FOREACH (path, &listing.files)
        r = r < 0 ? r : drafted_file_seed(drafts, draft, path);
    return r;
}

static void draft_free(struct draft *draft)
{
    size_t position = 0;
    for (struct drafted_file *file; (file = table_next(&draft->files, &position));) {
        held_version_free(&file->original);
        held_version_free(&file->base);
        held_version_free(&file->offered);
    }
    table_free_values(&draft->files);
    fd_close(&draft->folder);
    free(draft->path);
    free(draft->place);
    free(draft);
}

static struct draft *find_draft(const struct drafts *drafts, const char *path)
{
    struct draft *draft = drafts->list;
    while (draft && !path_beneath(path, draft->path))
        draft = draft->next;
    return draft;
}

static int add_draft(struct drafts *drafts, const char *top)
{
    size_t files = drafts->files, bytes = drafts->bytes;
    struct draft *draft = xalloc(sizeof *draft);
    *draft =
        (struct draft){xstrdup(top), xformat("%s/draft-%zu", drafts->settings.folder, drafts->count++), -1};
    int r =
        drafts->count > DRAFTED_FILES_MAX ? -EFBIG : folder_make(AT_FDCWD, drafts->settings.folder, S_IRWXU);
    AUTO_CLOSE int above = r < 0 ? r : nofollow_open_folder(AT_FDCWD, drafts->settings.folder);
    r = above < 0 ? above : make_folder(drafts, above, path_name(draft->place));
    draft->folder = r < 0 ? r : nofollow_open_folder(above, path_name(draft->place));
    if ((r = draft->folder < 0 ? draft->folder : seed(drafts, draft)) < 0) {
        (void)!tree_remove(AT_FDCWD, draft->place);
        draft_free(draft);
        drafts->files = files;
        drafts->bytes = bytes;
        return r;
    }
    draft->next = drafts->list;
    drafts->list = draft;
    return 0;
}

int drafts_open(struct drafts *drafts, const char *top, const char *path, bool creates, char **name)
{
    bool is_new = !find_draft(drafts, path);
    if (is_new && add_draft(drafts, top) < 0)
        return -EROFS;
    const struct draft *draft = find_draft(drafts, path);
    struct drafted_file *file = is_new ? table_get(&draft->files, path) : NULL;
    if (file)
        file->is_unseen = !drafted_file_is_in_view(drafts, file);
    AUTO_FREE char *copy = draft_copy_path(draft, path);
    drafts->last_write = clock_now();
    *name = xstrdup(path_name(copy));
    /* The command sees the stand-in for a folder that it removed, and so does not make that again. */
    if (creates && !text_equal(copy, ITEM) && draft->is_shown && !draft->shown.type &&
        draft->beneath.type == S_IFDIR &&
        identity_same(&draft->beneath, (struct identity[]){identity_of(AT_FDCWD, draft->path)}))
        (void)!make_folder(drafts, draft->folder, ITEM);
    return nofollow_open_parent(draft->folder, copy, NULL);
}

static int make_mount_point(struct drafts *drafts, struct draft *draft)
{
    AUTO_CLOSE int parent = nofollow_open_parent(AT_FDCWD, draft->path, NULL);
    draft->made_folder = true;
    return parent < 0 ? parent : make_folder(drafts, parent, path_name(draft->path));
}

/* Once neither the copy nor the host has anything there. */
static void forget_cover(const struct drafts *drafts, struct draft *draft)
{
    if (!draft->is_shown || identity_of(draft->folder, ITEM).type || identity_of(AT_FDCWD, draft->path).type)
        return;
    sandbox_lose_cover(drafts->settings.sandbox, draft->path);
    draft->is_shown = false;
}

static void show(struct drafts *drafts, struct draft *draft)
{
    struct identity copy = identity_of(draft->folder, ITEM);
    int r = copy.type == S_IFDIR && !identity_of(AT_FDCWD, draft->path).type ? make_mount_point(drafts, draft)
                                                                             : 0;
    struct identity host = identity_of(AT_FDCWD, draft->path);
    bool fits =
        host.type && copy.type != S_IFLNK && (!copy.type || (copy.type == S_IFDIR) == (host.type == S_IFDIR));
    /* A map needs nothing to stand on. */
    fits |= copy.type && sandbox_root(drafts->settings.sandbox).map;
    if (r == 0 && (!fits || (draft->is_shown && identity_same(&copy, &draft->shown) &&
                             identity_same(&host, &draft->beneath))))
        return;
    AUTO_FREE char *source = path_join(draft->place, copy.type ? ITEM : REMOVED);
    struct error error;
    if (r == 0 && !copy.type &&
        identity_of(draft->folder, REMOVED).type != (host.type == S_IFDIR ? S_IFDIR : S_IFSOCK))
        r = held_make_stand_in(draft->folder, REMOVED, host.type);
    if (r == 0)
        r = ++drafts->mounts > MOUNTS_MAX
                ? -EMLINK
                : sandbox_cover(drafts->settings.sandbox, draft->path, source, copy.type, &error);
    /* In the second case the host has just removed its file. */
    if (r < 0 && r != -ENOENT)
        fail(drafts, r, draft->path);
    draft->is_shown = r == 0;
    draft->shown = copy;
    draft->beneath = host;
}

static void add_listed(struct draft *draft, int dir, const char *top)
{
    AUTO_LISTING struct listing listing = {0};
    (void)!listing_add(&listing, dir, top, dir != AT_FDCWD);
    strv_add_all(&listing.files, &listing.others);
    STRV_FOREACH (listed, &listing.files) {
        AUTO_FREE char *path = xformat("%s%s", draft->path, listed + strlen(top));
        drafted_file_find(draft, path);
    }
}

/* The folders of a copy that is gone, or that were made only to mount it on, as far as they are empty. */
static void remove_empty_folders(const struct draft *draft)
{
    AUTO_LISTING struct listing listing = {0};
    (void)!listing_add(&listing, AT_FDCWD, draft->path, false);
    for (size_t i = listing.folders.count; i-- > 0;) {
        AUTO_CLOSE int parent = nofollow_open_parent(AT_FDCWD, listing.folders.items[i], NULL);
        unlinkat(parent, path_name(listing.folders.items[i]), AT_REMOVEDIR);
    }
}

static void settle(struct drafts *drafts, struct draft *draft, bool now)
{
    add_listed(draft, draft->folder, ITEM);
    add_listed(draft, AT_FDCWD, draft->path);
    AUTO_FREE struct drafted_file **files = (struct drafted_file **)table_sorted(&draft->files);
    for (struct drafted_file **file = files; *file; file++) {
        int r = drafted_file_settle(drafts, draft, *file, now);
        if (r < 0 && now)
            fail(drafts, r, (*file)->path);
    }
    if (draft->shown.type != S_IFREG && !identity_of(draft->folder, ITEM).type)
        remove_empty_folders(draft);
    forget_cover(drafts, draft);
}

void drafts_wrote(struct drafts *drafts, const char *path)
{
    struct draft *draft = find_draft(drafts, path);
    if (!draft)
        return;
    /* The call is told that it is held, even if it wrote what an earlier one had. */
    struct drafted_file *written = table_get(&draft->files, path);
    if (written && !held_version_equal(&written->offered, &written->base))
        written->is_held = true;
    draft->changed_folders |= !written || !written->seeded_mode;
    /* What the call itself brought must be gone at once, or its folder could not be removed. */
    const struct drafted_file *file = table_get(&draft->files, draft->path);
    if (!identity_of(draft->folder, ITEM).type && (!file || !file->original.mode))
        settle(drafts, draft, true);
    show(drafts, draft);
    drafts->last_write = clock_now();
}

void drafts_prepare(struct drafts *drafts, const char *top, const char *path)
{
    if (!find_draft(drafts, path) && add_draft(drafts, top) == 0)
        show(drafts, find_draft(drafts, path));
}

void drafts_make_way(struct drafts *drafts, const char *top)
{
    AUTO_FREE char *folder = path_parent(top);
    const struct workspace *workspace = drafts->settings.workspace;
    if (identity_of(AT_FDCWD, folder).type || !path_within(folder, &workspace->writable) ||
        path_within(folder, &workspace->read))
        return;
    drafts_make_way(drafts, folder);
    AUTO_CLOSE int parent = nofollow_open_parent(AT_FDCWD, folder, NULL);
    if (parent >= 0 && make_folder(drafts, parent, path_name(folder)) == 0)
        strv_add_once(&drafts->made_folders, folder);
}

void drafts_prepare_entered(struct drafts *drafts, const char *top)
{
    AUTO_LISTING struct listing listing = {0};
    if (strv_has(&drafts->entered, top) || drafts->entered.count == MOUNTS_MAX ||
        identity_of(AT_FDCWD, top).type != S_IFDIR)
        return;
    strv_add(&drafts->entered, top);
    if (listing_add(&listing, AT_FDCWD, top, false) == 0 && listing.files.count <= ENTERED_FILES_MAX)
        drafts_prepare(drafts, top, top);
}

bool drafts_lack(const struct drafts *drafts, const char *path)
{
    const struct draft *draft = find_draft(drafts, path);
    AUTO_FREE char *copy = draft ? draft_copy_path(draft, path) : NULL;
    return draft && !identity_of(draft->folder, copy).type;
}

bool drafts_show(const struct drafts *drafts, const char *path)
{
    const struct draft *draft = find_draft(drafts, path);
    return draft && draft->is_shown && draft->shown.type && !drafts_lack(drafts, path);
}

void drafts_correct(const struct drafts *drafts, struct corrections *corrections)
{
    for (const struct draft *draft = drafts->list; draft; draft = draft->next) {
        mode_t own = identity_of(draft->folder, ITEM).type, host = identity_of(AT_FDCWD, draft->path).type;
        AUTO_FREE char *copy = own ? path_join(draft->place, ITEM) : NULL, *folder = path_parent(draft->path);
        bool is_mounted = own == S_IFDIR || (own == S_IFREG && host == S_IFREG);
        if ((own || host) && !is_mounted && identity_of(AT_FDCWD, folder).type == S_IFDIR)
            corrections_add(corrections, draft->path, copy);
    }
}

bool drafts_have(const struct drafts *drafts, const char *path)
{
    return find_draft(drafts, path);
}

bool drafts_is_anothers(const struct drafts *drafts, const char *path)
{
    const struct draft *draft = find_draft(drafts, path);
    const struct drafted_file *file = draft ? table_get(&draft->files, path) : NULL;
    return file && file->is_anothers;
}

enum draft_sight drafts_sight(const struct drafts *drafts, const char *path)
{
    const struct draft *draft = find_draft(drafts, path);
    return !draft ? DRAFT_NONE : text_equal(draft->path, path) ? DRAFT_UNSEEN : DRAFT_SEEN;
}

void drafts_recheck(struct drafts *drafts)
{
    AUTO_STRV struct strv held = {0};
    if (drafts->list)
        held_list_new(drafts->settings.workspace, &held);
    STRV_FOREACH (path, &held) {
        struct draft *draft = find_draft(drafts, path);
        if (draft)
            drafted_file_find(draft, path);
    }
    for (struct draft *draft = drafts->list; draft; draft = draft->next) {
        size_t position = 0;
        for (struct drafted_file *file; (file = table_next(&draft->files, &position));)
            file->copy_changed = -1;
    }
}

/* Another call may have made the folder that this one is mounted on, and removes it when it ends. */
static bool needs_mount_point(const struct draft *draft)
{
    size_t position = 0;
    for (const struct drafted_file *file; (file = table_next(&draft->files, &position));)
        if (file->offered.mode && !file->base.mode && !text_equal(file->path, draft->path))
            return true;
    return false;
}

void drafts_settle(struct drafts *drafts, bool now)
{
    for (struct draft *draft = drafts->list; draft && (now || clock_now() > drafts->last_write + QUIET_TIME);
         draft = draft->next) {
        settle(drafts, draft, now);
        if (identity_of(AT_FDCWD, draft->path).type || needs_mount_point(draft))
            show(drafts, draft);
    }
}

bool drafts_have_removals(const struct drafts *drafts)
{
    for (const struct draft *draft = drafts->list; draft; draft = draft->next) {
        size_t position = 0;
        for (const struct drafted_file *file; (file = table_next(&draft->files, &position));)
            if (file->is_held_removal)
                return true;
    }
    return false;
}

void drafts_note_removal(struct drafts *drafts, const char *folder)
{
    for (struct draft *draft = drafts->list; draft; draft = draft->next)
        draft->kept_parent |= path_is_child(draft->path, folder);
}

/* As git would have, had the stand-in not been there. Returns whether the folder is gone. */
static bool remove_empty_folder(const struct drafts *drafts, const char *folder)
{
    const struct workspace *workspace = drafts->settings.workspace;
    if (!path_within(folder, &workspace->writable) || strv_has(&workspace->writable, folder) ||
        strv_has(&workspace->roots, folder))
        return false;
    AUTO_CLOSE int parent = nofollow_open_parent(AT_FDCWD, folder, NULL);
    if (parent < 0 || unlinkat(parent, path_name(folder), AT_REMOVEDIR) < 0)
        return false;
    drafts->settings.applied(drafts->settings.context, folder);
    return true;
}

/* Not before the call has ended: git spares the one that it was started in, which is not known here. */
static void remove_empty_above(const struct drafts *drafts, const char *folder)
{
    AUTO_FREE char *above = path_parent(folder);
    if (remove_empty_folder(drafts, above))
        remove_empty_above(drafts, above);
}

void drafts_offer_removals(struct drafts *drafts)
{
    for (struct draft *draft = drafts->list; draft; draft = draft->next) {
        size_t position = 0;
        bool applied = false;
        for (struct drafted_file *file; (file = table_next(&draft->files, &position));) {
            if (!file->is_held_removal)
                continue;
            int r = drafted_file_offer_removal(drafts, draft, file);
            if (r < 0)
                fail(drafts, r, file->path);
            applied |= !file->is_held;
        }
        if (!applied || identity_of(draft->folder, ITEM).type)
            continue;
        remove_empty_folders(draft);
        forget_cover(drafts, draft);
        AUTO_FREE char *parent = path_parent(draft->path);
        if (draft->kept_parent && remove_empty_folder(drafts, parent))
            strv_add_once(&drafts->removed_folders, parent);
        draft->kept_parent = false;
    }
}

static bool is_still_held(const struct drafts *drafts, const struct drafted_file *file)
{
    AUTO_HELD_VERSION struct held_version base = {0}, edit = {0};
    return file->is_held && held_get(drafts->settings.workspace, file->path, &base, &edit) != -ENOENT;
}

/* As after a stash, a switch and a pop: the first two are applied, and the last makes a new version. */
static bool has_displaced_users_edit(const struct drafts *drafts, const struct drafted_file *file)
{
    return file->original.mode && !held_version_equal(&file->original, &file->base) &&
           !vouch_is_in_history(drafts->settings.workspace, file->path, &file->original);
}

static void explain_held(struct drafts *drafts, struct strv *notes)
{
    AUTO_STRV struct strv held = {0}, displaced = {0};
    bool are_copied = true;
    for (struct draft *draft = drafts->list; draft; draft = draft->next) {
        size_t position = 0;
        for (const struct drafted_file *file; (file = table_next(&draft->files, &position));) {
            if (!is_still_held(drafts, file))
                continue;
            strv_add(&held, file->path);
            if (!has_displaced_users_edit(drafts, file))
                continue;
            strv_add(&displaced, file->path);
            are_copied &= held_set_aside(&drafts->quarantine, file->path, &file->original) == 0;
        }
    }
    strv_sort(&held);
    held_note(&held, notes);
    AUTO_FREE char *where = xformat("The held edits may have them. The files as they were are in %s.",
                                    drafts->quarantine.folder ?: "");
    quarantine_note_paths(
        notes, "The call took the operator's uncommitted changes out of these files", &displaced,
        are_copied ? where : "The held edits may have them. Not every file could be copied.");
}

int drafts_finish(struct drafts *drafts, struct strv *notes, struct error *error)
{
    for (struct draft *draft = drafts->list; draft; draft = draft->next) {
        settle(drafts, draft, true);
        if (draft->made_folder)
            remove_empty_folders(draft);
    }
    /* One in which the call has put other files is its work. */
    for (size_t i = drafts->made_folders.count; i-- > 0;) {
        const char *folder = drafts->made_folders.items[i];
        AUTO_CLOSE int parent = nofollow_open_parent(AT_FDCWD, folder, NULL);
        if (unlinkat(parent, path_name(folder), AT_REMOVEDIR) < 0)
            drafts->settings.applied(drafts->settings.context, folder);
    }
    drafts_offer_removals(drafts);
    STRV_FOREACH (folder, &drafts->removed_folders)
        remove_empty_above(drafts, folder);
    explain_held(drafts, notes);
    unheld_explain(drafts, notes);
    AUTO_FREE char *where =
        xformat("Undo does not bring them back, so copies are in %s.", drafts->quarantine.folder ?: "");
    quarantine_note_paths(notes, "The call moved or removed these held new files", &drafts->set_aside, where);
    strv_add_all(notes, &drafts->notes);
    if (drafts->error.code)
        *error = drafts->error;
    return -drafts->error.code;
}

void drafts_free(struct drafts *drafts)
{
    if (!drafts)
        return;
    for (struct draft *draft; (draft = drafts->list); draft_free(draft))
        drafts->list = draft->next;
    strv_free(&drafts->removed_folders);
    strv_free(&drafts->entered);
    strv_free(&drafts->set_aside);
    strv_free(&drafts->made_folders);
    strv_free(&drafts->notes);
    quarantine_close(&drafts->quarantine);
    free(drafts);
}
