"""The guards of the audit trail."""
from guard import Guard, never

GUARDS = [
    Guard("audit-intent", "audit::an_unwritable_trail_means_no_write",
          [("session/call.c", "call_record_intent(call, &error) == 0", "call_record_intent(call, &error) <= 0")]),
    Guard("audit-mac", "audit::verify_names_the_first_bad_record",
          [never("audit/chain.c", "!is_signed(key, line, length - ending)")]),
    Guard("audit-link", "audit::records_from_a_copy_of_the_trail_do_not_fit",
          [never("audit/read.c", "!text_equal(link.previous.digits, walk->previous.digits)")]),
    Guard("audit-last-record", "audit::records_from_a_copy_of_the_trail_do_not_fit",
          [never("audit/read.c", "!text_equal(link.mac.digits, walk->head.mac.digits)")]),
    Guard("audit-gap", "audit::verify_names_the_first_bad_record", [never("audit/read.c", "missing > edited")]),
    Guard("audit-end", "audit::verify_names_the_first_bad_record",
          [("audit/read.c", "close_gap(&walk, walk.head.last + 1, FAULT_CUT_OFF);", ";")]),
    Guard("audit-head", "audit::a_lost_head_stops_calls_until_the_trail_is_set_aside",
          [never("audit/chain.c", "!is_signed(key, text, HEAD_SIGNED)")]),
    Guard("audit-redaction", "audit::secrets_are_redacted_but_the_command_gets_them",
          [("audit/audit.c", "redact_json(value, share < FIELD_MAX ? share : FIELD_MAX)", "json_deep_copy(value)")]),
]
