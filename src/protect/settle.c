#include "protect/settle.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/path.h"
#include "base/text.h"
#include "git/adopt.h"
#include "git/dissociate.h"
#include "git/inspect.h"
#include "git/session.h"
#include "git/worktrees.h"
#include "protect/bare.h"
#include "protect/made_trees.h"
#include "protect/new_trees.h"
#include "protect/plan.h"
#include "protect/planted.h"
#include "protect/removable.h"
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
        /* Another call may have been allowed to create this repository. This call could write to it, so it is
         * checked again. */
        if ((may_stay || quarantine_is_marked(quarantine->workspace, &identity, MARK_KEPT)) &&
            git_adopt(quarantine, cleanup, found, &identity))
            return;
        why = may_stay ? "is not a repository of its own"
                       : "this call had no right to make a repository (--grant git:write)";
    }
    if (text_equal(found, path) && new_trees_is_plain_jj_target(quarantine->workspace, path))
        return;
    /* jj writes "type" beside it, and cannot use that store without it. */
    if (text_ends_with(path, "/" JJ_TARGET) && faccessat(parent, "type", F_OK, AT_SYMLINK_NOFOLLOW) == 0 &&
        !quarantine->error.code) {
        error_set(&quarantine->error, EPERM, "keep a new jj repository",
                  "its git folder is not the workspace's own .git, so jj on the host cannot use it");
        error_remedy(&quarantine->error,
                     "Remove .jj, and run `jj git init --colocate` at the top of the workspace");
    }
    if (text_equal(path_name(path), ".git") || text_equal(path_name(path), "HEAD"))
        quarantine_evict(quarantine, parent, found, &identity, why);
    else
        planted_take(quarantine, parent, found, &identity, why);
}

/* Folders first, since a ".git" file stays only with the repository that it leads to. */
static void clear_repositories(struct quarantine *quarantine, const struct cleanup *cleanup,
                               const struct strv *paths)
{
    for (int files = 0; files < 2; files++) {
        STRV_FOREACH (path, paths) {
            struct identity identity;
            AUTO_FREE char *tree = path_parent(path);
            bool is_file = identity_read(AT_FDCWD, path, &identity) == 0 && identity.type == S_IFREG;
            if (is_file == files && !strv_has(&quarantine->new_trees, tree))
                clear(quarantine, cleanup, path, true, "is protected");
        }
    }
}

/* A ".git" file may have been adopted before the index that it leads to had landed. */
static void recheck_pointers(struct quarantine *quarantine, const struct cleanup *cleanup)
{
    STRV_FOREACH (tree, &quarantine->new_trees) {
        struct identity identity;
        AUTO_FREE char *entry = path_join(tree, ".git");
        if (identity_read(AT_FDCWD, entry, &identity) == 0 && identity.type == S_IFREG)
            clear(quarantine, cleanup, entry, true, "is protected");
    }
}

/* Without an index of the tree, no mount covers a repository that an earlier call made, or pins the way to
 * it. */
static void recheck_made_trees(struct quarantine *quarantine, const struct cleanup *cleanup)
{
    AUTO_STRV struct strv trees = {0};
    made_trees_remember(quarantine->workspace, &cleanup->of[CLEANUP_MOVED_TREE]);
    if (cleanup->of[CLEANUP_SURVEY].count || cleanup->of[CLEANUP_MEDIATED].count || cleanup->is_mediated)
        made_trees_recall(quarantine->workspace, &trees);
    STRV_FOREACH (tree, &trees) {
        struct identity identity;
        AUTO_FREE char *entry = path_join(tree, ".git"), *found = NULL;
        if (path_within(entry, &cleanup->of[CLEANUP_SURVEY]) &&
            !path_within(entry, &cleanup->of[CLEANUP_NAME_KNOWN]) &&
            !strv_has(&quarantine->new_trees, tree) && git_settings_changed_since(entry, quarantine->since))
            clear(quarantine, cleanup, entry, true, "is protected");
        AUTO_CLOSE int parent = path_within(entry, &cleanup->of[CLEANUP_WRITABLE]) &&
                                        git_pointer_is_diverted(quarantine->workspace, entry)
                                    ? quarantine_find(entry, &found, &identity)
                                    : -1;
        if (parent >= 0 && text_equal(found, entry))
            quarantine_evict(quarantine, parent, entry, &identity,
                             "now leads through a symbolic link, to settings that stile cannot vouch for");
    }
}

static int conclude(struct quarantine *quarantine, struct error *error)
{
    planted_offer(quarantine);
    quarantine_close(quarantine);
    if (quarantine->error.code)
        *error = quarantine->error;
    return -quarantine->error.code;
}

/* `found` are the HEADs in changed folders that a search of the tree came across. */
static void settle_bare(struct quarantine *quarantine, const struct cleanup *cleanup,
                        const struct strv *found)
{
    const struct workspace *workspace = quarantine->workspace;
    const struct strv *lists = cleanup->of;
    AUTO_STRV struct strv made = {0}, known = {0}, touched = {0}, borrowers = {0};
    strv_add_all(&made, &lists[CLEANUP_BARE_MADE]);
    strv_add_all(&touched, &lists[CLEANUP_BARE_TOUCHED]);
    strv_add_all(&borrowers, &lists[CLEANUP_BORROWER]);
    STRV_FOREACH (head, found) {
        AUTO_FREE char *folder = path_parent(head);
        strv_add(&borrowers, folder);
        if (bare_may_be_head(workspace, head) &&
            (git_was_made_since(folder, quarantine->since) || bare_was_made_elsewhere(workspace, head)))
            strv_add(&made, head);
    }
    if (lists[CLEANUP_SURVEY].count || lists[CLEANUP_BARE_KNOWN].count)
        bare_list_known(workspace, &known);
    /* Another folder has taken its place, in which an index may see nothing new. */
    STRV_FOREACH (head, &lists[CLEANUP_BARE_KNOWN])
        if (!strv_has(&known, head) && path_within(head, &lists[CLEANUP_WRITABLE]))
            strv_add_once(&made, head);
    STRV_FOREACH (head, &known)
        if (path_within(head, &lists[CLEANUP_WRITABLE]) && !path_within(head, &lists[CLEANUP_NAME_KNOWN]))
            strv_add(&touched, head);
    STRV_FOREACH (folder, &borrowers)
        git_dissociate(quarantine, cleanup, folder);
    bare_settle(quarantine, &made, &touched);
}

