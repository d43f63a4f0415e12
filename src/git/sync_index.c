/* stile reads an index, and leaves writing one to git. */
#include <errno.h>
#include <fcntl.h>
#include <sodium.h>
#include <string.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/path.h"
#include "base/text.h"
#include "git/adopt.h"
#include "git/index.h"
#include "git/sync_state.h"

#define DRAFT "index-draft"

/* Has git change a copy of an index, and puts the result in its place. Its time stays, since git compares
 * that with the entries' to find files that changed within one clock tick. */
int sync_update_index(struct git_sync *sync, struct git_file *index, const char *option,
                      const struct buf *input)
{
    const struct workspace *workspace = sync->quarantine->workspace;
    AUTO_FREE char *draft = path_join(sync->place, DRAFT);
    AUTO_GIT_FILE struct git_file result = {0};
    struct git_store store = sync->store;
    store.index_folder = draft;
    int place = sync->place_folder, r = tree_remove(place, DRAFT);
    if (r == 0)
        r = nofollow_make_folder(place, DRAFT, &(struct owner){workspace->uid, workspace->gid, S_IRWXU});
    AUTO_CLOSE int folder = r < 0 ? r : nofollow_open_folder(place, DRAFT);
    if (folder < 0)
        return error_from(&sync->error, folder, "", "cannot make %s", draft);
    const char *arguments[] = {"update-index", "-z", option,
                               text_equal(option, "--index-info") ? NULL : "--stdin", NULL};
    if ((r = sync_put(sync, folder, "index", index)) == 0 &&
        (r = git_ask(&store, arguments, input, NULL, &sync->error)) == 0 &&
        (r = sync_read(sync, folder, "index", &result)) == 0) {
        result.time = index->time;
        git_file_copy(index, &result);
    }
    (void)!tree_remove(place, DRAFT);
    return r;
}

/* What a call changed in an index. */
struct review {
    struct git_sync *sync;
    const char *tree;
    size_t count;
    struct buf assumed, skipped; /* newly marked paths, each ended by a NUL */
    struct strv covered, stale, hidden;
};

static void review_free(struct review *review)
{
    buf_free(&review->assumed);
    buf_free(&review->skipped);
    strv_free(&review->covered);
    strv_free(&review->stale);
    strv_free(&review->hidden);
}

/* A held new file has no cover. */
static void note_new_file(const struct review *review, const struct git_entry *entry)
{
    const struct git_sync *sync = review->sync;
    AUTO_FREE char *path =
        entry && (sync->shown->count || sync->missed->count) ? path_join(review->tree, entry->path) : NULL;
    if (path && (strv_has(sync->shown, path) || strv_has(sync->missed, path)))
        strv_add_once(&sync->memory->staged, path);
}

static void review_entry(void *context, const struct git_entry *before, const struct git_entry *after)
{
    struct review *review = context;
    const char *name = after ? after->path : before->path;
    review->count++;
    sync_note_staged(review->sync, before, after);
    if (after && after->assumed && !(before && before->assumed))
        buf_add(&review->assumed, name, strlen(name) + 1);
    if (after && after->skipped && !(before && before->skipped))
        buf_add(&review->skipped, name, strlen(name) + 1);
    note_new_file(review, after);
    if (!path_within(name, &review->covered) ||
        (before && after && memcmp(before->object, after->object, review->sync->format.hash_size) == 0))
        return;
    struct stat status;
    AUTO_FREE char *path = path_join(review->tree, name);
    /* One that `git reset` put back has no time. */
    if (after ? after->modified != 0 : lstat(path, &status) == 0)
        strv_add_once(&review->sync->memory->staged, path);
    if (strv_has(&review->sync->explained, path))
        return;
    /* An entry that `git add` made has the file's time. One that a checkout failed to write does not. */
    if (path_within(path, &review->sync->quarantine->workspace->hidden))
        strv_add_once(&review->hidden, name);
    else if (!after || lstat(path, &status) < 0 || (uint32_t)status.st_mtime != after->modified)
        strv_add_once(&review->stale, name);
}

