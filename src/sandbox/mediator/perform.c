/* The course of a write: its paths are found and judged, it is made, and the rules are told. */
#include "sandbox/mediator/request.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/path.h"
#include "base/text.h"
#include "sandbox/emulation/state.h"

/* The type of what the call makes at its first path. */
static mode_t type_made(const struct request *request)
{
    switch (request->call->action) {
    case TRAP_OPEN:
    case TRAP_OPEN_HOW:
        return request->flags & O_CREAT ? S_IFREG : 0;
    case TRAP_MKDIR:
        return S_IFDIR;
    case TRAP_MKNOD:
    case TRAP_BIND:
        return request->mode & S_IFMT ? request->mode & S_IFMT : S_IFREG;
    case TRAP_SYMLINK:
        return S_IFLNK;
    default:
        return request->call->action == TRAP_RENAME && request->flags & RENAME_EXCHANGE
                   ? operand_type(&request->second)
                   : 0;
    }
}

static bool is_named(const struct operand *operand, const char *name)
{
    return operand->path && text_equal(path_name(operand->path), name);
}

static bool is_served(const struct request *request, const struct operand *operand)
{
    const struct write_places *places = request->settings->places;
    return operand->path && (operand->verdict != WRITE_PLAIN ||
                             (operand->place && !path_within(operand->path, &places->direct) &&
                              (!operand->place->is_root || path_within(operand->path, &places->writable))));
}

/* The rules may not know what such a path leads to. */
static bool is_elsewhere(const struct operand *operand)
{
    return operand->path && operand->verdict == WRITE_PLAIN && !operand->place;
}

static void judge(const struct request *request, struct operand *operand, mode_t type)
{
    const struct write_rules *rules = request->settings->rules;
    if (rules && operand->unnamed < 0)
        operand->verdict =
            rules->judge(rules->context, operand->path, type, request->call->action == TRAP_UNLINK);
}

int rights_lower(struct rights *rights)
{
    int r = rights->lowered ? 0
                            : permissions_lower(rights->settings->uid, rights->settings->gid, &rights->own,
                                                &(struct error){0});
    rights->lowered = r == 0;
    return r;
}

void rights_restore(struct rights *rights)
{
    permissions_restore(TAKE(rights->own));
    rights->lowered = false;
    streak_leave_processor(&rights->streak);
    turn_give_up(&rights->turn);
}

static int turn_to_draft(struct request *request, struct operand *operand)
{
    const struct write_rules *rules = request->settings->rules;
    if (!rules || operand->verdict != WRITE_TO_DRAFT)
        return operand->verdict == WRITE_REFUSED ? -EROFS : 0;
    if (request_makes_unnamed(request))
        return -EOPNOTSUPP;
    fd_close(&operand->parent);
    free(TAKE(operand->name));
    rights_restore(request->rights);
    operand->parent =
        rules->open_draft(rules->context, operand->path, request_creates(request, operand), &operand->name);
    int r = rights_lower(request->rights);
    return operand->parent < 0 ? operand->parent : r;
}

static int locate(struct request *request, struct operand *operand, bool follow)
{
    if (request->emulation)
        return operand_reach_parent(request, operand, follow);
    return operand->written[0] || request_names_descriptor(request, operand)
               ? operand_locate(request, operand, follow)
               : LET_PASS;
}

static int locate_and_judge(struct request *request)
{
    int r;
    if ((r = locate(request, &request->first, request_follows_last(request))) < 0 ||
        (request->has_second && (r = locate(request, &request->second, false)) < 0))
        return r;
    judge(request, &request->first, type_made(request));
    /* What a draft holds is not always what the view shows. */
    if (request->first.verdict == WRITE_TO_DRAFT && (r = turn_to_draft(request, &request->first)) < 0)
        return r;
    if (request->has_second)
        judge(request, &request->second, operand_type(&request->first));
    if (request->first.verdict == WRITE_REFUSED)
        return -EROFS;
    if (request->emulation)
        return emulation_check_write(request);
    /* The rules act once git's index is in place, and before git goes on. */
    bool puts_index = request->call->action == TRAP_RENAME && is_named(&request->second, "index") &&
                      is_named(&request->first, "index.lock") && request->first.place &&
                      request->first.place->is_root &&
                      path_within(request->first.path, &request->settings->places->direct) &&
                      path_within(request->second.path, &request->settings->places->direct);
    if ((!puts_index && !is_served(request, &request->first) && !is_served(request, &request->second)) ||
        is_elsewhere(&request->first) || is_elsewhere(&request->second))
        return LET_PASS;
    /* Programs then use openat, as on an older kernel. */
    return request->resolve ? -ENOSYS : 0;
}

