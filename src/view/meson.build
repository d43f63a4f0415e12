sources += files(
  'base.c', 'caches.c', 'certificates.c', 'ecosystems.c', 'editors.c', 'git_hooks.c', 'git_identity.c',
  'git_global.c', 'git_kept.c', 'git_rewrites.c', 'home_links.c', 'layers.c', 'layouts.c', 'left_out.c', 'logins.c', 'named_paths.c', 'operator_file.c', 'preferences.c',
  'registries.c', 'screen.c', 'script.c', 'search.c', 'settings_filter.c', 'settings_xml.c', 'system.c', 'toolchain.c', 'version_files.c',
)
