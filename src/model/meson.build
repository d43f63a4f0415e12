sources += files(
  'address.c', 'net_config.c', 'result.c', 'view.c',
)
