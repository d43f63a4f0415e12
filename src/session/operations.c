/* Those that work on the history are here, since a tool cannot reach it. */
#include "session/operations.h"

#include <errno.h>
#include <inttypes.h>

#include "base/alloc.h"
#include "base/text.h"
#include "history/describe.h"
#include "history/restore.h"
#include "session/undo.h"
#include "tools/program/operations.h"

#define RECORDS_DEFAULT 20

static char *id_argument(const struct tool_call *call)
{
    int64_t id = argument_integer(call, "id", 0);
    return id ? xformat("%" PRId64, id) : NULL;
}

static void conclude(struct tool_call *call, int r, const struct strv *notes, const struct error *error)
{
    strv_add_all(&call->result->notes, notes);
    call->result->status = STATUS_OK;
    if (r < 0)
        result_fail(call->result, r == -ESRCH ? STATUS_NOT_FOUND : STATUS_FAILED, error);
}

static void add_record(void *context, struct store *store, const struct record *record)
{
    struct tool_call *call = context;
    json_array_append_new(
        json_object_get(call->result->extra, "records"),
        describe_record(call->workspace, argument_boolean(call, "diff") ? store : NULL, record));
}

static void run_changes(struct tool_call *call)
{
    struct history *history = undo_visit_history(call->policy, call->workspace);
    AUTO_FREE char *name = id_argument(call);
    struct record_listing listing = {name, (size_t)argument_integer(call, "limit", RECORDS_DEFAULT),
                                     add_record, call};
    struct error error;
    result_set(call->result, "records", json_array());
    conclude(call, history_list(history, &listing, &error), &listing.notes, &error);
    strv_free(&listing.left_out);
    strv_free(&listing.notes);
    history_close(history);
}

static void restore(struct tool_call *call, bool forward)
{
    struct history *history = undo_visit_history(call->policy, call->workspace);
    AUTO_FREE char *name = id_argument(call);
    AUTO_OUTCOME struct restore_outcome outcome = {0};
    struct error error;
    int r = history_restore(
        history, &(struct restore_request){name, forward, argument_boolean(call, "force"), .as_call = true},
        &outcome, &error);
    conclude(call, r, &outcome.notes, &error);
    strv_add_all(&call->result->changed, &outcome.changed);
    result_set(call->result, "id", outcome.number ? json_integer((json_int_t)outcome.number) : json_null());
    result_set(call->result, "conflicts", json_texts(&outcome.conflicts));
    result_set(call->result, "left", json_texts(&outcome.left));
    if (outcome.denied)
        result_fail(call->result, STATUS_DENIED, &error);
    else if (outcome.conflicts.count)
        result_refuse(call->result, STATUS_INVALID,
                      "nothing was restored, since %s has changed. `force` replaces it",
                      outcome.conflicts.items[0]);
    else if (r == 0 && outcome.partial)
        result_refuse(call->result, STATUS_INVALID, "only %zu of %zu paths were restored%s%s",
                      outcome.restored, outcome.restored + outcome.left.count,
                      outcome.notes.count ? "; " : "", outcome.notes.count ? outcome.notes.items[0] : "");
    history_close(history);
}

static void run_undo(struct tool_call *call)
{
    restore(call, false);
}

static void run_redo(struct tool_call *call)
{
    restore(call, true);
}

static int intend(const struct tool_call *call, const char *verb, unsigned capabilities,
                  struct tool_intent *intent, struct error *error)
{
    /* There a write is not asked about before, and these have nothing to show after. */
    if ((capabilities & CAP_WORKSPACE_WRITE) && call->policy->stage)
        return error_set(error, EPERM, verb, "under --stage, use `stile %s`", verb);
    AUTO_FREE char *name = id_argument(call);
    intent->summary = xformat("%s%s%s", verb, name ? " " : "", name ?: "");
    intent->request.directory = call->workspace->path;
    intent->request.capabilities = capabilities;
    return 0;
}

static int describe_changes(const struct tool_call *call, struct tool_intent *intent, struct error *error)
{
    return intend(call, "changes", CAP_FILESYSTEM_READ, intent, error);
}

static int describe_undo(const struct tool_call *call, struct tool_intent *intent, struct error *error)
{
    return intend(call, "undo", CAP_WORKSPACE_WRITE, intent, error);
}

static int describe_redo(const struct tool_call *call, struct tool_intent *intent, struct error *error)
{
    return intend(call, "redo", CAP_WORKSPACE_WRITE, intent, error);
}

#define ID_PARAMETER "id", PARAMETER_INTEGER, .minimum = 1, .maximum = 1e15

static const struct parameter listing[] = {{ID_PARAMETER},
                                           {"limit", PARAMETER_INTEGER, .minimum = 1, .maximum = 1e15},
                                           {"diff", PARAMETER_BOOLEAN},
                                           {0}};
static const struct parameter restoring[] = {{ID_PARAMETER}, {"force", PARAMETER_BOOLEAN}, {0}};

static const struct tool *const operations[] = {
    &exec_operation,
    &read_operation,
    &write_operation,
    &pack_operation,
    &unpack_operation,
    &(const struct tool){"changes", .parameters = listing, .describe = describe_changes, .run = run_changes},
    &(const struct tool){"undo", .parameters = restoring, .describe = describe_undo, .run = run_undo},
    &(const struct tool){"redo", .parameters = restoring, .describe = describe_redo, .run = run_redo},
};

const struct tool *operation_find(const char *name, struct result *result)
{
    for (size_t i = 0; i < COUNT(operations); i++)
        if (text_equal(operations[i]->name, name))
            return operations[i];
    AUTO_FREE char *shown = text_visible(name);
    result_refuse(result, STATUS_INVALID, "unknown operation \"%.64s\"", shown);
    return NULL;
}
