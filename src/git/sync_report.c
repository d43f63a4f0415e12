/* Keeps what did not cross, and says so. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/path.h"
#include "base/text.h"
#include "git/appearance.h"
#include "git/sync_state.h"

#define STEP "land git changes"
#define NAMED_REF_LIMIT 8
#define RESCUED "refs/stile/rescued/"
#define RESCUED_DIGITS 10

/* The ref that keeps a refused change's commit, to be freed, or NULL if it has none. */
static char *rescue_name(const struct git_change *change)
{
    bool is_head =
        change->kind == GIT_STATE && text_equal(path_name(change->path), "HEAD") && change->skipped;
    bool is_ref = change->kind == GIT_REF && change->refusal &&
                  (text_after(change->path, "refs/") || text_equal(change->path, "HEAD"));
    const char *value = buf_text(&change->private.bytes);
    return (is_ref || is_head) && git_object_name_length(value)
               ? xformat(RESCUED "commit-%.*s", RESCUED_DIGITS, value)
               : NULL;
}

static const struct git_change *first_refusal(const struct git_sync *sync)
{
    SYNC_FOREACH(change, sync)
    if (change->refusal)
        return change;
    return NULL;
}

static int write_rescue(struct git_sync *sync, const struct git_change *rescue)
{
    if (sync->format.reftable)
        return sync_update_ref(sync, rescue);
    int r = git_lock_take(&sync->locks, rescue->path);
    if (r == 0 && (r = git_lock_fill(&sync->locks, rescue->path, &rescue->private.bytes, NULL, true)) == 0)
        r = git_lock_commit(&sync->locks, rescue->path);
    return r < 0 ? error_from(&sync->error, r, "", "cannot write %s", rescue->path) : 0;
}

static void list_new_stashes(const struct git_sync *sync, struct strv *commits)
{
    const struct git_seen *log = table_get(&sync->seen, GIT_STASH_LOG);
    AUTO_STRV struct strv lines = {0};
    strv_split(&lines, log ? buf_text(&log->private.bytes) : "", '\n');
    for (size_t i = lines.count; log && i-- > 0;) {
        const char *second = text_after(lines.items[i] + git_object_name_length(lines.items[i]), " ");
        AUTO_FREE char *commit = second ? xstrndup(second, git_object_name_length(second)) : NULL;
        if (commit && !strstr(buf_text(&log->base.bytes), commit))
            strv_add(commits, commit);
    }
}

/* The ref names only the newest of the call's stashes. Each of the others becomes a refused change too. */
static int add_older_stashes(struct git_sync *sync)
{
    const struct git_change *stash = sync_find(sync, GIT_STASH);
    AUTO_STRV struct strv commits = {0}, missing = {0};
    if (!stash || !stash->refusal || !stash->private.present)
        return 0;
    /* These outlive the array of changes. */
    const char *newest = stash->private.bytes.data, *refusal = stash->refusal;
    int r = sync->format.reftable ? sync_reftable_list_new_stashes(sync, stash, &commits) : 0;
    list_new_stashes(sync, &commits);
    if (r < 0 || (r = git_find_missing(&sync->store, &commits, &missing, &sync->error)) < 0)
        return r;
    STRV_FOREACH (commit, &commits) {
        AUTO_FREE char *value = xformat("%s\n", commit);
        if (strlen(commit) != 2 * sync->format.hash_size || text_equal(value, newest) ||
            strv_has(&missing, commit))
            continue;
        sync_add_ref(sync, GIT_STASH, NULL, value, 0);
        sync_refuse(&sync->changes[sync->count - 1], "%s", refusal);
    }
    return 0;
}

int sync_rescue(struct git_sync *sync)
{
    if (!first_refusal(sync))
        return 0;
    int r = add_older_stashes(sync);
    if (r < 0)
        return r;
    SYNC_FOREACH(change, sync)
    {
        AUTO_FREE char *name = rescue_name(change);
        struct git_seen *seen = table_get(&sync->seen, change->path);
        r = name ? write_rescue(sync, &(struct git_change){name, GIT_REF, .private = change->private}) : 0;
        if (r < 0)
            return r;
        if (seen && change->skipped)
            seen->worth_keeping = true;
    }
    return 0;
}

