/* `stile held`. A listing leaves a file that says what it showed: for each edit its seal, its path and a NUL.
 */
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "audit/audit.h"
#include "base/alloc.h"
#include "base/file.h"
#include "base/path.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/restore.h"
#include "history/report.h"
#include "session/review.h"
#include "session/undo.h"
#include "workspace/stored.h"

#define SEAL_LENGTH (sizeof((struct review *)NULL)->seal - 1)
#define SHOWN_SIZE_MAX (HELD_COUNT_LIMIT * (SEAL_LENGTH + PATH_MAX))

static const char help[] =
    "Usage: stile held [POLICY] [--json]\n"
    "       stile held [POLICY] apply PATH...\n"
    "       stile held [POLICY] drop PATH...\n"
    "\n"
    "Shows the changes that calls made to protected files, which are kept off the host until you\n"
    "apply them. `apply` puts them there, unless the edit or your file has changed since it was\n"
    "shown: then it applies nothing and exits with 1. `stile undo` takes them back. `drop` discards\n"
    "them. A PATH is relative to the workspace, and a folder stands for the edits in it.\n"
    "\n"
    "  --json   one JSON object for each edit, on a line of its own\n";

struct held_command {
    struct history_command base;
    struct reviews reviews;
    struct strv named; /* the operands, as absolute paths */
    struct buf shown;
    struct audit *audit;
};

static void held_command_close(struct held_command *command)
{
    audit_close(command->audit);
    buf_free(&command->shown);
    strv_free(&command->named);
    reviews_free(&command->reviews);
    history_command_close(&command->base);
}

static int save_shown(const struct held_command *command, const struct buf *shown)
{
    int r =
        file_replace(command->base.workspace.state_lock, STORED_SHOWN, buf_text(shown), shown->length, 0600);
    return r < 0
               ? complain("cannot note what was shown in %s: %s", command->base.workspace.state, strerror(-r))
               : 0;
}

static const char *next_shown(const struct buf *shown, const char *entry)
{
    entry = entry ? entry + strlen(entry) + 1 : shown->data;
    return entry && entry < shown->data + shown->length && strlen(entry) > SEAL_LENGTH ? entry : NULL;
}

static const char *find_shown(const struct buf *shown, const char *path)
{
    const char *entry = next_shown(shown, NULL);
    while (entry && !text_equal(entry + SEAL_LENGTH, path))
        entry = next_shown(shown, entry);
    return entry;
}

static int forget_shown(const struct held_command *command)
{
    AUTO_BUF struct buf others = {0};
    for (const char *entry = NULL; (entry = next_shown(&command->shown, entry));)
        if (!path_within(entry + SEAL_LENGTH, &command->named))
            buf_add(&others, entry, strlen(entry) + 1);
    return others.length == command->shown.length ? 0 : save_shown(command, &others);
}

static void add_object(struct buf *out, const struct workspace *workspace, const struct review *review)
{
    AUTO_BUF struct buf diff = {0};
    review_describe(&diff, workspace, review);
    AUTO_JSON json_t *object =
        json_pack("{so ss sb so}", "path", json_text(report_path(workspace, review->path)), "change",
                  review_kind(review), "stale", review_is_stale(review), "diff", json_text(diff.data));
    json_add_compact(out, object);
}

static int list(const struct held_command *command, bool json)
{
    AUTO_BUF struct buf out = {0}, shown = {0};
    for (size_t i = 0; i < command->reviews.count; i++) {
        const struct review *review = &command->reviews.items[i];
        (json ? add_object : review_describe)(&out, &command->base.workspace, review);
        buf_add_char(&out, '\n');
        buf_format(&shown, "%s%s%c", review->seal, review->path, 0);
    }
    if (!json)
        buf_add_text(&out, out.length
                               ? "`stile held apply PATH...` puts them on the host, and `stile held drop "
                                 "PATH...` discards them.\n"
                               : "No edits are held for this folder. `-C DIR` names another workspace.\n");
    fputs(buf_text(&out), stdout);
    int status = history_command_status(0, &(struct strv){0}, NULL);
    /* With nothing held, the last listing is kept: an edit that comes back changed is then still refused. */
    return status || !shown.length ? status : save_shown(command, &shown);
}

static int record(void *context, const char *event, const json_t *details, struct error *error)
{
    struct held_command *command = context;
    int r = command->audit ? 0
                           : audit_open(command->base.workspace.state, command->base.policy.audit_budget,
                                        &command->audit, error);
    return r < 0 ? r : audit_append(command->audit, event, details, error);
}

