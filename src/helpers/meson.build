subdir('web')
openssl = dependency('openssl', version: '>= 3.0')
broker = declare_dependency(dependencies: [core, openssl],
  link_with: static_library('broker', broker_readers, dependencies: [core, openssl]))
helpers += {
  'stile-broker': {'sources': broker_sources, 'dependencies': broker},
  'stile-scope': {'sources': files('scope/main.c'), 'include_directories': includes,
    'dependencies': dependency('libsystemd')},
  'stile-probe': {'sources': files('probe/forge.c', 'probe/main.c'), 'include_directories': includes,
    'override_options': ['b_sanitize=none']},
  # Every call with a network waits for this one to start, and loading the C library would be much of that time.
  'stile-gate': {'sources': gate_sources, 'dependencies': core,
    'link_args': get_option('quick_start') and get_option('b_sanitize') == 'none' ? ['-static-pie'] : []},
  'stile-shell': {'sources': files('shell/main.c'), 'include_directories': includes,
    'override_options': ['b_sanitize=none'], 'link_args': get_option('quick_start') ? ['-static-pie'] : []},
  'stile-login': {'sources': files('login/main.c'), 'dependencies': [core, libcurl]},
  'stile-fetch': {'sources': files('web/fetch.c'), 'dependencies': [core, libcurl]},
  'stile-convert': {'sources': files('web/convert.c'), 'dependencies': web_pages},
}
