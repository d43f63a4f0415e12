sources += files(
  'cleanup.c', 'environment.c', 'origin.c', 'prune.c', 'quarantine.c', 'spelling.c', 'stored.c', 'usage.c',
  'workspace.c',
)
