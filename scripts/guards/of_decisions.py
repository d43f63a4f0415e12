"""The guards of decisions and approvals."""
from guard import APPROVE, DECIDE, Guard, never

GUARDS = [
    Guard("safe-mode", "decisions::safe_refuses_a_write_before_anything_runs",
          [(DECIDE, "[MODE_SAFE] = {", "[MODE_SAFE] = {CAP_EFFECTS | ")]),
    Guard("dangerous", "decisions::a_dangerous_command_stops_the_whole_script",
          [never(DECIDE, "call->text.class == CLASS_DANGEROUS")]),
    Guard("deny-rule", "decisions::rules_judge_every_command_of_a_chain",
          [(DECIDE, "rules_find(call->policy->rules, RULE_DENY, &call->text)", "NULL")]),
    Guard("credential-stores", "decisions::host_read_never_shows_a_credential_store",
          [("policy/credentials.c", "if (overlaps_any(path, system_stores)", "return false; if (false")]),
    Guard("only-tighten", "policy_file::a_workspaces_own_file_cannot_widen",
          [("cli/options.c", "origin == FROM_WORKSPACE, error", "false, error")]),
    Guard("ask", "approval::only_yes_runs_the_command",
          [(APPROVE, "call->decision.verdict != VERDICT_ASK", "true")]),
    Guard("ask-nobody", "mcp_questions::a_client_that_cannot_ask_gets_the_reason",
          [(APPROVE, "caller->confirm(caller->context, question) : ANSWER_NOBODY",
            "caller->confirm(caller->context, question) : ANSWER_ONCE")]),
    Guard("ask-once", "mcp_questions::yes_runs_the_call_once",
          [(APPROVE, "if (answer == ANSWER_SESSION)", "if (true)")]),
    Guard("ask-clear-yes", "mcp_questions::anything_but_a_clear_yes_is_a_no",
          [never("mcp/question.c", '!json_is_true(json_object_get(content, "ok"))')]),
    Guard("ask-typed-ahead", "approval::what_was_typed_ahead_is_no_answer", [("cli/prompt.c", "TCSAFLUSH", "TCSANOW")]),
    Guard("ask-visible-text", "approval::control_characters_are_shown_and_not_obeyed",
          [(APPROVE, "text_visible(call->intent.summary)", "xstrdup(call->intent.summary)")]),
]
