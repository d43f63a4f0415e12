bin_folder = get_option('prefix') / get_option('bindir')
bin_from_lib = run_command('realpath', '--canonicalize-missing', '--no-symlinks',
  '--relative-to', get_option('prefix') / get_option('libdir'), bin_folder, check: true).stdout().strip()
public_includes = include_directories('../../include')

libstile = shared_library('stile', 'call.c', 'channel.c', 'keeper.c', 'session.c',
  include_directories: [includes, public_includes],
  c_args: ['-DBIN_FOLDER="@0@"'.format(bin_folder), '-DBIN_FROM_LIB="@0@"'.format(bin_from_lib)],
  dependencies: [dependency('jansson'), dependency('libsodium'), dependency('threads')],
  link_args: '-Wl,--version-script=' + meson.current_source_dir() / 'libstile.map', link_depends: 'libstile.map',
  version: '0.1.0', soversion: '0', install: true)
libstile_dependency = declare_dependency(link_with: libstile, include_directories: public_includes)

install_headers('../../include/stile.h')
import('pkgconfig').generate(libstile, description: 'Run the tool calls of an agent in a sandbox')
