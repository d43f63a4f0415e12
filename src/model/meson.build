sources += files(
  'address.c', 'broker_config.c', 'guarantee.c', 'net_config.c', 'presets.c', 'result.c', 'token.c', 'view.c',
)
