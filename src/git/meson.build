sources += files(
  'adopt.c', 'config.c', 'gitlinks.c', 'index.c', 'lock.c', 'private.c', 'rules.c', 'settings.c', 'sync.c',
  'sync_changes.c', 'sync_index.c', 'sync_refs.c', 'table.c',
)
