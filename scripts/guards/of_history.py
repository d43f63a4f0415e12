"""The guards of checkpoints and undo."""
from guard import Guard, drop, never

GUARDS = [
    Guard("undo-replaced-root", "undo_roots::a_replaced_root_keeps_its_checkpoints",
          [never("history/roots.c", "!identity_same(&found, &watch->identities[i])")]),
    Guard("undo-mounts", "undo_roots::a_mount_during_a_call_is_not_its_work",
          [("history/roots.c", "if (path_within(point, roots))", "if (path_within(point, roots) && false)")]),
    Guard("undo-damaged-copies", "undo_damage::damaged_copies_are_made_again",
          [("history/durable.c", "if (seal == store->header.seal)", "if (true)")]),
    Guard("undo-copy-of-what-goes", "undo_damage::undo_does_not_trust_a_damaged_copy_of_what_it_removes",
          [drop("history/plan.c", "&& object_verify(store, current) == 0")]),
    Guard("undo-last-copy", "undo::what_may_remain_of_a_lost_file_stays",
          [never("history/plan.c", "planner.smallest_lost && record->state == RECORD_DONE")]),
    Guard("undo-partial", "undo::what_is_left_out_is_stated", [never("cli/restore.c", "outcome.partial")]),
    Guard("undo-sync", "undo_damage::copies_are_on_disk_before_the_call_and_records_after_it",
          [("history/durable.c", "copied ? durable_sync(history)", "copied && false ? durable_sync(history)")]),
    Guard("undo-power-cut", "undo_damage::what_calls_destroyed_before_a_power_cut_comes_back",
          [drop("history/store.c", "header->power_cut |= header->unsynced;")]),
    Guard("undo-hard-link", "undo_session::a_write_through_a_short_lived_hard_link_is_seen",
          [never("history/refresh.c", "news == WATCHER_NAMES_GONE")]),
    Guard("undo-cancel", "undo_locks::a_cancelled_checkpoint_stops_copying",
          [drop("history/history.c", "history->cancel_fd = request->cancel_fd;")]),
]
