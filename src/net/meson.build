sources += files(
  'asker.c', 'connect.c', 'diagnose.c', 'dial.c', 'dns.c', 'flow.c', 'forward.c', 'gate.c', 'hello.c', 'inspect.c',
  'journal.c', 'lookup.c', 'loop.c', 'names.c', 'namespace.c', 'net.c', 'netlink.c', 'relay.c', 'request.c',
  'slirp.c', 'thread.c', 'uplink.c',
)
