sources += files(
  'match.c', 'names.c', 'plan.c', 'protection.c', 'repositories.c', 'settle.c', 'sockets.c', 'watch.c',
)
sources += files('name_table.c', 'root_names.c')
