sources += files(
  'base.c', 'git_identity.c', 'plan.c', 'system.c', 'toolchain.c',
)
