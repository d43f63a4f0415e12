sources += files(
  'access.c', 'control.c', 'document.c', 'home.c', 'profile.c', 'scrub.c', 'server.c', 'setup.c', 'survey.c',
  'version.c', 'wrapper.c',
)
sources += custom_target('profiles', output: 'profiles.c', capture: true,
  input: files('profiles/claude.json', 'profiles/codex.json', 'profiles/gemini.json', 'profiles/opencode.json'),
  command: [find_program('python3'), '-B', files('embed.py'), '@INPUT@'])