/* An edit that was never listed may be applied by its own name, over the file that it was made from. */
static bool may_apply(const struct held_command *command, const struct review *review)
{
    const char *entry = find_shown(&command->shown, review->path), *why = NULL;
    if (entry && !text_after(entry, review->seal))
        why = "it, or its held edit, has changed since it was shown";
    else if (!entry && !strv_has(&command->named, review->path))
        why = "its held edit has not been shown";
    else if (!entry && review_is_stale(review))
        why = "it has changed since its held edit was made";
    if (why)
        complain("%s: %s", report_path(&command->base.workspace, review->path), why);
    return !why;
}

static int apply(struct held_command *command)
{
    const struct workspace *workspace = &command->base.workspace;
    const struct reviews *reviews = &command->reviews;
    AUTO_STRV struct strv notes = {0};
    AUTO_BUF struct buf out = {0};
    bool allowed = true;
    for (size_t i = 0; i < reviews->count; i++) {
        allowed &= may_apply(command, &reviews->items[i]);
        if (!find_shown(&command->shown, reviews->items[i].path))
            review_describe(&out, workspace, &reviews->items[i]);
    }
    if (!allowed) {
        complain("nothing was applied. Review with `stile held`, and then apply again");
        return EXIT_NOT_DONE;
    }
    struct error error;
    uint64_t checkpoint;
    command->base.history = undo_visit_history(&command->base.policy, workspace);
    int r = reviews_apply(&(struct reviewer){workspace, command->base.history, record, command}, reviews,
                          &checkpoint, &notes, &error);
    if (r == 0)
        printf("%sApplied %zu held edit%s. `stile undo %" PRIu64 "` takes that back.\n", buf_text(&out),
               reviews->count, reviews->count == 1 ? "" : "s", checkpoint);
    else if (checkpoint)
        strv_format(&notes, "only some were applied. `stile undo %" PRIu64 "` takes those back", checkpoint);
    int status = history_command_status(r, &notes, &error);
    return r == -ESTALE ? EXIT_NOT_DONE : status;
}

static int drop(struct held_command *command)
{
    AUTO_STRV struct strv notes = {0};
    struct error error;
    size_t count = command->reviews.count;
    int r = reviews_drop(&(struct reviewer){&command->base.workspace, NULL, record, command},
                         &command->reviews, &notes, &error);
    if (r == 0)
        printf("Dropped %zu held edit%s.\n", count, count == 1 ? "" : "s");
    return history_command_status(r, &notes, &error);
}

static bool is_named(const void *named, const struct review *review)
{
    return path_within(review->path, named);
}

static int choose(struct held_command *command, char *const *words)
{
    for (; *words; words++) {
        AUTO_FREE char *written = path_clean(command->base.workspace.path, *words);
        char *path = workspace_from_alias(&command->base.workspace, written);
        bool found = false;
        strv_add_owned(&command->named, path);
        for (size_t i = 0; **words && i < command->reviews.count; i++)
            found |= path_beneath(command->reviews.items[i].path, path) != NULL;
        if (!found) {
            complain("no edit of %s is held. `stile held` lists them", *words);
            return EXIT_NOT_DONE;
        }
    }
    reviews_filter(&command->reviews, is_named, &command->named);
    int r = file_read(command->base.workspace.state_lock, STORED_SHOWN, SHOWN_SIZE_MAX, &command->shown);
    return r < 0 && r != -ENOENT ? complain("cannot read what was shown: %s", strerror(-r)) : 0;
}

int command_held(int argc, char **argv)
{
    AUTO(held_command_close) struct held_command command = {0};
    const struct strv *words = &command.base.operands;
    struct error error;
    bool json = false;
    const struct own_option own[] = {{"--json", &json}, {0}};
    int status = options_parse(&(struct options){help, own, .mixed = true}, argc, argv, &command.base.policy,
                               &command.base.operands);
    if (status != OPTIONS_CONTINUE)
        return status;
    bool applies = words->count && text_equal(words->items[0], "apply");
    if (words->count && !applies && !text_equal(words->items[0], "drop"))
        return complain("held: unexpected '%s'; use 'stile held', 'stile held apply' or 'stile held drop'",
                        words->items[0]);
    if (words->count == 1)
        return complain("held %s needs a PATH; '.' stands for the whole workspace", words->items[0]);
    if (words->count && json)
        return complain("--json belongs to the listing: stile held --json");
    if (open_workspace(&command.base.policy, &command.base.workspace, &error) < 0)
        return complain_error(&error);
    reviews_load(&command.base.workspace, &command.reviews);
    if (!words->count)
        return list(&command, json);
    if ((status = choose(&command, words->items + 1)) || (status = (applies ? apply : drop)(&command)))
        return status;
    return forget_shown(&command);
}
