sources += files(
  'approve.c', 'call.c', 'console.c', 'diagnose.c', 'explain.c', 'helpers.c', 'host.c', 'outside.c', 'process.c',
  'record.c', 'run.c', 'session.c', 'stage.c', 'suspend.c', 'undo.c',
)
