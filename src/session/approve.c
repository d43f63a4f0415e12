/* Asking the operator, and remembering what they allowed for the session: capabilities by name, outside paths
 * one by one, and a command that a rule asks about by its exact text. */
#include "session/state.h"

#include <string.h>

#include "base/alloc.h"
#include "base/text.h"

static const struct {
    unsigned capability;
    const char *words;
} wordings[] = {
    {CAP_WORKSPACE_WRITE, "write in the workspace (workspace:write)"},
    {CAP_GIT_WRITE, "change git's history and index (git:write)"},
    {CAP_NETWORK,
     "use the network as the policy lists it, which then stays open for this whole session (network)"},
};

static bool is_remembered(struct session *session, const char *key)
{
    pthread_mutex_lock(&session->lock);
    bool remembered = strv_has(&session->approvals, key);
    pthread_mutex_unlock(&session->lock);
    return remembered;
}

/* Each need is worded for the prompt, and remembered under those words. */
static void add_need(struct session *session, const char *need, struct strv *needs)
{
    AUTO_FREE char *visible = text_visible(need);
    if (!is_remembered(session, visible))
        strv_add_owned(needs, TAKE(visible));
}

static void list_needs(const struct call *call, struct strv *needs)
{
    struct session *session = call->session;
    unsigned asked = call->decision.to_confirm;
    /* The staged changes are shown and confirmed afterwards. */
    if (session->policy->stage)
        asked &= ~(unsigned)CAP_WORKSPACE_WRITE;
    for (size_t i = 0; i < COUNT(wordings); i++)
        if (asked & wordings[i].capability)
            add_need(session, wordings[i].words, needs);
    for (size_t i = 0; asked & CAP_HOST_READ && i < call->host_paths.count; i++) {
        AUTO_FREE char *need = xformat("read %s (host:read)", call->host_paths.entries[i].path);
        if (call->host_paths.entries[i].kind == VIEW_READ)
            add_need(session, need, needs);
    }
    if (call->decision.asked_by_rule) {
        AUTO_FREE char *need = xformat("run `%s`, which a rule asks about", call->intent.summary);
        add_need(session, need, needs);
    }
}

static char *describe_detail(const struct call *call)
{
    struct buf detail = {0};
    const char *directory = call->intent.directory;
    if (call->intent.command && directory && !text_equal(directory, call->session->workspace.path)) {
        buf_add_text(&detail, "in ");
        text_add_visible(&detail, directory, strlen(directory));
        buf_add_char(&detail, '\n');
    }
    for (const char *line = call->intent.preview; line && *line;) {
        size_t length = strcspn(line, "\n");
        text_add_visible(&detail, line, length);
        buf_add_char(&detail, '\n');
        line += length + (line[length] != '\0');
    }
    return detail.data;
}

static enum answer ask(const struct caller *caller, const struct question *question)
{
    return caller->confirm ? caller->confirm(caller->context, question) : ANSWER_NOBODY;
}

static const char *way_round_asking(const struct call *call)
{
    if (call->decision.asked_by_rule)
        return "Run it where the operator can answer, or remove that rule";
    return call->session->policy->mode_lowered ? "The workspace's .stile.json lowers the mode to ask"
                                               : "--auto, --grant or an allow rule would let it run unasked";
}

bool call_confirm(struct call *call)
{
    struct session *session = call->session;
    AUTO_STRV struct strv needs = {0};
    if (call->decision.verdict != VERDICT_ASK)
        return true;
    list_needs(call, &needs);
    call->approval = "earlier";
    if (!needs.count)
        return true;

    AUTO_FREE char *subject = text_visible(call->intent.summary);
    AUTO_FREE char *access = strv_join(&needs, "; ");
    AUTO_FREE char *detail = describe_detail(call);
    enum answer answer =
        ask(call->caller, &(struct question){subject, access, detail, session->kind == SESSION_WARM});
    static const char *const names[] = {
        [ANSWER_NOBODY] = "nobody", [ANSWER_NO] = "no", [ANSWER_ONCE] = "once", [ANSWER_SESSION] = "session"};
    call->approval = names[answer];
    if (answer == ANSWER_NOBODY)
        result_refuse(call->tool.result, STATUS_DENIED,
                      "the operator must confirm that this call may %s, and there is nobody to ask. %s",
                      access, way_round_asking(call));
    if (answer == ANSWER_NO)
        result_refuse(call->tool.result, STATUS_DENIED, "the operator did not allow this call to %s", access);
    if (answer != ANSWER_ONCE && answer != ANSWER_SESSION)
        return false;
    pthread_mutex_lock(&session->lock);
    STRV_FOREACH (need, &needs)
        if (answer == ANSWER_SESSION || text_ends_with(need, "(network)"))
            strv_add_once(&session->approvals, need);
    pthread_mutex_unlock(&session->lock);
    return true;
}

static bool can_be_asked(const struct call *call)
{
    return call->caller->confirm && call->decision.profile.capabilities & CAP_NETWORK;
}

void call_join_callers(struct call *call)
{
    struct session *session = call->session;
    if (!can_be_asked(call))
        return;
    pthread_mutex_lock(&session->lock);
    call->next_caller = session->callers;
    session->callers = call;
    pthread_mutex_unlock(&session->lock);
}

void call_leave_callers(struct call *call)
{
    struct session *session = call->session;
    if (!can_be_asked(call))
        return;
    pthread_mutex_lock(&session->lock);
    struct call **link = &session->callers;
    while (*link != call)
        link = &(*link)->next_caller;
    *link = call->next_caller;
    while (call->questions)
        pthread_cond_wait(&session->asked, &session->lock);
    pthread_mutex_unlock(&session->lock);
}

/* A lookup cannot be traced to its call, so the newest call's caller is asked. */
enum answer session_ask(struct session *session, const struct question *question)
{
    pthread_mutex_lock(&session->lock);
    struct call *call = session->callers;
    if (call)
        call->questions++;
    pthread_mutex_unlock(&session->lock);
    if (!call)
        return ANSWER_NOBODY;
    /* Only a one-shot session asks on the terminal. A warm one's caller may never answer, which must not hold
     * up the other callers' questions. */
    bool on_terminal = session->kind != SESSION_WARM;
    if (on_terminal)
        pthread_mutex_lock(&session->terminal);
    enum answer answer = ask(call->caller, question);
    if (on_terminal)
        pthread_mutex_unlock(&session->terminal);
    pthread_mutex_lock(&session->lock);
    call->questions--;
    pthread_cond_broadcast(&session->asked);
    pthread_mutex_unlock(&session->lock);
    return answer;
}
