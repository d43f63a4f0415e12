sources += files(
  'address.c', 'guarantee.c', 'net_config.c', 'result.c', 'view.c',
)