static int keep_objects(struct git_sync *sync, int folder)
{
    const struct workspace *workspace = sync->quarantine->workspace;
    /* Under another name, so that no git takes the folder for a repository and obeys its config. */
    if (sync->moment != GIT_AFTER && renameat(sync->private, "objects", folder, "unlanded-objects") == 0)
        return 0;
    return nofollow_copy_tree(sync->private, "objects", folder, "unlanded-objects",
                              &(struct owner){workspace->uid, workspace->gid, S_IRWXU});
}

static int keep_module(struct git_sync *sync, int folder, const char *path)
{
    const struct workspace *workspace = sync->quarantine->workspace;
    const struct owner owner = {workspace->uid, workspace->gid, S_IRWXU};
    AUTO_FREE char *objects = path_join(path, "objects"), *kept = path_join(path, "unlanded-objects");
    int r = nofollow_make_folder(folder, path, &owner);
    if (r == 0)
        r = nofollow_copy_tree(sync->private, objects, folder, kept, &owner);
    return r == -ENOENT ? 0 : r;
}

/* Returns where the files are, to be freed. */
static char *keep(struct git_sync *sync, bool failed)
{
    AUTO_FREE char *place = quarantine_place(sync->quarantine, "unlanded-git");
    int r = place ? folder_make(AT_FDCWD, place, S_IRWXU) : -ENOSPC;
    AUTO_CLOSE int folder = r < 0 ? r : nofollow_open_folder(AT_FDCWD, place);
    size_t position = 0;
    r = folder < 0 ? folder : 0;
    for (const struct git_seen *seen; r == 0 && (seen = table_next(&sync->seen, &position));)
        if (seen->private.present && (failed || seen->worth_keeping))
            r = sync_put(sync, folder, seen->path, &seen->private);
    STRV_FOREACH (path, &sync->unlanded_modules)
        r = r < 0 ? r : keep_module(sync, folder, path);
    if (r == 0 && !sync->objects_crossed && sync->private >= 0)
        r = keep_objects(sync, folder);
    if (r == 0)
        return TAKE(place);
    quarantine_fail(sync->quarantine, r, sync->private_path);
    return xstrdup(sync->private_path);
}

static void fail(struct git_sync *sync, int code, const char *how_many, const char *why, const char *kept)
{
    struct quarantine *quarantine = sync->quarantine;
    AUTO_FREE char *cause =
        xformat("%sthe call's changes to %s did not land: %s", how_many, sync->common, why);
    AUTO_FREE char *shown = text_visible(cause);
    if (quarantine->error.code) {
        quarantine_note(quarantine, "Also, %s. They are kept in %s.", cause, kept);
        return;
    }
    error_set(&quarantine->error, code, STEP, "%s", shown);
    error_remedy(&quarantine->error, "They are kept in %s", kept);
}

/* With the old value, the command fails if the user has moved the ref since. */
static void write_replacement(const struct git_sync *sync, const struct git_change *change,
                              const char *rescue, struct buf *command)
{
    const char *old = buf_text(&change->base.bytes);
    buf_add_text(command, "git update-ref ");
    text_add_quoted(command, change->path);
    buf_format(command, " %s", rescue);
    if (change->rewrites && git_object_name_length(old))
        buf_format(command, " %.*s", (int)git_object_name_length(old), old);
    if (!change->site)
        return;
    AUTO_FREE char *head = path_join(change->site, "HEAD");
    if (sync_find(sync, head)) {
        buf_add_text(command, " && git symbolic-ref HEAD ");
        text_add_quoted(command, change->path);
    }
    buf_add_text(command, " && git reset -q");
}

