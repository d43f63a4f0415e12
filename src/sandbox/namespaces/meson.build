sources += files(
  'backend.c',
  'child/init.c', 'child/landlock.c', 'child/launch.c', 'child/mounts.c', 'child/reap.c', 'child/runner.c',
  'child/share.c', 'child/steps.c', 'explain.c', 'plan.c', 'planner.c', 'sandbox.c', 'shared.c', 'spawn.c',
  'proc.c', 'supervise.c',
)

generate_filter = executable('generate_filter', 'generate_filter.c', native: true, include_directories: includes,
  dependencies: dependency('libseccomp', native: true), c_args: '-D_GNU_SOURCE')
sources += custom_target('filter', output: 'filter.c', capture: true,
  command: [generate_filter, host_machine.cpu_family()])
