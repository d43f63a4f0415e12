"""The guards of protected paths and git."""
from guard import GUARD, Guard

GUARDS = [
    Guard("protected-paths", "protection::existing_names_cannot_be_changed",
          [(GUARD, "view_add(view, VIEW_PROTECT, entry->path, NULL);", ";"),
           (GUARD, "!is_cover(entry) || holds(entry)", "true")],
          "files.protected files.policy git.metadata git.rename workspace.protected"),
    Guard("pinned-parents", "protection::existing_names_cannot_be_changed",
          [(GUARD, "view_add(view, VIEW_PIN, folder, NULL);", ";")]),
    Guard("planted-paths", "protection::names_that_appear_are_moved_and_reported",
          [("protect/settle.c", 'clear(&quarantine, cleanup, path, false, "is protected");', ";")], "files.planted"),
    Guard("glob-namesake", "undo_session::a_file_named_like_a_glob_does_not_switch_it_off",
          [("workspace/workspace.c", "!literal || has_wildcard(written)", "!literal")]),
    Guard("fallen-cover", "protection::the_call_ends_when_a_cover_falls_away",
          [("session/process.c", "process_watch(process, &process->protection_watch);", "")]),
    Guard("git-hooks", "git_write::hooks_run_inside_but_cannot_be_changed",
          [("git/private.c", "identity.type ? VIEW_READ : VIEW_PROTECT",
            'identity.type ? text_equal(path, "hooks") ? VIEW_WRITE : VIEW_READ : VIEW_PROTECT')], "git.hooks"),
    Guard("git-settings", "git_write::the_hosts_git_runs_nothing_that_a_call_wrote",
          [("git/settings.c", '{"lfs.repositoryformatversion"},', '{"*"},'),
           ("git/settings.c", '"lfs.repositoryformatversion", NULL', '"*", NULL')], "git.config"),
    Guard("git-files", "git_write::the_hosts_git_runs_nothing_that_a_call_wrote",
          [("git/rules.c", '"MERGE_HEAD",', '"MERGE_HEAD", "commondir",')], "git.redirect"),
]
