#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "library/internal.h"
#include "mcp/keeper.h"

const char *stile_version(void)
{
    return STILE_VERSION;
}

/* One field of a request's result, as a new reference. */
static json_t *ask_for(stile_session *session, const char *method, json_t *params, const char *field,
                       struct error_text *error)
{
    struct exchange exchange = {0};
    AUTO_JSON json_t *response = NULL;
    if (channel_exchange(session, &exchange, method, params, &response, error) < 0)
        return NULL;
    json_t *value = json_object_get(json_object_get(response, "result"), field);
    if (!value)
        message_set(error, 0, false, "the keeper refused %s", method);
    return json_incref(value);
}

static bool greet(stile_session *session, struct error_text *error)
{
    json_t *params = json_pack("{ss s{s{} s{s{}}} s{ss ss}}", "protocolVersion", KEEPER_REVISION,
                               "capabilities", "elicitation", "experimental", KEEPER_CAPABILITY, "clientInfo",
                               "name", "libstile", "version", STILE_VERSION);
    AUTO_JSON json_t *capabilities = ask_for(session, "initialize", params, "capabilities", error);
    if (!capabilities)
        return false;
    if (!json_object_get(json_object_get(capabilities, "experimental"), KEEPER_CAPABILITY)) {
        message_set(error, 0, false,
                    "the stile program does not match libstile " STILE_VERSION ". Install them together");
        return false;
    }
    AUTO_JSON json_t *tools = ask_for(session, "tools/list", json_object(), "tools", error);
    if (tools && !(session->tools = channel_encode(tools)))
        message_set(error, -ENOMEM, true, "cannot list the tools");
    return session->tools != NULL;
}

static stile_session *open_session(const char *const *flags, struct error_text *error)
{
    stile_session *session = calloc(1, sizeof *session);
    if (!session) {
        message_set(error, -ENOMEM, true, "cannot open a session");
        return NULL;
    }
    pthread_mutex_init(&session->lock, NULL);
    pthread_mutex_init(&session->send_lock, NULL);
    pthread_cond_init(&session->changed, NULL);
    if (keeper_start(&session->keeper, flags, error) == 0 && greet(session, error))
        return session;
    stile_close(session);
    return NULL;
}

stile_session *stile_open(const char *const *flags, char **error)
{
    struct error_text message = {{0}};
    AUTO(allow_pthread_cancel) int state = hold_pthread_cancel();
    stile_session *session = open_session(flags, &message);
    if (error)
        *error = session ? NULL : strdup(message.text);
    return session;
}

const char *stile_tools(const stile_session *session)
{
    return session ? session->tools : "[]";
}

void stile_set_approver(stile_session *session, stile_approver approver, void *context)
{
    if (!session)
        return;
    pthread_mutex_lock(&session->lock);
    session->approver = approver;
    session->approver_context = context;
    pthread_mutex_unlock(&session->lock);
}

/* The locks are not destroyed: they hold no resource, and after a fork that could wait for threads that the
 * child does not have. */
void stile_close(stile_session *session)
{
    if (!session)
        return;
    AUTO(allow_pthread_cancel) int state = hold_pthread_cancel();
    keeper_end(&session->keeper);
    free(session->input);
    free(session->tools);
    free(session);
}
