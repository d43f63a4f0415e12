sources += files(
  'match.c', 'names.c', 'plan.c', 'protection.c', 'repositories.c', 'settle.c', 'sockets.c', 'watch.c',
)
