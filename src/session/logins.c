/* Turns the logins in the operator's registry settings into secrets of the session. */
#include "session/state.h"

#include "policy/reach.h"
#include "workspace/environment.h"

void session_adopt_logins(struct session *session, struct registries *registries)
{
    const struct policy *policy = session->policy;
    struct logins *logins = &registries->logins;
    AUTO_NET_CONFIG struct net_config reach = {0};
    AUTO_BROKER_CONFIG struct broker_config bound = {0};
    AUTO_STRV struct strv passed = {0};
    AUTO_JSON json_t *given = policy->network.hosts.count ? policy_credentials(policy, false) : NULL;
    /* An error is reported when the session reads them again. */
    struct error error;
    struct policy with_one = *policy;
    with_one.credentials.secrets = given;
    /* The settings are then read later, while the sandbox starts. */
    if (!given || !policy_can_give(&with_one, CAP_SECRETS) || policy_reach(policy, &reach, &error) < 0 ||
        broker_config_read(given, &bound, &error) < 0 || bound.secret_count + LOGINS_MAX > SECRETS_MAX)
        return;
    environment_pass(&policy->env, &passed);
    *logins = (struct logins){&reach, &bound, &passed};
    registries_read(&session->workspace, registries);
    *logins = (struct logins){.secrets = logins->secrets, .values = logins->values};
    if (!logins->secrets)
        return;
    /* From there they are taken and wiped as any other secret is. */
    for (size_t i = 0; i < logins->values.count; i++)
        setenv(json_string_value(json_object_get(json_array_get(logins->secrets, i), "name")),
               logins->values.items[i], 1);
    logins_forget(logins);
    session->with_logins = *policy;
    session->with_logins.credentials.secrets = json_deep_copy(policy->credentials.secrets) ?: json_array();
    json_array_extend(session->with_logins.credentials.secrets, logins->secrets);
    session->policy = &session->with_logins;
}