static void name_rescue(struct git_sync *sync, const struct git_change *change, const char *rescue)
{
    const char *branch = text_after(change->path, "refs/heads/"), *effect = "";
    AUTO_BUF struct buf command = {0};
    if (text_equal(change->path, GIT_STASH)) {
        buf_format(&command, "git stash store %s", rescue);
    } else if (change->site && !change->rewrites) {
        /* The call's files are in the work tree already. Staged, they do not stand in the way of the merge.
         */
        buf_format(&command, "git diff --binary HEAD...%s | git apply --cached; git merge --autostash %s",
                   rescue, rescue);
    } else if (branch && !change->rewrites) {
        buf_add_text(&command, "git switch ");
        text_add_quoted(&command, branch);
        buf_format(&command, " && git merge %s", rescue);
    } else if (text_after(change->path, "refs/notes/") && !change->rewrites) {
        buf_add_text(&command, "git notes --ref ");
        text_add_quoted(&command, change->path);
        buf_format(&command, " merge -s union %s", rescue);
    } else {
        write_replacement(sync, change, rescue, &command);
        effect = change->site
                     ? " That replaces your value, leaves the files as they are, and unstages all changes."
                     : " That replaces your value.";
    }
    bool is_elsewhere = change->site && change->site[0] && change->tree;
    quarantine_note(
        sync->quarantine, "In the call, %s became %.*s, which %s keeps. To bring it in%s%s: `%s`%s",
        change->path, (int)git_object_name_length(change->private.bytes.data), change->private.bytes.data,
        rescue, is_elsewhere ? ", run this in " : "", is_elsewhere ? change->tree : "", command.data, effect);
}

static void name_refs(struct git_sync *sync, bool failed)
{
    size_t named = 0;
    SYNC_FOREACH(change, sync)
    {
        AUTO_FREE char *rescue = failed ? NULL : rescue_name(change);
        bool lost = failed && change->kind == GIT_REF && change->private.present && !change->optional;
        if ((!rescue && !lost) || named++ >= NAMED_REF_LIMIT)
            continue;
        if (rescue)
            name_rescue(sync, change, rescue);
        else
            quarantine_note(sync->quarantine, "In the call, %s became %.*s.", change->path,
                            (int)change->private.bytes.length - 1, change->private.bytes.data);
    }
}

void sync_report(struct git_sync *sync)
{
    const struct error failure = sync->error;
    const struct git_change *refused = failure.code ? NULL : first_refusal(sync);
    AUTO_FREE char *kept = failure.code || refused || sync->dropped.count ? keep(sync, failure.code) : NULL;
    AUTO_FREE char *dropped = quarantine_list(&sync->dropped);
    if (failure.code || refused) {
        fail(sync, refused ? EBUSY : failure.code, refused ? "some of " : "",
             refused ? refused->refusal : failure.cause, kept);
        name_refs(sync, failure.code);
    }
    if (failure.code)
        return;
    STRV_FOREACH (note, &sync->news)
        quarantine_note(sync->quarantine, "%s", note);
    if (sync->dropped.count)
        quarantine_note(
            sync->quarantine,
            "Some changes to %s were dropped, as only what cannot make the host's git run code or misread "
            "history gets through: %s. The call's version is in %s.",
            sync->common, dropped, kept);
    if (sync->dropped_setting && sync->dropped.count)
        quarantine_note(sync->quarantine,
                        "To keep a setting for calls only, make it with `git config --global`.");
}

void sync_report_no_room(struct git_sync *sync)
{
    struct quarantine *quarantine = sync->quarantine;
    AUTO_FREE char *cause =
        xformat("the call's changes to %s have not landed yet, for lack of disk space: %s", sync->common,
                sync->error.cause);
    AUTO_FREE char *shown = text_visible(cause);
    error_set(&quarantine->error, ENOSPC, STEP, "%s", shown);
    error_remedy(&quarantine->error, "Free some space. They are kept in %s, and the next call lands them",
                 sync->private_path);
    quarantine->unsafe = true;
}
