sources += files(
  'base.c', 'git_identity.c', 'layouts.c', 'screen.c', 'script.c', 'system.c', 'toolchain.c',
)
