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
    Guard("mount-at-overlap", "python::mount_at",
          [never("view/base.c", "path_beneath(path, alias) || path_beneath(alias, path)")]),
]
