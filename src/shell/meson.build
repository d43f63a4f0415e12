sources += files(
  'arena.c', 'arguments.c', 'awk.c', 'builtins.c', 'classify.c', 'command.c', 'compound.c', 'condition.c',
  'contents.c', 'escape.c', 'find.c', 'findings.c', 'git.c', 'grammar.c', 'hints.c', 'names.c', 'online.c', 'parse.c',
  'paths.c', 'programs.c', 'redirect.c', 'salvage.c', 'scan.c', 'script_text.c', 'sed.c', 'utilities.c', 'variables.c',
  'word.c', 'wrappers.c',
)