static void report(const struct request *request, bool moves_folder)
{
    const struct write_rules *rules = request->settings->rules;
    const struct operand *first = &request->first;
    bool by_git = request->thread == *request->index_holder;
    /* A link's source too, since it can be changed through the new name, which may then go again. */
    if (first->unnamed < 0 && !request_makes_unnamed(request))
        rules->wrote(rules->context, first->path, first->verdict, by_git);
    if (request->has_second)
        rules->wrote(rules->context, request->second.path, request->second.verdict, by_git);
    if (moves_folder && first->verdict == WRITE_PLAIN)
        rules->moved(rules->context, first->path, request->second.path);
    if (moves_folder && first->verdict == WRITE_PLAIN && request->flags & RENAME_EXCHANGE)
        rules->moved(rules->context, request->second.path, first->path);
}

static bool may_be_in_series(const struct request *request)
{
    return request->is_in_streak && !request->emulation && request->call->action == TRAP_OPEN &&
           (request->flags & (O_CREAT | O_APPEND | O_DIRECTORY)) == O_CREAT && !umask_differs(request);
}

/* New files come in series, so the folder of the last is assumed to be there still, and the kernel checks
 * that as it makes the file. TRY_LATER if nothing was made, and the path has to be looked at. */
static int make_beside_last(struct request *request, const char *folder)
{
    struct operand *first = &request->first;
    if (!folder || !may_be_in_series(request) || !operand_assume_folder(request, first, folder))
        return TRY_LATER;
    judge(request, first, S_IFREG);
    int r = first->verdict == WRITE_PLAIN && is_served(request, first) ? request_act(request) : TRY_LATER;
    if (r != TRY_LATER && r != -EEXIST && r != -ELOOP && r != -ENOENT && r != -ENOTDIR && r != -EXDEV &&
        r != -EBADF && r != -ENAMETOOLONG)
        return r;
    operand_free(first);
    first->verdict = WRITE_PLAIN;
    first->place = NULL;
    return TRY_LATER;
}

static int find_and_act(struct request *request)
{
    const struct operand *first = &request->first;
    char **last = &request->rights->streak.folder;
    AUTO_FREE char *folder = TAKE(*last);
    int r = make_beside_last(request, folder);
    if (r == TRY_LATER && (r = locate_and_judge(request)) == 0 &&
        (r = turn_to_draft(request, &request->second)) == 0)
        r = request_act(request);
    if (r == 0 && may_be_in_series(request) && first->verdict == WRITE_PLAIN && !request->empties)
        *last = path_parent(first->path);
    return r;
}

int request_perform(struct request *request)
{
    const struct write_rules *rules = request->settings->rules;
    bool renames = request->call->action == TRAP_RENAME;
    bool is_other_thread = *request->last_writer != request->thread;
    *request->last_writer = request->thread;
    if (request->call->action != TRAP_UNLINK)
        removed_files_let_go(request->removed);
    if (rules && rules->is_behind(rules->context, is_other_thread)) {
        rights_restore(request->rights);
        rules->settle(rules->context, true);
    }
    int r = rights_lower(request->rights);
    if (r == 0 && (r = turn_await(request)) == 0)
        r = find_and_act(request);
    /* Without namespaces the kernel would judge less than the view does. */
    r = r == LET_PASS && request->emulation ? -EINVAL : r;
    if (!rules)
        return r;
    turn_end(request);
    bool moves_folder =
        r == 0 && renames && (operand_type(&request->second) == S_IFDIR || request->flags & RENAME_EXCHANGE);
    bool writes_index =
        renames ? is_named(&request->second, "index")
                : request->call->action <= TRAP_OPEN_HOW && is_named(&request->first, "index.lock");
    if (writes_index || request->first.verdict == WRITE_TO_DRAFT || request->second.verdict == WRITE_TO_DRAFT)
        rights_restore(request->rights);
    if (r == 0)
        report(request, moves_folder);
    if (writes_index) {
        *request->index_holder = renames ? 0 : request->thread;
        rules->settle(rules->context, true);
    }
    return r;
}
