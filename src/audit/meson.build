sources += files(
  'audit.c', 'chain.c', 'read.c', 'redact.c', 'secrets.c',
)
