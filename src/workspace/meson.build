sources += files(
  'cleanup.c', 'environment.c', 'quarantine.c', 'workspace.c',
)
