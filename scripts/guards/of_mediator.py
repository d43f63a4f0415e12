"""The guards of the mediator, and of covering a file again."""
from guard import Guard, drop, never

RULES = "protect/mediation.c"
REACHED = "mediator::a_protected_name_is_never_reached"

GUARDS = [
    Guard("mediator-landlock", "mediator::a_second_thread_cannot_turn_a_write_to_a_protected_name",
          [("sandbox/launcher/child/runner.c", "syscall(SYS_landlock_restrict_self, ruleset, 0) < 0", "false")]),
    Guard("mediator-names", REACHED, [(RULES, "if (is_protected(mediation, path))", "if (false)")]),
    Guard("mediator-links", REACHED, [(RULES, "protect_redirects(mediation->workspace, path, type)", "false")]),
    Guard("mediator-folders", REACHED,
          [("sandbox/mediator/rename.c", "operand_type(from) != S_IFDIR ||", "true ||")]),
    Guard("mediator-repositories", REACHED, [(RULES, "!changes_what_git_runs(path, entry, type)", "true")]),
    Guard("mediator-adoption", "mediator::a_repository_that_it_makes_at_any_depth_is_made_harmless",
          [(RULES, "strv_add_all(&cleanup->of[kind], &mediation->found.of[kind]);", ";")]),
    Guard("mediator-removals", "git_habits::the_mediator_lets_only_removals_pass_in_a_tree_that_was_to_be_removed",
          [drop(RULES, "removes &&"),
           (RULES, "faccessat(AT_FDCWD, path, F_OK, AT_SYMLINK_NOFOLLOW) < 0 && errno == ENOENT;", "true;")]),
    Guard("mediator-permissions", "mediator::writes_work_as_they_do_without_it",
          [("sandbox/mediator/perform.c", "rights->lowered ? 0", "true ? 0")], identity="root"),
    Guard("mediator-mounts", "mediator::a_mount_point_stays_as_it_does_without_it",
          [("sandbox/mediator/perform.c", "status.stx_attributes & STATX_ATTR_MOUNT_ROOT", "false")]),
    Guard("mediator-moved-root", "mediator::a_root_that_is_moved_with_its_folder_gives_no_protected_name",
          [("sandbox/mediator/locate.c", "RESOLVE_NO_XDEV", "0")]),
    Guard("mediator-turns", "mediator::two_jobs_cannot_make_a_protected_name_between_them",
          [("sandbox/mediator/perform.c", "LOCK_EX", "LOCK_SH")]),
    Guard("root-in-place", "mediator::a_call_that_moved_its_root_is_ended_when_a_cover_lapses",
          [("protect/covers.c", "return !root ||", "return true ||")]),
    Guard("planted-base", "mediator::what_another_call_has_planted_does_not_become_the_users_own",
          [("protect/held.c", "!vouch_may_be_planted(workspace, path)", "true")]),
    Guard("own-changes", "mediator::changed_and_undo_hold_only_the_calls_own_work",
          [drop("history/writes.c", "credit_only_marked(&history->index, call, &marks);")]),
    Guard("open-writer", "protection::the_call_ends_if_the_new_file_is_open_for_writing",
          [("protect/covers.c", "could_write ? await_no_writer(entry->path) : 0", "0")]),
    Guard("pinned-again", "protection::a_replaced_folder_is_pinned_again",
          [never("protect/covers.c", "r == 0 && entry->identity.type && plan->write")]),
    Guard("held-unseen", "held_meanwhile::an_edit_that_a_call_has_not_seen_is_kept_when_its_own_replaces_it",
          [("protect/held.c", "held_version_equal(&earlier, change->seen)", "true")]),
    Guard("held-followed", "held_meanwhile::a_job_does_not_commit_an_edit_that_was_dropped",
          [("protect/held_view.c", "return before != held->stamp;", "return before != held->stamp && false;")]),
    Guard("interrupt-by-key", "job_control::a_command_that_interrupts_itself_signals_nobody_outside",
          [("session/console.c", "streams_passed_interrupt(console->streams)", "true")]),
]
