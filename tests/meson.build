cmocka = dependency('cmocka')
foreach name : [
  'audit', 'base', 'capture', 'classify', 'decide', 'echo', 'edit', 'history', 'limits', 'net_readers',
  'net_rules', 'planner', 'protection', 'redact', 'replace', 'shell_syntax', 'web_slice',
]
  test(name, executable('test_' + name, 'unit/test_@0@.c'.format(name), dependencies: [core, cmocka]), timeout: 120)
endforeach

# Small programs that the black-box tests run, inside and outside the sandbox.
foreach name : [
  'consume', 'deny_call', 'hold_listener', 'like_container', 'race_calls', 'race_writes', 'stream', 'try_calls', 'without_watches',
]
  executable(name, 'programs' / name + '.c', override_options: ['b_sanitize=none', 'b_pie=false'],
    link_args: '-static', build_by_default: not get_option('fuzz'))
endforeach

executable('ask_vouch', 'programs/ask_vouch.c', dependencies: core, build_by_default: not get_option('fuzz'))
# The test that uses it compiles it. This gives clang-tidy its flags.
executable('stand_in_gate', 'programs/stand_in_gate.c', dependencies: core, build_by_default: false)

if get_option('fuzz')
  foreach name : [
    'agent', 'audit', 'capture', 'cgroup_tables', 'dns', 'edit', 'exports', 'image', 'notebook',
    'gate_request', 'git_config', 'git_index', 'git_state',
    'held', 'history', 'history_diff', 'http_host', 'mcp', 'named_session', 'origin', 'page', 'policy', 'redact', 'ripgrep',
    'search_answer', 'settings_filter', 'shell', 'tls_hello',
  ]
    executable('fuzz_' + name, 'fuzz/fuzz_@0@.c'.format(name), dependencies: web_pages,
      link_args: '-fsanitize=fuzzer')
  endforeach
  foreach name : ['broker_agent', 'broker_graphql', 'broker_http', 'broker_push', 'broker_request']
    executable('fuzz_' + name, 'fuzz/fuzz_@0@.c'.format(name), dependencies: broker, link_args: '-fsanitize=fuzzer')
  endforeach
endif
subdir('library')
