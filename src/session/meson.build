sources += files(
  'approve.c', 'call.c', 'client_path.c', 'console.c', 'diagnose.c', 'explain.c', 'git_variables.c', 'held.c', 'helpers.c', 'hook_notes.c', 'host.c', 'install_notes.c', 'link_notes.c', 'logins.c', 'mediated.c',
  'operations.c', 'outside.c', 'ownership.c', 'refusals.c',
  'process.c', 'process_notes.c', 'record.c', 'review.c', 'run.c', 'script_files.c', 'session.c', 'setup_notes.c', 'stage.c', 'steps.c', 'suspend.c', 'undo.c',
)
