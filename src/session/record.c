/* What a call leaves in the audit trail. */
#include "session/state.h"

#include "audit/audit.h"
#include "base/alloc.h"
#include "base/text.h"
#include "shell/contents.h"

#define REPEATS_BEFORE_STOP 5

int session_record(struct session *session, const char *event, const json_t *details, struct error *error)
{
    if (!session->audit) {
        struct audit *opened, *none = NULL;
        int r = audit_open(session->workspace.state, session->policy->audit_budget, &opened, error);
        if (r < 0)
            return r;
        if (!atomic_compare_exchange_strong(&session->audit, &none, opened))
            audit_close(opened);
    }
    return audit_append(session->audit, event, details, error);
}

/* A script is the summary and one of the arguments, and may carry the contents of files. */
static void leave_out_contents(const char *script, json_t *details)
{
    AUTO_FREE char *bare = shell_without_contents(script);
    json_t *arguments = json_object_get(details, "arguments");
    if (text_equal(bare, script))
        return;
    json_object_set_new(details, "summary", json_text(bare));
    json_object_set_new(arguments, json_object_get(arguments, "script") ? "script" : "command",
                        json_text(bare));
}

int call_record_intent(struct call *call, struct error *error)
{
    static const char *const modes[] = {[MODE_SAFE] = "safe", [MODE_ASK] = "ask", [MODE_AUTO] = "auto"};
    const struct decision *decision = &call->decision;
    AUTO_STRV struct strv capabilities = {0};
    capability_list(decision->verdict == VERDICT_DENY ? decision->wanted : decision->profile.capabilities,
                    &capabilities);
    AUTO_JSON json_t *details =
        json_pack("{si so so sO? ss ss? ss so ss? so}", "call", call->number, "tool", json_text(call->name),
                  "summary", json_text(call->intent.summary), "arguments", call->intent.details, "mode",
                  modes[call->session->policy->mode], "class", decision->class_name, "decision",
                  verdict_name(decision->verdict), "capabilities", json_texts(&capabilities), "approval",
                  call->approval, "waived", json_texts(&call->session->waived));
    if (call->intent.request.script)
        leave_out_contents(call->intent.request.script, details);
    return session_record(call->session, "intent", details, error);
}

static void record_or_note(struct session *session, const char *event, const json_t *details,
                           struct result *result)
{
    struct error error;
    if (session_record(session, event, details, &error) < 0)
        strv_format(&result->notes, "the %s record is missing from the audit trail: %s", event, error.cause);
}

void session_record_outcome(struct session *session, const char *event, unsigned call, struct result *result)
{
    AUTO_JSON json_t *details = json_pack(
        "{si ss so so so ss? so so so sI}", "call", call, "status", status_name(result->status), "reason",
        json_text(result->reason), "exit_code",
        result->ran && result->exit_code >= 0 ? json_integer(result->exit_code) : json_null(), "signal",
        result->ran && result->signal ? json_integer(result->signal) : json_null(), "limit", result->limit,
        "wall_ms", result->ran ? json_integer(result->wall / 1000) : json_null(), "enforced",
        json_texts(&result->enforced), "waived", json_texts(&session->waived), "changed",
        (json_int_t)result->changed.count);
    record_or_note(session, event, details, result);
}

void call_count_refusal(struct call *call)
{
    struct session *session = call->session;
    struct result *result = call->tool.result;
    bool refused = result->reason && (result->status == STATUS_DENIED || result->status == STATUS_INVALID);
    char *refusal = refused ? xformat("%s %s", call->name, result->reason) : NULL;
    pthread_mutex_lock(&session->lock);
    unsigned repeats = session->repeats =
        text_equal(refusal, session->last_refusal) ? session->repeats + 1 : 1;
    free(session->last_refusal);
    session->last_refusal = refusal;
    pthread_mutex_unlock(&session->lock);
    if (repeats < REPEATS_BEFORE_STOP)
        return;
    AUTO_JSON json_t *details =
        json_pack("{si so si}", "call", call->number, "tool", json_text(call->name), "count", repeats);
    record_or_note(session, "repeated_refusal", details, result);
    result_refuse(
        result, result->status,
        "%s. Stop: this is the same refusal %u times in a row, and trying again will not change it. "
        "Tell the user what you need, or take another way",
        result->reason, repeats);
}
