sources += files(
  'bare.c', 'covers.c', 'drafted_file.c', 'drafts.c', 'endpoints.c', 'git_folders.c', 'git_places.c', 'git_settings.c', 'held.c', 'judge.c', 'made_trees.c', 'match.c', 'mediation.c', 'mediation_need.c', 'name_table.c', 'names.c', 'new_files.c', 'new_trees.c',
  'plan.c', 'planted.c', 'protection.c', 'removable.c', 'repositories.c', 'root_names.c', 'settle.c', 'survey.c', 'verdict.c', 'vouch.c', 'watch.c',
  'held_notes.c', 'held_view.c', 'own_git.c', 'protection_notes.c', 'unheld.c', 'write_list.c',
)
