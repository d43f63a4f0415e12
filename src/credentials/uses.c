/* Each use of a credential: the operator is asked if the mode says so, an old value is fetched again, and the
 * use is recorded. If any of these fails, nothing is sent. */
#include "credentials/state.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/fd.h"
#include "credentials/sources.h"
#include "policy/decide.h"

/* Each step returns NULL, or the reason for refusing, to be freed. */

static char *confirm(struct credentials *credentials, enum capability capability, const char *subject,
                     const char *use)
{
    if (policy_gives_freely(credentials->policy, capability))
        return NULL;
    if (!policy_can_give(credentials->policy, capability))
        return policy_explain_missing(credentials->policy, capability);
    const char *name = capability_name(capability);
    AUTO_FREE char *access = xformat("%s, for the rest of this session (%s)", use, name);
    if (!strv_has(&credentials->approved, access) && !strv_has(&credentials->declined, access)) {
        broker_begin_wait(credentials->broker);
        enum net_answer answer = credentials->hooks.confirm(credentials->hooks.context, subject, access);
        broker_end_wait(credentials->broker);
        if (answer == NET_NOBODY)
            return xformat(
                "the operator must confirm that commands may %s, and there is nobody to ask. --auto or "
                "--grant %s would allow it",
                use, name);
        strv_add(answer == NET_YES ? &credentials->approved : &credentials->declined, access);
        net_journal_record(credentials->journal, "broker.asked",
                           json_pack("{ss sb}", "access", access, "approved", answer == NET_YES));
    }
    return strv_has(&credentials->approved, access)
               ? NULL
               : xformat("the operator did not allow commands to %s", use);
}

static char *refresh(struct credentials *credentials, size_t index)
{
    const struct secret *secret = &credentials->config.secrets[index];
    struct error error;
    if (source_is_variable(secret) || clock_now() < credentials->fresh_until[index])
        return NULL;
    broker_begin_wait(credentials->broker);
    AUTO_CLOSE int value =
        source_open(secret, &credentials->workspace->roots, broker_closing_fd(credentials->broker), &error);
    broker_end_wait(credentials->broker);
    if (value < 0 || broker_give(credentials->broker, index, value, &error) < 0)
        return xformat("%s%s%s", error.cause, error.remedy[0] ? ". " : "", error.remedy);
    credentials->fresh_until[index] = clock_now() + secret->lifetime;
    return NULL;
}

static char *record(const struct credentials *credentials, const char *event, json_t *details)
{
    return net_journal_record(credentials->journal, event, details) < 0
               ? xstrdup("it cannot be added to the audit trail")
               : NULL;
}

static char *decide_request(struct credentials *credentials, const struct broker_request *request,
                            const char *subject)
{
    const struct binding *binding = &credentials->config.bindings[request->index];
    const char *name =
        request->flags & USES_SECRET ? credentials->config.secrets[binding->secret].name : NULL;
    AUTO_FREE char *authority = binding_authority(binding);
    AUTO_FREE char *use = xformat("use %s with %s", name ? name : "", authority);
    AUTO_FREE char *push = xformat("push to %s, to the refs that the policy lists", authority);
    char *refusal;
    if ((name && (refusal = confirm(credentials, CAP_SECRETS, subject, use))) ||
        (request->flags & MOVES_REFS && (refusal = confirm(credentials, CAP_REMOTE_WRITE, subject, push))) ||
        (name && (refusal = refresh(credentials, binding->secret))))
        return refusal;
    return record(credentials, "broker.request",
                  json_pack("{ss si ss ss* ss*}", "host", binding->host.text, "port", binding->port,
                            "request", request->text, "secret_name", name, "refs",
                            request->more[0] ? request->more : NULL));
}

static char *decide_login(struct credentials *credentials, const struct broker_request *request,
                          const char *subject)
{
    const struct ssh_target *target = &credentials->config.targets[request->index];
    AUTO_FREE char *use = xformat("log in to %s:%u with your ssh key", target->host.text, target->port);
    return confirm(credentials, CAP_SSH, subject, use)
               ?: record(credentials, "ssh.login",
                         json_pack("{ss si ss ss}", "host", target->host.text, "port", target->port, "user",
                                   request->text, "fingerprint", request->more));
}

static char *decide_signing(struct credentials *credentials, const struct broker_request *request,
                            const char *subject)
{
    return confirm(credentials, CAP_SSH, subject, "sign commits and tags with your ssh key")
               ?: record(credentials, "ssh.signed", json_pack("{ss}", "fingerprint", request->more));
}

char *credentials_decide(void *owner, const struct broker_request *request)
{
    struct credentials *credentials = owner;
    struct destination place = {0};
    AUTO_FREE char *subject = NULL;
    char *refusal;
    if (request->kind == BROKER_REQUEST) {
        const struct binding *binding = &credentials->config.bindings[request->index];
        AUTO_FREE char *authority = binding_authority(binding);
        place = (struct destination){binding->host.text, binding->port};
        subject = xformat("%.500s on %s%s%.200s", request->text, authority, request->more[0] ? " for " : "",
                          request->more);
        refusal = decide_request(credentials, request, subject);
    } else if (request->kind == BROKER_LOGIN) {
        const struct ssh_target *target = &credentials->config.targets[request->index];
        place = (struct destination){target->host.text, target->port};
        subject = xformat("The login as %.256s@%s", request->text, target->host.text);
        refusal = decide_login(credentials, request, subject);
    } else {
        subject = xstrdup("A signature for git");
        refusal = decide_signing(credentials, request, subject);
    }
    if (refusal)
        net_journal_report(credentials->journal, EVENT_BROKER_REFUSED, place, "%s was refused: %s.", subject,
                           refusal);
    return refusal;
}

void credentials_note_unfit(void *owner, size_t secret, const char *why)
{
    struct credentials *credentials = owner;
    AUTO_FREE char *source = source_describe(&credentials->config.secrets[secret]);
    credentials->fresh_until[secret] = 0;
    net_journal_report(credentials->journal, EVENT_BROKER_FAILED, (struct destination){0},
                       "The secret %s cannot be used: %s %.100s.", credentials->config.secrets[secret].name,
                       source, why);
}