static void note_covered_files(struct git_sync *sync, const struct review *review)
{
    AUTO_FREE char *stale = quarantine_list(&review->stale), *hidden = quarantine_list(&review->hidden);
    if (review->stale.count && !sync->cleanup->is_mediated)
        strv_format(
            &sync->news,
            "git now expects another version of a protected file, which stayed as it was: %s. "
            "`git diff` shows the difference; `git checkout -- PATH`, as a command of its own, updates it. "
            "If the call went on to `git commit -a`, it committed the old version. Under --mediate, a "
            "script's git can update such a file.",
            stale);
    if (review->hidden.count)
        strv_format(
            &sync->news,
            "git may have staged or committed a hidden file as empty or deleted, since it looks so in "
            "the call: %s. The file itself is unchanged. Check the commit, and name a file that git should "
            "not "
            "track in .gitignore.",
            hidden);
}

static void add_beneath(struct strv *into, const struct strv *paths, const char *tree)
{
    STRV_FOREACH (path, paths) {
        const char *inner = path_beneath(path, tree);
        if (inner && inner[0])
            strv_add(into, inner);
    }
}

/* 1 if the call left its work tree a sparse checkout. */
static int is_sparse(struct git_sync *sync, const char *site)
{
    AUTO_GIT_FILE struct git_file shared = {0}, own = {0};
    AUTO_FREE char *path = path_join(site, "config.worktree");
    int r;
    if (sync_has_marks(sync))
        return sync_host_is_sparse(sync, site);
    if ((r = sync_read_private(sync, "config", &shared)) < 0 || (r = sync_read_private(sync, path, &own)) < 0)
        return r;
    return git_settings_are_sparse(&shared.bytes, &own.bytes);
}

/* These marks would hide the user's own edits from the host's git. */
static int remove_marks(struct git_sync *sync, struct git_change *change, const struct review *review,
                        bool comparable)
{
    int r = 0, sparse = review->skipped.length ? is_sparse(sync, change->site) : 1;
    if (sparse < 0 || (sparse && !review->assumed.length))
        return sparse < 0 ? sparse : 0;
    if (!comparable)
        return sync_stop(sync, EPERM, "a split index has new assume-unchanged or skip-worktree marks");
    /* `git sparse-checkout` writes its settings apart from the index. */
    if (sync->moment == GIT_DURING)
        return sync_hold(sync);
    if (review->assumed.length)
        r = sync_update_index(sync, &change->private, "--no-assume-unchanged", &review->assumed);
    if (r == 0 && !sparse)
        r = sync_update_index(sync, &change->private, "--no-skip-worktree", &review->skipped);
    strv_add(&sync->news,
             "The call's assume-unchanged or skip-worktree marks were dropped, since they would hide "
             "edits from `git status`. Set them outside stile.");
    return r;
}

static int adopt_new_gitlinks(struct git_sync *sync, const struct git_change *change,
                              const struct git_index *index)
{
    AUTO_GIT_INDEX struct git_index base = {0};
    if (index->gitlinks.count)
        git_index_parse(&change->base.bytes, sync->format.hash_size, &base);
    for (size_t i = 0; i < index->gitlinks.count; i++) {
        const char *name = index->gitlinks.rows[i].name;
        AUTO_FREE char *tree = path_clean(change->tree, name);
        if (git_table_find(&base.gitlinks, name))
            continue;
        /* Until the call ends, it can write the settings of that repository. */
        if (sync->moment == GIT_DURING)
            return sync_hold(sync);
        if (!git_adopt_gitlink(sync->quarantine, sync->cleanup, tree))
            return sync_stop(sync, EPERM, "the repository in %s may not be linked", tree);
    }
    return 0;
}

/* The entries of a split index are in two files, and git moves them from one to the other. */
static int has_old_marks(struct git_sync *sync, const struct git_change *change)
{
    AUTO_DIR DIR *folder = folder_open(sync->base, change->site[0] ? change->site : ".");
    for (const struct dirent *entry; folder && (entry = folder_next(folder));) {
        AUTO_GIT_FILE struct git_file file = {0};
        AUTO_GIT_INDEX struct git_index index = {0};
        int r = git_rule_find(entry->d_name)->kind == GIT_INDEX
                    ? sync_read(sync, dirfd(folder), entry->d_name, &file)
                    : 0;
        if (r < 0 || (git_index_parse(&file.bytes, sync->format.hash_size, &index) &&
                      (index.assumed || index.skipped)))
            return r < 0 ? r : 1;
    }
    return 0;
}

