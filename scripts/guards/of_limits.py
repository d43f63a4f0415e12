"""The guards of the limits."""
from guard import Guard, MOUNTS, RUNNER

GUARDS = [
    Guard("memory", "limits::the_kernel_holds_the_numbers_and_the_supervisor_is_outside",
          [("cgroup/apply.c", "apply_memory(tree, node, tree->limits.memory, error)",
            "apply_memory(tree, node, BYTES_MOST, error)")], "limits.memory"),
    Guard("tasks", "limits::the_kernel_holds_the_numbers_and_the_supervisor_is_outside",
          [("cgroup/apply.c", "MIN(tree->limits.tasks, TASKS_MOST)", "TASKS_MOST")], "limits.tasks"),
    # The probe needs a third of a core, so on a busy machine it can miss this.
    Guard("cpu", "limits::the_kernel_holds_the_numbers_and_the_supervisor_is_outside",
          [("cgroup/apply.c", "MIN(tree->limits.cpu, PERCENT_MOST)", "PERCENT_MOST")], "limits.cpu"),
    Guard("open-files", "confinement::process_limits_have_hard_equal_to_soft",
          [(RUNNER, "set_limit(RLIMIT_NOFILE, child->settings.limits.nofile)", "0")], "limits.open-files"),
    Guard("scratch-size", "limits::filling_scratch_space_stops_within_the_memory_limit",
          [(MOUNTS, '"size", size,', '"size", "0",')], "limits.scratch"),
    Guard("timeout", "supervision::a_timeout_kills_the_tree_and_keeps_the_output",
          [("session/process.c", "timeout ? clock_now() + timeout : 0", "0")], "limits.timeout"),
]
