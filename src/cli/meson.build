sources += files(
  'agent.c', 'agent_report.c', 'allow.c', 'calibrate.c', 'call.c', 'changes.c', 'check.c', 'doctor.c', 'log.c', 'mcp.c', 'options.c', 'output.c',
  'prompt.c', 'redo.c', 'restore.c', 'run.c', 'schema.c', 'selftest.c', 'setup.c', 'stop.c', 'tools.c', 'undo.c',
  'front.c', 'held.c', 'state.c', 'trusted.c', 'session.c',
  'named/client.c', 'named/registry.c', 'named/serve.c', 'named/server.c', 'named/protocol.c',
)
