sources += files(
  'connect.c', 'diagnose.c', 'dial.c', 'forward.c', 'journal.c', 'lookup.c', 'loop.c', 'namespace.c', 'net.c',
  'netlink.c', 'relay.c', 'thread.c',
  'gate/asker.c', 'gate/names.c', 'gate/resolver.c',
  'gate/confined/dns.c', 'gate/confined/flow.c', 'gate/confined/hello.c', 'gate/confined/http.c',
  'gate/confined/inspect.c',
  'slirp/slirp.c', 'slirp/uplink.c',
)
