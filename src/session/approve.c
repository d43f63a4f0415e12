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

void approvals_free(struct approvals *approvals)
{
    strv_free(&approvals->paths);
    strv_free(&approvals->commands);
}

/* What the call must have allowed, and the session has no answer for. */
static void find_needs(const struct call *call, struct approvals *needs)
{
    struct session *session = call->session;
    const struct approvals *allowed = &session->approvals;
    unsigned asked = call->decision.to_confirm;
    /* The staged changes are shown and confirmed afterwards. */
    if (session->policy->stage)
        asked &= ~(unsigned)CAP_WORKSPACE_WRITE;
    pthread_mutex_lock(&session->lock);
    needs->capabilities = asked & ~allowed->capabilities;
    for (size_t i = 0; asked & CAP_HOST_READ && i < call->extra_view.count; i++) {
        const struct view_entry *entry = &call->extra_view.entries[i];
        if (entry->kind == VIEW_READ && !strv_has(&allowed->paths, entry->path))
            strv_add(&needs->paths, entry->path);
    }
    if (call->decision.asked_by_rule && !strv_has(&allowed->commands, call->intent.summary))
        strv_add(&needs->commands, call->intent.summary);
    pthread_mutex_unlock(&session->lock);
}

/* Safe to show, and to be freed. Empty if there is nothing to ask. */
static char *describe_needs(const struct approvals *needs)
{
    AUTO_STRV struct strv parts = {0};
    for (size_t i = 0; i < COUNT(wordings); i++)
        if (needs->capabilities & wordings[i].capability)
            strv_add(&parts, wordings[i].words);
    STRV_FOREACH (path, &needs->paths)
        strv_format(&parts, "read %s (host:read)", path);
    STRV_FOREACH (command, &needs->commands)
        strv_format(&parts, "run `%s`, which a rule asks about", command);
    AUTO_FREE char *joined = strv_join(&parts, "; ");
    return text_visible(joined);
}

/* The network, once attached, stays so for the whole session, whatever the answer. */
static void remember(struct session *session, const struct approvals *needs, enum answer answer)
{
    pthread_mutex_lock(&session->lock);
    session->approvals.capabilities |= needs->capabilities & CAP_NETWORK;
    if (answer == ANSWER_SESSION) {
        session->approvals.capabilities |= needs->capabilities;
        strv_add_all(&session->approvals.paths, &needs->paths);
        strv_add_all(&session->approvals.commands, &needs->commands);
    }
    pthread_mutex_unlock(&session->lock);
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
    AUTO(approvals_free) struct approvals needs = {0};
    if (call->decision.verdict != VERDICT_ASK)
        return true;
    find_needs(call, &needs);
    AUTO_FREE char *access = describe_needs(&needs);
    call->approval = "earlier";
    if (!access[0])
        return true;

    AUTO_FREE char *subject = text_visible(call->intent.summary);
    AUTO_FREE char *detail = describe_detail(call);
    enum answer answer =
        ask(call->caller, &(struct question){subject, access, detail, session->traits.many_calls});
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
    remember(session, &needs, answer);
    return true;
}

static bool can_be_asked(const struct call *call)
{
    return call->caller->confirm && !call->session->traits.is_agent &&
           (call->decision.profile.capabilities & CAP_NETWORK ||
            (call->intent.command && call->session->policy->credentials.sign_commits));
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
    bool on_terminal = session->traits.asks_on_terminal;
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
