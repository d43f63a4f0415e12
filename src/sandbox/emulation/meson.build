sources += files(
  'answer.c', 'calls.c', 'change.c', 'connect.c', 'datagrams.c', 'emulation.c', 'execute.c', 'handshake.c', 'listeners.c', 'look.c', 'preload.c', 'proc.c',
  'processes.c', 'reach.c', 'sockets.c', 'steer.c', 'terminals.c',
)
