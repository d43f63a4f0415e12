executable('stile-scope', 'main.c', include_directories: includes, dependencies: dependency('libsystemd'),
  install: true, install_dir: helper_folder)