int protection_settle(const struct workspace *workspace, const struct cleanup *cleanup,
                      struct journal *journal, const struct git_step *git, struct strv *notes,
                      struct error *error)
{
    struct quarantine quarantine = {.workspace = workspace, .notes = notes, .since = journal->begun};
    AUTO_STRV struct strv planted = {0};
    strv_add_all(&planted, &cleanup->of[CLEANUP_ABSENT]);
    root_names_find_new(cleanup, &quarantine, &planted);
    removable_find_changed(cleanup, &quarantine, &planted);
    STRV_FOREACH (path, &planted)
        clear(&quarantine, cleanup, path, false, "is protected");
    if (git)
        git->run(git->context, &quarantine);
    else
        git_recover(&quarantine, cleanup, journal);
    recheck_pointers(&quarantine, cleanup);
    AUTO(found_trees_free) struct found_trees found = {0};
    strv_add_all(&found.repositories, &cleanup->of[CLEANUP_NEW_GIT]);
    new_trees_find(&quarantine, cleanup, &found);
    clear_repositories(&quarantine, cleanup, &found.repositories);
    made_trees_remember(workspace, &found.earlier);
    recheck_made_trees(&quarantine, cleanup);
    STRV_FOREACH (tree, &quarantine.new_trees)
        new_trees_clean(&quarantine, cleanup, tree);
    made_trees_remember(workspace, &quarantine.new_trees);

    STRV_FOREACH (root, &cleanup->of[CLEANUP_NOT_BARE]) {
        AUTO_FREE char *head = path_join(root, "HEAD");
        if (git_looks_bare(root))
            clear(&quarantine, cleanup, head, false, "would make git take its folder for a repository");
    }
    settle_bare(&quarantine, cleanup, &found.heads);
    if (git && !quarantine.unsafe)
        journal_finish(journal);
    else
        journal_close(journal, !quarantine.unsafe);
    return conclude(&quarantine, error);
}

static bool is_in_tree_of(const char *path, const struct strv *repositories,
                          const struct workspace *workspace)
{
    STRV_FOREACH (repository, repositories) {
        AUTO_FREE char *tree = path_parent(repository);
        if (path_beneath(path, tree) && !strv_has(&workspace->roots, tree))
            return true;
    }
    return false;
}

/* The call's own clean-up is over, so what is protected at the top of the roots now is not its work. Its git
 * folders are listed without their work trees, and so are not synced again. */
static void list_older(const struct workspace *workspace, const struct strv *new_repositories,
                       struct cleanup *cleanup)
{
    AUTO_PROTECT_PLAN struct protect_plan plan = {0};
    if (protect_plan_make(&(struct protection_request){workspace, .write = true, .indexed = true}, NULL,
                          &plan, &(struct error){0}) < 0)
        return;
    for (const struct protect_entry *entry = plan.entries; entry && entry < plan.entries + plan.entry_count;
         entry++)
        if (entry->kind == ENTRY_PROTECTED && !is_in_tree_of(entry->path, new_repositories, workspace))
            strv_add(&cleanup->of[CLEANUP_NAME_KNOWN], entry->path);
    for (size_t i = 0; i < plan.repository_count; i++)
        if (!is_in_tree_of(plan.repositories[i].common, new_repositories, workspace))
            strv_add_once(&cleanup->of[CLEANUP_SYNC], plan.repositories[i].common);
}

int protection_settle_bare(const struct workspace *workspace, struct cleanup *seen, int64_t since,
                           struct strv *notes, struct error *error)
{
    struct quarantine quarantine = {.workspace = workspace, .notes = notes, .since = since};
    if (seen->of[CLEANUP_BORROWER].count)
        list_older(workspace, &(struct strv){0}, seen);
    settle_bare(&quarantine, seen, &(struct strv){0});
    return conclude(&quarantine, error);
}

int protection_settle_repositories(const struct workspace *workspace, const struct strv *may_stay,
                                   const struct strv *others, struct strv *notes, struct error *error)
{
    AUTO_CLEANUP struct cleanup cleanup = {0};
    strv_add_all(&cleanup.of[CLEANUP_NEW_GIT], may_stay);
    strv_add_all(&cleanup.of[CLEANUP_ABSENT], others);
    list_older(workspace, may_stay, &cleanup);
    /* What cannot be finished here, a later stile takes over from the journal. On a full disk there is none.
     */
    struct journal journal = {.fd = -1};
    if (journal_open(&journal, workspace, error) == 0 && journal_append(&journal, &cleanup, error) < 0)
        journal_close(&journal, true);
    return protection_settle(workspace, &cleanup, &journal, NULL, notes, error);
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
        if (protection_settle(workspace, &cleanup, &journal, NULL, &found, &error) < 0)
            strv_add_owned(&found, error_message(&error));
        STRV_FOREACH (note, &found)
            strv_format(notes, "From an earlier call that was cut short: %s", note);
    }
}
