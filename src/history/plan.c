#include "history/plan.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/path.h"
#include "history/objects.h"
#include "protect/judge.h"

#define STEP "plan the restore"
/* A file that grew by this much may hold a large one, compressed. */
#define GROWTH_SUSPECT (16 * KIB)

struct restore_planner {
    struct history *history;
    struct record *record;
    struct restore_plan *plan;
    struct table arrivals;  /* struct arrival, by inode */
    uint64_t smallest_lost; /* the size of the smallest file that cannot be brought back, or 0 */
    struct error *error;
};

/* A file that the call put somewhere. */
struct arrival {
    char inode[24];
    struct change *change;
};

static struct version *source(const struct restore_planner *planner, struct change *change)
{
    return planner->plan->forward ? &change->before : &change->after;
}

static struct version *target(const struct restore_planner *planner, struct change *change)
{
    return planner->plan->forward ? &change->after : &change->before;
}

static bool alike(const struct version *left, const struct version *right)
{
    return left->mode == right->mode && version_same_content(left, right);
}

/* Makes sure that the store has what is at the path. Returns 1 if so, and 0 if it cannot be read or is beyond
 * the budget. */
static int keep_copy(const struct restore_planner *planner, const char *path, struct version *current)
{
    if (current->flags & VERSION_REPOSITORY)
        return 0;
    struct store *store = &planner->history->store;
    if (!version_has_content(current) ||
        ((current->flags & VERSION_KEPT) && object_verify(store, current) == 0))
        return 1;
    int r = scan_capture(store, path, current);
    if (r == -EDQUOT || r == -EACCES || r == -ENOENT)
        return 0;
    return r < 0 ? error_from(planner->error, r, STEP, "cannot keep a copy of %s", path) : 1;
}

static void note_arrival(struct restore_planner *planner, struct change *change)
{
    if (!version_has_content(source(planner, change)))
        return;
    AUTO_FREE struct arrival *arrival = xalloc(sizeof *arrival);
    snprintf(arrival->inode, sizeof arrival->inode, "%" PRIu64, source(planner, change)->inode);
    arrival->change = change;
    if (!table_get(&planner->arrivals, arrival->inode)) {
        table_put(&planner->arrivals, arrival->inode, arrival);
        arrival = NULL;
    }
}

/* A file that was left out has no copy. If the call only moved it, the copy is made from its new place. */
static int find_moved(const struct restore_planner *planner, struct version *wanted)
{
    struct arrival key;
    snprintf(key.inode, sizeof key.inode, "%" PRIu64, wanted->inode);
    const struct arrival *arrival = table_get(&planner->arrivals, key.inode);
    if (!arrival)
        return 0;
    struct version moved = index_version(&planner->history->index, arrival->change->path);
    int r = version_same_file(&moved, wanted) ? keep_copy(planner, arrival->change->path, &moved) : 0;
    if (r > 0 && version_same_file(&moved, wanted))
        version_take_content(wanted, &moved);
    return r;
}

/* Returns 1 if a folder will be there to hold the path. */
static int plan_parent(struct restore_planner *planner, const char *path, const struct version *child)
{
    struct restore_plan *plan = planner->plan;
    AUTO_FREE char *parent = path_parent(path);
    const struct change *step = changes_get(&plan->steps, parent);
    struct version current = index_version(&planner->history->index, parent);
    if (step || version_is_folder(&current) || !parent[1])
        return version_is_folder(step ? &step->after : &current);
    struct change *change = changes_get(&planner->record->changes, parent);
    bool recorded = change && version_is_folder(target(planner, change));
    if (!plan->force && (!recorded || current.mode))
        return 0;
    struct version folder = {.mode = S_IFDIR | 0755, .uid = child->uid, .gid = child->gid};
    int r = keep_copy(planner, parent, &current);
    if (r > 0)
        r = plan_parent(planner, parent, child);
    if (r <= 0)
        return r;
    if (!recorded)
        change = changes_put(&planner->record->changes, parent, &folder, &folder);
    *source(planner, change) = current;
    changes_put(&plan->steps, parent, &current, target(planner, change));
    return 1;
}

/* Returns 1 if the version can be put in place. */
static int check_target(const struct restore_planner *planner, const char *path, struct version *wanted)
{
    struct store *store = &planner->history->store;
    int r = version_has_content(wanted) && !(wanted->flags & VERSION_KEPT) ? find_moved(planner, wanted) : 0;
    if (r < 0 || !version_is_restorable(wanted))
        return r < 0 ? r : 0;
    r = version_has_content(wanted) ? object_verify(store, wanted) : 0;
    if (r == 0 || planner->plan->force)
        return r == 0;
    (void)error_from(planner->error, r, STEP, "the stored copy of %s is missing or damaged", path);
    return error_remedy(planner->error, "Pass --force to restore the other paths");
}

