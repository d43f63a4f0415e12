sources += files(
  'approve.c', 'call.c', 'diagnose.c', 'explain.c', 'host.c', 'instance.c', 'latch.c', 'network.c', 'outside.c',
  'pool.c', 'process.c', 'record.c', 'run.c', 'session.c', 'stage.c', 'undo.c',
)
