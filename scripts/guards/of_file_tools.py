"""The guards of the file tools."""
from guard import Guard, SAVE, drop, never

GUARDS = [
    Guard("tool-view", "file_tools::no_path_leads_outside",
          [("sandbox/root.c", "return fd_open(root.fd,", 'return fd_open(open("/", O_PATH | O_CLOEXEC),')]),
    Guard("tool-links", "file_tools::a_linked_folder_is_resolved_before_a_path_is_judged",
          [drop("sandbox/root.c", "| RESOLVE_NO_SYMLINKS")]),
    Guard("tool-protected", "file_tools::protected_paths_are_held_or_refused",
          [(SAVE, "why = judge_refusal(workspace, place->path);", "why = NULL;")]),
    Guard("tool-protected-link", "file_tools::a_path_is_judged_as_written_and_as_resolved",
          [(SAVE, "why = judge_refusal(workspace, spelled);", "why = NULL;")]),
    Guard("tool-roots", "file_tools::tmp_takes_a_write_only_while_it_lasts", [never(SAVE, "!is_scratch(place)")]),
    Guard("tool-writable", "file_tools::the_policy_sets_where_file_tools_reach",
          [never(SAVE, "!path_within(place->path, &workspace->writable)")]),
    Guard("tool-hidden", "file_tools::the_policy_sets_where_file_tools_reach",
          [never("tools/files/place.c", "path_within(place->path, &call->workspace->hidden)")]),
    Guard("tool-hard-links", "file_tools::what_cannot_be_kept_is_refused", [never(SAVE, "place->status.st_nlink > 1")]),
    Guard("tool-stale-file", "file_tools::a_file_that_changed_must_be_read_again",
          [(SAVE, "freshness == FRESH", "true")]),
    Guard("held-git-metadata", "held::what_cannot_be_held_is_refused",
          [(SAVE, "judge_may_hold(workspace, place->path)", "true")]),
    Guard("held-policy-file", "held::a_policy_file_or_symlink_is_never_applied_unasked",
          [never("protect/held.c", "judge_is_policy_file(workspace, path)")]),
    Guard("held-as-listed", "held::what_changed_since_it_was_shown_is_not_applied",
          [never("cli/held.c", "!text_after(entry, review->seal)")]),
    Guard("held-as-asked", "held::a_yes_does_not_replace_what_the_user_saved_meanwhile",
          [("session/review.c", "text_equal(now.seal, review->seal)", "true")]),
]
