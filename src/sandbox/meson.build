generate_filter = executable('generate_filter', 'generate_filter.c', native: true, include_directories: includes,
  dependencies: dependency('libseccomp', native: true), c_args: '-D_GNU_SOURCE')
generated += custom_target('filter', output: 'filter.c', capture: true,
  command: [generate_filter, host_machine.cpu_family()])
