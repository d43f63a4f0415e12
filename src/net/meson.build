sources += files(
  'connect.c', 'diagnose.c', 'dial.c', 'dialer.c', 'forward.c', 'journal.c', 'lookup.c', 'loop.c', 'namespace.c', 'net.c',
  'netlink.c', 'relay.c', 'thread.c',
  'gate/asker.c', 'gate/gate.c', 'gate/names.c', 'gate/request.c', 'gate/resolver.c',
  'broker/broker.c', 'broker/request.c',
  'slirp/slirp.c', 'slirp/uplink.c',
)
# The parsers are in the library for the unit tests and fuzz targets. Of the programs, only stile-gate links them.
sources += files('gate/confined/dns.c', 'gate/confined/hello.c', 'gate/confined/http.c', 'gate/confined/inspect.c')
confine_sources = files('confine/confine.c', 'confine/filter.c')
gate_sources = confine_sources + files(
  'gate/confined/attempts.c', 'gate/confined/flow.c',
  'gate/confined/main.c', 'gate/confined/queries.c', 'gate/confined/streams.c',
)
# A library of their own, since they need OpenSSL, which stile never loads.
broker_readers = files(
  'broker/confined/agent_rules.c', 'broker/confined/exchange.c', 'broker/confined/graphql.c', 'broker/confined/http.c',
  'broker/confined/judge.c', 'broker/confined/mask.c', 'broker/confined/push.c', 'broker/confined/rules.c',
  'broker/confined/ssh_wire.c', 'broker/confined/vault.c',
)
broker_sources = confine_sources + files(
  'broker/confined/agent.c', 'broker/confined/authority.c', 'broker/confined/channel.c', 'broker/confined/main.c',
  'broker/confined/roots.c', 'broker/confined/tls.c', 'broker/confined/tunnel.c',
)
