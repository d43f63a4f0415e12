/* A mount cannot make a name look absent, nor stand where there is none. So a file that the call removed is
 * shown as a socket, which `test -f` passes over, and a new one is not shown until it is applied. For a
 * new folder, an empty one is made on the host. */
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
#include "base/table.h"
#include "base/text.h"
#include "protect/held.h"
#include "protect/held_view.h"
#include "protect/new_trees.h"
#include "sandbox/permissions.h"

#define STEP "hold a change to a protected file"
#define ITEM "item"
#define REMOVED "removed"
#define QUIET_TIME (100 * MILLISECOND)
/* For one call. */
#define DRAFTED_BYTES_MAX (64 * MIB)
#define DRAFTED_FILES_MAX 4096
#define MOUNTS_MAX 4096

struct drafted_file {
    /* What the host had at first; what it has, as far as is known; and the copy, as last offered. */
    struct held_version original, base, offered;
    int64_t host_changed, copy_changed; /* ctimes then */
    bool is_unseen;                     /* the copy began as an edit that the call's view did not show */
    size_t counted;                     /* its largest size, and one for being there */
    bool is_held, is_held_removal; /* of the call's own edit; the second only while the host has the file */
    char path[];
};

struct draft {
    char *path, *place; /* ITEM in the place is the copy */
    int folder;         /* that place */
    struct table files;
    struct identity shown, beneath; /* what is mounted, and on which of the host's files */
    bool is_shown, made_folder;
    bool kept_parent; /* the call tried to remove the folder above, and the stand-in was in the way */
    struct draft *next;
};

struct drafts {
    struct drafts_settings settings;
    struct draft *list;
    size_t count, bytes, files, mounts;
    int64_t last_write;
    struct strv removed_folders, notes;
    struct quarantine quarantine; /* for the edits that the call's replace */
    struct error error;           /* the first failure */
};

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

static struct identity identity_of(int dir, const char *path)
{
    struct identity identity;
    return identity_read(dir, path, &identity) == 0 ? identity : (struct identity){0};
}

static void copy_version(struct held_version *into, const struct held_version *from)
{
    held_version_free(into);
    into->mode = from->mode;
    buf_add(&into->bytes, buf_text(&from->bytes), from->bytes.length);
}

/* Relative to the draft's place, and to be freed. */
static char *copy_path(const struct draft *draft, const char *path)
{
    return xformat(ITEM "%s", path + strlen(draft->path));
}

static int make_folder(const struct drafts *drafts, int dir, const char *path)
{
    const struct workspace *workspace = drafts->settings.workspace;
    return nofollow_make_folder(dir, path, &(struct owner){workspace->uid, workspace->gid, 0755});
}

static struct drafted_file *find_file(struct draft *draft, const char *path)
{
    struct drafted_file *file = table_get(&draft->files, path);
    if (!file) {
        file = xalloc(sizeof *file + strlen(path) + 1);
        memcpy(file->path, path, strlen(path));
        table_put(&draft->files, file->path, file);
    }
    return file;
}

/* A folder in the place of a file counts as no file. */
static int read_version(int dir, const char *path, struct held_version *version)
{
    return identity_of(dir, path).type == S_IFDIR ? 0 : held_version_read(dir, path, version);
}

/* With the command's permissions, since the copy will be its own. */
static int read_host(const struct drafts *drafts, const struct draft *draft, const char *path,
                     struct held_version *version)
{
    const struct workspace *workspace = drafts->settings.workspace;
    struct permissions *own;
    AUTO_CLOSE int parent = nofollow_open_parent(AT_FDCWD, draft->path, NULL);
    if (parent < 0)
        return parent == -ENOENT || parent == -ENOTDIR ? 0 : parent;
    int r = permissions_lower(workspace->uid, workspace->gid, &own, &(struct error){0});
    if (r == 0)
        r = read_version(parent, path + (path_name(draft->path) - draft->path), version);
    permissions_restore(own);
    return r;
}

/* The supervisor keeps each version in memory. */
static int count(struct drafts *drafts, struct drafted_file *file, const struct held_version *version)
{
    size_t more = version->bytes.length < file->counted ? 0 : version->bytes.length + 1 - file->counted;
    if (drafts->files + !file->counted > DRAFTED_FILES_MAX || drafts->bytes + more > DRAFTED_BYTES_MAX)
        return -EFBIG;
    drafts->files += !file->counted;
    drafts->bytes += more;
    file->counted += more;
    return 0;
}

