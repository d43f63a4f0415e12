sources += files(
  'base.c', 'git_identity.c', 'system.c', 'toolchain.c',
)
