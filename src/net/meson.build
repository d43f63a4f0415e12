sources += files(
  'connect.c', 'diagnose.c', 'dial.c', 'forward.c', 'journal.c', 'lookup.c', 'loop.c', 'namespace.c', 'net.c',
  'netlink.c', 'relay.c', 'thread.c',
  'gate/asker.c', 'gate/gate.c', 'gate/names.c', 'gate/request.c', 'gate/resolver.c',
  'slirp/slirp.c', 'slirp/uplink.c',
)
# The parsers are in the library for the unit tests and fuzz targets. Of the programs, only stile-gate links them.
sources += files('gate/confined/dns.c', 'gate/confined/hello.c', 'gate/confined/http.c', 'gate/confined/inspect.c')
gate_sources = files(
  'gate/confined/attempts.c', 'gate/confined/confine.c', 'gate/confined/filter.c', 'gate/confined/flow.c',
  'gate/confined/main.c', 'gate/confined/queries.c', 'gate/confined/streams.c',
)
