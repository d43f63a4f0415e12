sources += files(
  'base.c', 'certificates.c', 'git_identity.c', 'layouts.c', 'operator_file.c', 'registries.c', 'screen.c', 'script.c',
  'settings_filter.c', 'system.c', 'toolchain.c',
)
