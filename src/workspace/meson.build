sources += files(
  'cleanup.c', 'environment.c', 'origin.c', 'prune.c', 'quarantine.c', 'stored.c', 'usage.c',
  'workspace.c',
)