/* Build output is rewritten all the time, and must not stand in the way of an undo. */
static int conflict(struct restore_plan *plan, const struct change *change)
{
    bool generated = (change->before.flags | change->after.flags) & VERSION_LEFT_OUT;
    strv_add(plan->force || (generated && !plan->forward) ? &plan->left : &plan->conflicts, change->path);
    return 0;
}

/* Dependencies and build output do not count: they can be made again. */
static bool is_irreplaceable(const struct version *version)
{
    return S_ISREG(version->mode) && !(version->flags & VERSION_LEFT_OUT) && version->size;
}

/* Notes a file that cannot be brought back. */
static void note_lost(struct restore_planner *planner, const struct version *lost)
{
    if (is_irreplaceable(lost) && (!planner->smallest_lost || lost->size < planner->smallest_lost))
        planner->smallest_lost = lost->size;
}

static int plan_change(struct restore_planner *planner, struct change *change)
{
    struct restore_plan *plan = planner->plan;
    struct version *from = source(planner, change), *to = target(planner, change);
    struct version current = history_present_version(planner->history, change->path);
    if (!plan->forward && change_is_unverifiable(change) && version_same_file(&current, to)) {
        strv_add(&plan->left, change->path);
        return 0;
    }
    /* An equal size and time do not prove that the content is restored already, so it is hashed. */
    if ((to->flags & VERSION_KEPT) && version_same_file(&current, to) &&
        keep_copy(planner, change->path, &current) < 0)
        return -planner->error->code;
    /* The empty folders of a deleted node_modules would look like an installation, so they are not made
     * again. plan_parent makes those that a restored file needs. */
    bool skeleton =
        !plan->forward && !current.mode && version_is_folder(to) && (to->flags & VERSION_LEFT_OUT);
    if (alike(&current, to) || skeleton)
        return 0;
    bool only_mode =
        version_has_content(to) && version_same_file(&current, to) && version_same_content(&current, to);
    int r = only_mode ? 1 : check_target(planner, change->path, to);
    if (r == 0)
        note_lost(planner, to);
    if (r > 0 && !only_mode)
        r = keep_copy(planner, change->path, &current);
    if (r == 0)
        strv_add(&plan->left, change->path);
    if (r <= 0 || alike(&current, to))
        return r < 0 ? r : 0;
    if (!alike(&current, from) && !plan->force)
        return conflict(plan, change);
    if (!current.mode && !judge_is_hook(planner->history->settings.workspace, change->path) &&
        (r = plan_parent(planner, change->path, to)) <= 0)
        return r < 0 ? r : conflict(plan, change);
    *from = current;
    changes_put(&plan->steps, change->path, &current, to);
    return 0;
}

/* A call that deleted a file without a copy may have copied, packed or split it first. Nothing shows where
 * to, so the files that it made, of at least `made` bytes, or enlarged by `grown` stay. The store would keep
 * them only until the record is dropped. */
static void spare_remains(struct restore_plan *plan, uint64_t made, uint64_t grown)
{
    AUTO_FREE struct change **steps = changes_sorted(&plan->steps);
    AUTO_STRV struct strv replaced = {0};
    for (struct change **step = steps; *step; step++) {
        const struct version *present = &(*step)->before, *wanted = &(*step)->after;
        bool may_hold =
            S_ISREG(present->mode) && present->size >= (S_ISREG(wanted->mode) ? wanted->size + grown : made);
        /* A file that stays leaves no room for the folder that was there, or for what was in it. */
        if (!may_hold && !path_within((*step)->path, &replaced))
            continue;
        if (may_hold && S_ISDIR(wanted->mode))
            strv_add(&replaced, (*step)->path);
        strv_add(&plan->spared, (*step)->path);
        changes_remove(&plan->steps, (*step)->path);
    }
}

/* Whether a file that has no copy was deleted or rewritten, and not only moved. */
static bool loses_file(const struct changes *changes)
{
    AUTO(table_free_values) struct table gone = {0};
    size_t position = 0;
    for (const struct change *change; (change = table_next(&changes->table, &position));) {
        bool uncopied = is_irreplaceable(&change->before) && !(change->before.flags & VERSION_KEPT);
        AUTO_FREE char *key = uncopied ? version_file_key(&change->before) : NULL;
        if (key && !table_get(&gone, key)) {
            table_put(&gone, key, key);
            key = NULL;
        }
    }
    position = 0;
    for (const struct change *change; gone.count && (change = table_next(&changes->table, &position));) {
        AUTO_FREE char *key = version_file_key(&change->after);
        AUTO_FREE char *moved = table_get(&gone, key);
        table_remove(&gone, key);
    }
    return gone.count;
}

