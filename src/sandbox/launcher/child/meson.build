generate_filter = executable('generate_filter', '../generate_filter.c', native: true, include_directories: includes,
  dependencies: dependency('libseccomp', native: true), c_args: '-D_GNU_SOURCE')
filters = custom_target('filter', output: 'filter.c', capture: true,
  command: [generate_filter, host_machine.cpu_family()])

# Linked statically, it starts and forks in a fraction of the time. The sanitizers need a dynamic program.
is_static = get_option('quick_start') and get_option('b_sanitize') == 'none'
helpers += {
  'stile-launcher': {
    'sources': [filters, files(
      'cover.c', 'init.c', 'landlock.c', 'layers.c', 'leader.c', 'main.c', 'mounts.c', 'reap.c', 'runner.c', 'steps.c',
      'template.c',
    )],
    'include_directories': includes,
    'link_with': core_library,
    'c_args': '-fPIE',
    'link_args': is_static ? '-static-pie' : '-pie',
    'override_options': 'b_pie=false',
  },
}
