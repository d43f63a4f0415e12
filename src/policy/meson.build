sources += files(
  'capability.c', 'credentials.c', 'decide.c', 'load.c', 'match.c', 'reach.c', 'rules.c', 'schema.c', 'settings.c',
)
