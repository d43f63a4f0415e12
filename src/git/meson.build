sources += files(
  'adopt.c', 'appearance.c', 'config.c', 'gitlinks.c', 'index.c', 'inspect.c', 'lfs.c', 'lock.c', 'objects.c',
  'plumbing.c', 'private.c', 'references.c', 'rules.c', 'settings.c', 'sync.c', 'sync_changes.c', 'sync_index.c',
  'sync_objects.c', 'sync_refs.c', 'table.c',
)
