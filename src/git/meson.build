sources += files(
  'adopt.c', 'adopt_folder.c', 'appearance.c', 'config.c', 'dissociate.c', 'gitlinks.c', 'index.c', 'inspect.c', 'lfs.c', 'lfs_hook.c', 'lock.c',
  'objects.c', 'place.c', 'plumbing.c', 'private.c', 'references.c', 'rules.c', 'scan.c', 'session.c', 'settings.c',
  'sync.c', 'sync_changes.c', 'sync_files.c', 'sync_index.c', 'sync_inward.c', 'sync_limits.c', 'sync_modules.c',
  'sync_objects.c', 'sync_outward.c', 'sync_refs.c', 'sync_reftable.c', 'sync_report.c', 'table.c',
  'lease.c', 'ledger.c', 'provenance.c', 'sync_ledger.c', 'sync_lists.c', 'sync_unmark.c', 'sync_unseen.c', 'worktrees.c',
)
