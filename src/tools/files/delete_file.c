#include "tools/builtin.h"
#include "tools/files/save.h"

static void run(struct tool_call *call)
{
    const char *path = argument_string(call, "path");
    AUTO_CHANGE struct file_change change = {0};
    if (!change_begin(call, path, CHANGE_DELETE, &change) || !change_delete(&change))
        return;
    call->result->status = STATUS_OK;
    buf_format(&call->result->text,
               S_ISLNK(change.place.status.st_mode) ? "Deleted the link %s, not its target." : "Deleted %s.",
               path);
}

static int describe(const struct tool_call *call, struct tool_intent *intent, struct error *error)
{
    (void)error;
    tool_intend_path(call, "delete_file", argument_string(call, "path"), CAP_WORKSPACE_WRITE, intent);
    return 0;
}

static const struct parameter parameters[] = {
    {"path", PATH_PARAMETER, .required = true},
    {0},
};

const struct tool delete_file_tool = {
    .name = "delete_file",
    .title = "Delete a file",
    .description =
        "Deletes one file in the workspace. Of a symbolic link it deletes the link, not the target. It "
        "does not delete folders.",
    .parameters = parameters,
    .destructive = true,
    .idempotent = true,
    .describe = describe,
    .run = run,
};
