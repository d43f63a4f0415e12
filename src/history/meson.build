sources += files(
  'amend.c', 'budget.c', 'capture.c', 'catalog.c', 'codec.c', 'describe.c', 'diff.c', 'durable.c', 'fit.c', 'history.c',
  'ignore.c', 'index.c', 'journal.c', 'leftout.c', 'objects.c', 'overlay.c', 'packs.c', 'pending.c', 'place.c',
  'plan.c', 'protection.c', 'record.c', 'refresh.c', 'report.c', 'restore.c', 'roots.c', 'scan.c', 'store.c',
  'version.c', 'wait.c', 'watcher.c', 'writes.c', 'written.c',
)
