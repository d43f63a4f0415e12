project('stile', 'c', version: '0.1.0', license: 'MIT', meson_version: '>= 1.0',
  default_options: ['c_std=gnu11', 'warning_level=2', 'werror=true', 'buildtype=debugoptimized', 'b_pie=true'])

add_project_arguments('-D_GNU_SOURCE', '-DSTILE_VERSION="@0@"'.format(meson.project_version()),
  '-fstack-protector-strong', '-ffunction-sections', '-Wshadow', '-Wformat=2', '-Wstrict-prototypes',
  '-Wmissing-prototypes', '-Wvla', '-Wno-missing-field-initializers', language: 'c')
if get_option('optimization') != '0' and get_option('b_sanitize') == 'none'
  add_project_arguments('-U_FORTIFY_SOURCE', '-D_FORTIFY_SOURCE=2', language: 'c')
endif
if get_option('fuzz')
  add_project_arguments('-fsanitize=fuzzer-no-link', language: 'c')
  add_project_link_arguments('-fsanitize=fuzzer-no-link', language: 'c')
endif
add_project_link_arguments('-Wl,-z,relro,-z,now', '-Wl,--gc-sections', language: 'c')

includes = include_directories('src')
libraries = [dependency('threads')]
foreach name : ['jansson', 'libsodium', 'libutf8proc']
  libraries += dependency(name, static: get_option('quick_start'))
endforeach
# stile finds its helpers from its own place, so libexecdir has no say.
helper_folder = import('fs').parent(get_option('prefix') / get_option('bindir')) / 'libexec/stile'

sources = []
# Programs of their own, by name, each with the arguments for `executable`.
helpers = {}
foreach layer : [
  'base', 'model', 'sandbox', 'cgroup', 'net', 'workspace', 'git', 'view', 'protect', 'audit', 'history', 'policy',
  'shell', 'credentials', 'tools', 'executor', 'session', 'mcp', 'agent', 'selftest', 'cli',
]
  subdir('src' / layer)
endforeach
core_library = static_library('core', sources, include_directories: includes, dependencies: libraries)
core = declare_dependency(include_directories: includes, dependencies: libraries, link_with: core_library)
subdir('src/sandbox/launcher/child')
subdir('src/helpers')

# Declared here, so that a build tree has the helpers beside stile.
stile = executable('stile', 'src/cli/main.c', dependencies: core, install: true)
foreach name, settings : helpers
  executable(name, kwargs: settings, install: true, install_dir: helper_folder)
endforeach
shared_module('stile-preload', 'src/helpers/preload/preload.c', name_prefix: '', include_directories: includes,
  c_args: ['-U_FORTIFY_SOURCE', '-fno-stack-protector', '-fno-sanitize=all'], link_args: '-nostdlib',
  override_options: ['b_sanitize=none', 'b_lundef=false'], install: true, install_dir: helper_folder)

subdir('src/library')
subdir('examples')
subdir('packaging')
if get_option('tests')
  subdir('tests')
endif
