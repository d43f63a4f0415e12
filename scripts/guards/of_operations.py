"""The guards of the operations for programs."""
from guard import Guard, drop, never

GUARDS = [
    Guard("operation-client", "python::a_model_cannot_reach_an_operation",
          [("mcp/dispatch.c", "if (server->keeper) call_tool(", "if (true) call_tool(")]),
    Guard("operation-input", "python::a_command_cannot_change_its_input",
          [drop("base/fd.c", "F_SEAL_WRITE | F_SEAL_GROW |")]),
    Guard("operation-variables", "python::variables_cannot_borrow_what_a_command_is_allowed",
          [("tools/program/exec.c", "strv_add(&intent->words, assignment);", "")]),
    Guard("operation-stage", "python::changes_undo_and_redo", [never("session/operations.c", "call->policy->stage")]),
    Guard("operation-program-name", "python::a_program_is_not_judged_as_a_variable",
          [never("tools/program/exec.c", "strchr(argv.items[0], '=')")]),
    Guard("operation-read", "python::what_reads_needs_the_capability",
          [("tools/program/files.c", "CAP_FILESYSTEM_READ", "0")]),
    Guard("operation-undo", "python::the_history_gives_no_more_than_the_policy",
          [never("history/restore.c", "request->as_call")]),
    Guard("operation-diff", "python::the_history_gives_no_more_than_the_policy",
          [never("history/describe.c", "path_within((*change)->path, &workspace->hidden)")]),
    Guard("mount-at-paths", "mount_at::a_path_there_is_judged_as_the_workspaces",
          [("shell/paths.c", "judge->surroundings->alias", "NULL")]),
    Guard("mount-at-covers", "mount_at::a_file_that_the_host_replaces_is_covered_there_too",
          [("sandbox/launcher/child/mounts.c", "MS_SHARED", "MS_PRIVATE")]),
    Guard("pack-hidden", "python::pack_leaves_out_what_is_hidden",
          [never("tools/program/archive.c", "beneath && beneath[0]")]),
    Guard("mount-at-overlap", "mount_at::a_place_that_cannot_work_is_refused",
          [never("view/base.c", "path_beneath(path, alias) || path_beneath(alias, path)")]),
]