/* One call may have packed a large file, and the next deleted it. */
static bool later_call_lost_file(const struct store *store, uint64_t number)
{
    while (++number <= store->header.sequence) {
        AUTO_RECORD struct record later = {0};
        if (record_load(store, number, &later) == 0 &&
            (later.state == RECORD_DONE || later.state == RECORD_UNDONE) && loses_file(&later.changes))
            return true;
    }
    return false;
}

/* A folder can go only if all that is in it goes. */
static void spare_full_folders(const struct index *index, struct restore_plan *plan)
{
    AUTO_FREE struct change **steps = changes_sorted(&plan->steps);
    for (size_t i = changes_count(&plan->steps); i-- > 0;) {
        const struct node *node = index_find(index, steps[i]->path);
        const struct node *child = node && !version_is_folder(&steps[i]->after) ? node->child : NULL;
        while (child && changes_get(&plan->steps, child->path))
            child = child->next;
        if (!child)
            continue;
        bool blocks = !plan->force && !plan->spared.count;
        strv_add(!steps[i]->after.mode ? &plan->occupied
                 : blocks              ? &plan->conflicts
                                       : &plan->left,
                 node->path);
        changes_remove(&plan->steps, node->path);
    }
}

/* A folder that must be opened up for a moment gets a step too, so that the journal has its mode. */
static void add_closed_folders(const struct index *index, struct restore_plan *plan)
{
    AUTO_FREE struct change **steps = changes_sorted(&plan->steps);
    uid_t caller = geteuid();
    for (struct change **step = steps; *step && caller != 0; step++) {
        AUTO_FREE char *parent = path_parent((*step)->path);
        mode_t needed = S_IWUSR | S_IXUSR;
        for (const struct node *node = index_find(index, parent); node; node = node->parent, needed = S_IXUSR)
            if ((node->version.mode & needed) != needed && node->version.uid == caller &&
                !changes_get(&plan->steps, node->path))
                changes_put(&plan->steps, node->path, &node->version, &node->version);
    }
}

static int reach_all(struct history *history, struct change **changes, struct error *error)
{
    AUTO_STRV struct strv scanned = {0};
    for (; *changes; changes++) {
        if (path_within((*changes)->path, &history->skipped))
            return error_set(error, EPERM, STEP, "%s is hidden by the policy", (*changes)->path);
        if (!refresh_elsewhere(history, (*changes)->path, &scanned)) {
            (void)error_set(error, ENOENT, STEP, "%s is outside the workspace", (*changes)->path);
            return error_remedy(error, "Pass the --add-dir that the call had");
        }
    }
    return 0;
}

int restore_plan(struct history *history, struct record *record, struct restore_plan *plan,
                 struct error *error)
{
    struct restore_planner planner = {history, record, plan, .error = error};
    AUTO_FREE struct change **changes = changes_sorted(&record->changes);
    int r = reach_all(history, changes, error);
    for (struct change **change = changes; *change; change++)
        note_arrival(&planner, *change);
    for (struct change **change = changes; *change && r == 0; change++)
        r = plan_change(&planner, *change);
    table_free_values(&planner.arrivals);
    /* Changes to protected paths are taken back whatever they hold. */
    if (planner.smallest_lost && record->state == RECORD_DONE)
        spare_remains(plan, 1,
                      planner.smallest_lost < GROWTH_SUSPECT ? planner.smallest_lost : GROWTH_SUSPECT);
    else if (record->state == RECORD_DONE && !plan->force &&
             later_call_lost_file(&history->store, record->number))
        spare_remains(plan, GROWTH_SUSPECT, GROWTH_SUSPECT);
    spare_full_folders(&history->index, plan);
    if (record->state == RECORD_REVERTED)
        strv_add_all(&plan->left, &plan->occupied);
    plan->restored = changes_count(&plan->steps);
    add_closed_folders(&history->index, plan);
    return r;
}

void restore_free(struct restore_plan *plan)
{
    changes_free(&plan->steps);
    strv_free(&plan->conflicts);
    strv_free(&plan->left);
    strv_free(&plan->spared);
    strv_free(&plan->occupied);
}
