data = get_option('datadir')
install_data('../docs/policy.schema.json', install_dir: data / 'stile')
# Not into /etc/apparmor.d: an AppArmor older than 4 cannot parse it, and would fail at boot.
install_data('apparmor/stile', install_dir: data / 'stile/apparmor')
install_subdir('../docs', install_dir: data / 'doc/stile')
install_data('../examples/agent.py', '../examples/call_tool.c', install_dir: data / 'doc/stile/examples')
install_data('../README.md', '../SECURITY.md', '../CONTRIBUTING.md', '../LICENSE', install_dir: data / 'doc/stile')

# The rest is written from what the built stile says of itself.
manuals = get_option('manuals').require(not meson.is_cross_build(),
  error_message: 'man pages and completions are made by running the built stile')
scdoc = find_program('scdoc', required: manuals)
if not scdoc.found() or get_option('fuzz')
  subdir_done()
endif

filled = custom_target('templates',
  input: ['templates/stile.1.scd.in', 'templates/stile-policy.5.scd.in', 'templates/libstile.3.scd.in',
    'templates/stile.bash.in', 'templates/_stile.in', 'templates/stile.fish.in'],
  output: ['stile.1.scd', 'stile-policy.5.scd', 'libstile.3.scd', 'stile.bash', '_stile', 'stile.fish'],
  command: [find_program('python3'), '-B', files('generate.py'), stile, '@OUTDIR@', '@INPUT@'],
  depend_files: ['completions.py', 'interface.py', 'manual.py', '../include/stile.h'],
  install: true,
  install_dir: [false, false, false, data / 'bash-completion/completions', data / 'zsh/site-functions',
    data / 'fish/vendor_completions.d'])

foreach page : [[0, 'stile', '1'], [1, 'stile-policy', '5'], [2, 'libstile', '3']]
  custom_target(input: filled[page[0]], output: page[1] + '.' + page[2], command: scdoc, feed: true, capture: true,
    install: true, install_dir: get_option('mandir') / 'man' + page[2])
endforeach
