#include <inttypes.h>
#include <stdio.h>

#include "base/alloc.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/restore.h"
#include "history/describe.h"
#include "history/restore.h"

#define CALLS_SHOWN 20
#define PATHS_SHOWN 10
#define LEFT_OUT_SHOWN 20
#define PREVIEW_MAX (16 * KIB)

static const char help[] =
    "Usage: stile changes [POLICY] [--all] [--diff] [--json] [ID]\n"
    "       stile changes [POLICY] --discard ID\n"
    "\n"
    "Lists the calls that changed this workspace, newest first, with the diff of the newest.\n"
    "With an ID, shows all of that call's diff. `stile mcp` and `stile call` record their calls;\n"
    "`stile run` does so only with --checkpoint or --stage.\n"
    "\n"
    "  --all       every call that is kept, not only the last 20\n"
    "  --diff      the whole diff of each call\n"
    "  --json      one JSON object for each call, on a line of its own\n"
    "  --discard   drop staged changes that were never applied\n";

struct printer {
    const struct workspace *workspace;
    bool json, diff;
    struct buf out;
};

static void print_object(struct printer *printer, struct store *store, const struct record *record)
{
    AUTO_JSON json_t *object = describe_record(printer->workspace, printer->diff ? store : NULL, record);
    json_add_compact(&printer->out, object);
    buf_add_char(&printer->out, '\n');
}

static void print_text(struct printer *printer, struct store *store, const struct record *record)
{
    struct buf *out = &printer->out;
    bool newest = !out->length;
    buf_add_text(out, newest ? "" : "\n");
    describe_heading(out, record);
    describe_paths(out, printer->workspace, record, printer->diff ? SIZE_MAX : PATHS_SHOWN);
    if (!printer->diff && !newest)
        return;
    buf_add_char(out, '\n');
    if (describe_diff(out, printer->workspace, store, record,
                      printer->diff ? DIFF_MAX : out->length + PREVIEW_MAX))
        return;
    buf_format(out,
               printer->diff ? "[The diff of %" PRIu64 " is too long to show in full.]\n"
                             : "[The diff goes on: `stile changes %" PRIu64 "`.]\n",
               record->number);
}

static void print_record(void *context, struct store *store, const struct record *record)
{
    struct printer *printer = context;
    (printer->json ? print_object : print_text)(printer, store, record);
}

static void print_footer(struct buf *out, const struct record_listing *listing)
{
    if (!out->length)
        buf_add_text(out, "No changes are recorded here. " HISTORY_EMPTY_HINT ".\n");
    if (listing->more)
        buf_add_text(out, "\nThere are older calls: `stile changes --all`.\n");
    for (size_t i = 0; i < listing->left_out.count && i < LEFT_OUT_SHOWN; i++) {
        AUTO_FREE char *path = text_visible(listing->left_out.items[i]);
        buf_format(out, "%s  %s\n", i ? "" : "\nCheckpoints keep no copy of:\n", path);
    }
    if (listing->left_out.count > LEFT_OUT_SHOWN)
        buf_format(out, "  and %zu more\n", listing->left_out.count - LEFT_OUT_SHOWN);
}

static int list(const struct history_command *command, struct printer *printer, bool all)
{
    struct record_listing listing = {command->name, all ? SIZE_MAX : CALLS_SHOWN, print_record, printer};
    struct error error;
    printer->workspace = &command->workspace;
    printer->diff |= command->name != NULL;
    int r = history_list(command->history, &listing, &error);
    if (r == 0 && !printer->json && !command->name)
        print_footer(&printer->out, &listing);
    fputs(buf_text(&printer->out), stdout);
    int status = history_command_status(r, &listing.notes, &error);
    buf_free(&printer->out);
    strv_free(&listing.left_out);
    strv_free(&listing.notes);
    return status;
}

int command_changes(int argc, char **argv)
{
    AUTO_HISTORY_COMMAND struct history_command command = {0};
    struct printer printer = {0};
    bool all = false, discard = false;
    const struct own_option own[] = {
        {"--all", &all}, {"--diff", &printer.diff}, {"--json", &printer.json}, {"--discard", &discard}, {0}};
    int status = history_command_open(&(struct options){help, own, .mixed = true}, argc, argv, &command);
    if (status != OPTIONS_CONTINUE)
        return status;
    if (!discard)
        return list(&command, &printer, all);
    if (!command.name)
        return complain("--discard needs the ID of the staged changes");
    struct error error;
    int r = history_discard(command.history, command.name, WAIT_DEFAULT, &error);
    return history_command_status(r, &(struct strv){0}, &error);
}