static int seed_file(struct drafts *drafts, struct draft *draft, const char *path)
{
    const struct workspace *workspace = drafts->settings.workspace;
    struct drafted_file *file = find_file(draft, path);
    AUTO_FREE char *copy = copy_path(draft, path);
    int r = read_host(drafts, draft, path, &file->base);
    if (r < 0 || (r = count(drafts, file, &file->base)) < 0)
        return r;
    copy_version(&file->original, &file->base);
    if (!held_get_current(workspace, path, &file->base, &file->offered))
        copy_version(&file->offered, &file->base);
    return held_version_write(workspace, draft->folder, copy, &file->offered);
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
        AUTO_FREE char *copy = copy_path(draft, path);
        r = r < 0                                 ? r
            : text_equal(path_name(path), ".git") ? -EPERM
                                                  : make_folder(drafts, draft->folder, copy);
    }
    STRV_FOREACH (path, &listing.files)
        r = r < 0 ? r : seed_file(drafts, draft, path);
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

static bool is_in_view(const struct drafts *drafts, const struct drafted_file *file)
{
    AUTO_HELD_VERSION struct held_version seen = {0};
    if (!file->offered.mode || held_version_equal(&file->offered, &file->base))
        return true;
    struct stat status;
    AUTO_CLOSE int fd = root_open(sandbox_root(drafts->settings.sandbox), file->path, O_RDONLY | O_NONBLOCK);
    if (fd < 0 || fstat(fd, &status) < 0 || !S_ISREG(status.st_mode))
        return false;
    seen.mode = status.st_mode;
    return fd_read_all(fd, HELD_SIZE_LIMIT, &seen.bytes) == 0 && held_version_equal(&seen, &file->offered);
}

