sources += files(
  'environment.c', 'git_adopt.c', 'git_config.c', 'git_gitlinks.c', 'git_identity.c', 'git_index.c',
  'git_land.c', 'git_land_changes.c', 'git_land_index.c', 'git_land_refs.c', 'git_lock.c', 'git_private.c',
  'git_rules.c', 'git_settings.c', 'git_table.c', 'guard.c', 'guard_aside.c', 'guard_files.c',
  'guard_journal.c', 'guard_plan.c', 'guard_repositories.c', 'guard_settle.c', 'guard_sockets.c',
  'guard_watch.c', 'protect.c', 'protect_names.c', 'resolve.c', 'system.c', 'toolchain.c', 'view.c',
  'view_base.c', 'view_plan.c', 'workspace.c',
)
