sources += files(
  'budget.c', 'codec.c', 'describe.c', 'diff.c', 'history.c', 'index.c', 'journal.c', 'leftout.c', 'objects.c',
  'overlay.c', 'place.c', 'plan.c', 'protection.c', 'record.c', 'refresh.c', 'report.c', 'restore.c', 'scan.c',
  'store.c', 'version.c', 'watcher.c',
)