int drafts_open(struct drafts *drafts, const char *top, const char *path, bool creates, char **name)
{
    bool is_new = !find_draft(drafts, path);
    if (is_new && add_draft(drafts, top) < 0)
        return -EROFS;
    const struct draft *draft = find_draft(drafts, path);
    struct drafted_file *file = is_new ? table_get(&draft->files, path) : NULL;
    if (file)
        file->is_unseen = !is_in_view(drafts, file);
    AUTO_FREE char *copy = copy_path(draft, path);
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

/* The file as the host had it when the call began, or a new work tree's copy of one that the workspace has.
 * A copy of a symlink may lead to another file. */
static bool needs_no_offer(const struct drafts *drafts, const struct drafted_file *file,
                           const struct held_version *copy)
{
    return held_version_equal(copy, &file->original) ||
           (!file->base.mode && !S_ISLNK(copy->mode) &&
            new_trees_is_copy_of_original(drafts->settings.workspace, file->path, copy));
}

/* After a failure the copy still counts as changed, and is offered again. */
static int offer(struct drafts *drafts, struct drafted_file *file, const struct held_version *host,
                 const struct held_version *copy)
{
    bool applies = held_version_equal(host, &file->base) && !held_version_equal(host, copy) &&
                   needs_no_offer(drafts, file, copy);
    const struct held_change change = {file->path, &file->base,
                                       file->is_unseen ? &file->base : &file->offered, copy};
    int r = applies ? held_version_write(drafts->settings.workspace, AT_FDCWD, file->path, copy) : 0;
    if (r < 0 || (r = held_offer(&drafts->quarantine, &change)) < 0)
        return r;
    copy_version(&file->offered, copy);
    file->is_unseen = false;
    file->is_held = r == HELD_KEPT;
    file->is_held_removal = file->is_held && !copy->mode;
    if (applies || r == HELD_APPLIED)
        drafts->settings.applied(drafts->settings.context, file->path);
    else if (r == HELD_UNCHANGED && !held_version_equal(host, &file->base))
        copy_version(&file->original, host); /* the user has made the same change */
    if (r != HELD_KEPT)
        copy_version(&file->base, copy);
    return 0;
}

static bool is_being_written(const struct draft *draft, const char *path)
{
    AUTO_CLOSE int fd = nofollow_open(draft->folder, path, NULL);
    return fd >= 0 && fd_has_writer(fd);
}

/* Gives the copy what a new call would see. The user may have saved the file, or applied or dropped an edit,
 * or another call may have made one. */
static int follow(const struct drafts *drafts, const struct draft *draft, struct drafted_file *file,
                  const struct held_version *host)
{
    const struct workspace *workspace = drafts->settings.workspace;
    AUTO_FREE char *path = copy_path(draft, file->path);
    AUTO_HELD_VERSION struct held_version edit = {0};
    const struct held_version *shown = held_get_current(workspace, file->path, host, &edit) ? &edit : host;
    bool differs = !held_version_equal(shown, &file->offered);
    /* What is still to be written there was not built on the other. */
    if (differs && is_being_written(draft, path)) {
        file->copy_changed = -1;
        return 0;
    }
    if (!held_version_equal(host, &file->base)) {
        copy_version(&file->original, host);
        copy_version(&file->base, host);
        file->is_held &= !held_version_equal(host, &file->offered);
        file->is_held_removal = false;
    }
    if (!differs)
        return 0;
    file->is_held_removal = false;
    int r = held_version_write(workspace, draft->folder, path, shown);
    if (r == 0)
        copy_version(&file->offered, shown);
    return r;
}

static int settle_file(struct drafts *drafts, struct draft *draft, struct drafted_file *file, bool now)
{
    AUTO_FREE char *path = copy_path(draft, file->path);
    AUTO_HELD_VERSION struct held_version copy = {0}, host = {0};
    int64_t host_changed = identity_of(AT_FDCWD, file->path).changed,
            copy_changed = identity_of(draft->folder, path).changed;
    if (!now && host_changed == file->host_changed && copy_changed == file->copy_changed)
        return 0;
    file->host_changed = host_changed;
    file->copy_changed = copy_changed;
    int r;
    if ((r = read_version(draft->folder, path, &copy)) < 0 || (r = count(drafts, file, &copy)) < 0 ||
        (r = read_host(drafts, draft, file->path, &host)) < 0)
        return r;
    return held_version_equal(&copy, &file->offered) ? follow(drafts, draft, file, &host)
                                                     : offer(drafts, file, &host, &copy);
}

static void add_listed(struct draft *draft, int dir, const char *top)
{
    AUTO_LISTING struct listing listing = {0};
    (void)!listing_add(&listing, dir, top, dir != AT_FDCWD);
    strv_add_all(&listing.files, &listing.others);
    STRV_FOREACH (listed, &listing.files) {
        AUTO_FREE char *path = xformat("%s%s", draft->path, listed + strlen(top));
        find_file(draft, path);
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
        int r = settle_file(drafts, draft, *file, now);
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
    /* What the call itself brought must be gone at once, or its folder could not be removed. */
    const struct drafted_file *file = table_get(&draft->files, draft->path);
    if (!identity_of(draft->folder, ITEM).type && (!file || !file->original.mode))
        settle(drafts, draft, true);
    show(drafts, draft);
    drafts->last_write = clock_now();
}

bool drafts_have(const struct drafts *drafts, const char *path)
{
    return find_draft(drafts, path);
}

void drafts_recheck(struct drafts *drafts)
{
    for (struct draft *draft = drafts->list; draft; draft = draft->next) {
        size_t position = 0;
        for (struct drafted_file *file; (file = table_next(&draft->files, &position));)
            file->copy_changed = -1;
    }
}

void drafts_settle(struct drafts *drafts, bool now)
{
    for (struct draft *draft = drafts->list; draft && (now || clock_now() > drafts->last_write + QUIET_TIME);
         draft = draft->next) {
        settle(drafts, draft, now);
        if (identity_of(AT_FDCWD, draft->path).type)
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
        draft->kept_parent |= text_equal(path_beneath(draft->path, folder), path_name(draft->path));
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
            AUTO_HELD_VERSION struct held_version host = {0};
            int r = read_host(drafts, draft, file->path, &host);
            if (r < 0 || (r = offer(drafts, file, &host, &(struct held_version){0})) < 0)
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

int drafts_finish(struct drafts *drafts, struct strv *notes, struct error *error)
{
    AUTO_STRV struct strv held = {0};
    for (struct draft *draft = drafts->list; draft; draft = draft->next) {
        settle(drafts, draft, true);
        if (draft->made_folder)
            remove_empty_folders(draft);
    }
    drafts_offer_removals(drafts);
    STRV_FOREACH (folder, &drafts->removed_folders)
        remove_empty_above(drafts, folder);
    for (struct draft *draft = drafts->list; draft; draft = draft->next) {
        size_t position = 0;
        for (const struct drafted_file *file; (file = table_next(&draft->files, &position));)
            if (is_still_held(drafts, file))
                strv_add(&held, file->path);
    }
    strv_sort(&held);
    held_note(&held, notes);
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
    strv_free(&drafts->notes);
    quarantine_close(&drafts->quarantine);
    free(drafts);
}