int sync_check_index(struct git_sync *sync, struct git_change *change)
{
    AUTO_GIT_INDEX struct git_index index = {0};
    AUTO(review_free) struct review review = {sync, change->tree};
    if (!git_index_parse(&change->private.bytes, sync->format.hash_size, &index))
        return sync_stop(sync, EINVAL, "%s is malformed", change->path);
    if (index.unsafe_path)
        return sync_stop(sync, EINVAL, "%s has a path outside the work tree or inside .git", change->path);
    add_beneath(&review.covered, &sync->cleanup->of[CLEANUP_COVERED], change->tree);
    add_beneath(&review.covered, &sync->quarantine->workspace->hidden, change->tree);
    bool comparable = git_index_compare(&change->base.bytes, &change->private.bytes, sync->format.hash_size,
                                        review_entry, &review) &&
                      text_equal(path_name(change->path), "index");
    change->optional = comparable && !review.count && change->base.present;
    if (comparable)
        note_covered_files(sync, &review);
    int r = comparable ? 0 : has_old_marks(sync, change);
    if (r == 0)
        r = remove_marks(sync, change, &review, comparable);
    return r < 0 ? r : adopt_new_gitlinks(sync, change, &index);
}

/* One side's changes. */
struct edits {
    size_t hash_size;
    struct git_table by_path; /* a line for each stage: "+" or "-", mode, object and stage */
    bool special;             /* some cannot be put that way */
};

static void edits_free(struct edits *edits)
{
    git_table_free(&edits->by_path);
}

static void add_edit(void *context, const struct git_entry *before, const struct git_entry *after)
{
    struct edits *edits = context;
    const struct git_entry *entry = after ? after : before;
    char name[2 * 32 + 1];
    sodium_bin2hex(name, sizeof name, entry->object, edits->hash_size);
    edits->special |= entry->assumed || entry->skipped || entry->intended || S_ISDIR(entry->mode);
    git_table_add(&edits->by_path, entry->path,
                  xformat("%c%o %s %u\n", after ? '+' : '-', entry->mode, name, entry->stage));
}

static bool list_edits(const struct git_sync *sync, const struct git_file *before,
                       const struct git_file *after, struct edits *edits)
{
    edits->hash_size = sync->format.hash_size;
    bool known = git_index_compare(&before->bytes, &after->bytes, edits->hash_size, add_edit, edits);
    git_table_sort(&edits->by_path, true);
    return known;
}

bool sync_list_staged(const struct git_sync *sync, const struct git_change *change, struct strv *paths)
{
    AUTO(edits_free) struct edits edits = {0};
    bool known = list_edits(sync, &change->base, &change->private, &edits);
    for (size_t i = 0; i < edits.by_path.count; i++)
        strv_add(paths, edits.by_path.rows[i].name);
    return known;
}

static void write_edits(const struct edits *edits, struct buf *input)
{
    for (const struct git_row *row = edits->by_path.rows;
         row && row < edits->by_path.rows + edits->by_path.count; row++) {
        /* Mode 0 removes every stage of a path, so that comes first. */
        if (strchr(row->value, '-')) {
            buf_format(input, "0 %0*d\t%s", (int)(2 * edits->hash_size), 0, row->name);
            buf_add_char(input, '\0');
        }
        for (const char *line = row->value; (line = strchr(line, '+')); line++) {
            buf_format(input, "%.*s\t%s", (int)strcspn(line + 1, "\n"), line + 1, row->name);
            buf_add_char(input, '\0');
        }
    }
}

static const char *find_clash(const struct edits *own, const struct edits *other)
{
    for (const struct git_row *row = own->by_path.rows; row && row < own->by_path.rows + own->by_path.count;
         row++) {
        const char *theirs = git_table_get(&other->by_path, row->name);
        if (theirs && !text_equal(theirs, row->value))
            return row->name;
    }
    return NULL;
}

int sync_merge_index(struct git_sync *sync, struct git_change *change, const struct git_file *host)
{
    AUTO(edits_free) struct edits outside = {0}, inside = {0};
    AUTO_BUF struct buf input = {0};
    bool known = list_edits(sync, &change->base, host, &outside);
    if (known && !outside.by_path.count)
        return 0;
    known = known && host->present && change->private.present &&
            list_edits(sync, &change->base, &change->private, &inside);
    const char *clash = known ? find_clash(&inside, &outside) : NULL;
    if (clash) {
        sync_refuse(change, "%s was also staged outside the call, with other content", clash);
        return 0;
    }
    if (!known || (inside.special && outside.special)) {
        sync_refuse(change, "%s was also changed outside the call", change->path);
        return 0;
    }
    write_edits(outside.special ? &inside : &outside, &input);
    if (outside.special)
        git_file_copy(&change->private, host);
    return sync_update_index(sync, &change->private, "--index-info", &input);
}
