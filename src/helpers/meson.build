subdir('web')
helpers += {
  'stile-scope': {'sources': files('scope/main.c'), 'include_directories': includes,
    'dependencies': dependency('libsystemd')},
  'stile-probe': {'sources': files('probe/main.c'), 'include_directories': includes,
    'override_options': ['b_sanitize=none']},
  'stile-fetch': {'sources': files('web/fetch.c'), 'dependencies': [core, libcurl]},
  'stile-convert': {'sources': files('web/convert.c'), 'dependencies': web_pages},
}
