#include "cli/restore.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#include "base/alloc.h"
#include "base/text.h"
#include "history/restore.h"
#include "protect/held_notes.h"
#include "session/undo.h"

#define CONFLICTS_SHOWN 20

int history_command_open(const struct options *options, int argc, char **argv,
                         struct history_command *command)
{
    struct error error;
    int status = options_parse(options, argc, argv, &command->policy, &command->operands);
    if (status != OPTIONS_CONTINUE)
        return status;
    if (command->operands.count > 1)
        return complain("%s takes one ID at most; see `stile %s --help`", argv[0], argv[0]);
    if (open_workspace(&command->policy, &command->workspace, &error) < 0)
        return complain_error(&error);
    command->name = command->operands.count ? command->operands.items[0] : NULL;
    command->history = undo_visit_history(&command->policy, &command->workspace);
    return OPTIONS_CONTINUE;
}

void history_command_close(struct history_command *command)
{
    history_close(command->history);
    workspace_close(&command->workspace);
    strv_free(&command->operands);
    policy_free(&command->policy);
}

int history_command_status(int result, const struct strv *notes, const struct error *error)
{
    STRV_FOREACH (note, notes)
        complain("%s", note);
    if (result >= 0)
        return fflush(stdout) == 0 && !ferror(stdout) ? 0 : complain("cannot write to standard output");
    complain_error(error);
    return result == -ESRCH ? EXIT_NOT_DONE : EXIT_REFUSED;
}

static int explain_conflicts(const struct restore_outcome *outcome, bool forward)
{
    STRV_FOREACH (note, &outcome->notes)
        complain("%s", note);
    for (size_t i = 0; i < outcome->conflicts.count && i < CONFLICTS_SHOWN; i++)
        complain("changed since: %s", outcome->conflicts.items[i]);
    if (outcome->conflicts.count > CONFLICTS_SHOWN)
        complain("and %zu more", outcome->conflicts.count - CONFLICTS_SHOWN);
    complain("nothing was restored. `stile %s --force %" PRIu64 "` replaces these too, and `stile %s %" PRIu64
             "` then brings them back",
             forward ? "redo" : "undo", outcome->number, forward ? "undo" : "redo", outcome->number);
    return EXIT_NOT_DONE;
}

static void print_outcome(const struct restore_outcome *outcome, bool forward)
{
    AUTO_FREE char *summary = text_visible(outcome->summary);
    const char *verb = !forward ? "Undid" : outcome->from == RECORD_UNDONE ? "Redid" : "Applied";
    size_t all = outcome->restored + outcome->left.count;
    printf("%s %" PRIu64 " (", verb, outcome->number);
    if (outcome->left.count)
        printf("only %zu of ", outcome->restored);
    printf("%zu path%s): %s\n", all, all == 1 ? "" : "s", summary);
}

int restore_command(const char *help, bool forward, int argc, char **argv)
{
    AUTO_HISTORY_COMMAND struct history_command command = {0};
    AUTO_OUTCOME struct restore_outcome outcome = {0};
    struct restore_request request = {.forward = forward};
    const struct own_option own[] = {{"--force", &request.force}, {0}};
    int status = history_command_open(&(struct options){help, own, .mixed = true}, argc, argv, &command);
    if (status != OPTIONS_CONTINUE)
        return status;
    struct error error;
    request.name = command.name;
    int r = history_restore(command.history, &request, &outcome, &error);
    if (outcome.conflicts.count)
        return explain_conflicts(&outcome, forward);
    if (r == 0)
        print_outcome(&outcome, forward);
    if (r == 0 && !forward)
        held_notes_after_undo(&command.workspace, &outcome.notes);
    status = history_command_status(r, &outcome.notes, &error);
    return status == 0 && outcome.partial ? EXIT_NOT_DONE : status;
}
