sources += files(
  'base.c', 'git_identity.c', 'system.c', 'toolchain.c',
)
sources += files('layouts.c', 'screen.c')
