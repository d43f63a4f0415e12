#include <unistd.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "cli/commands.h"
#include "cli/front.h"
#include "cli/options.h"
#include "cli/stop.h"
#include "mcp/server.h"
#include "model/broker_config.h"
#include "policy/reach.h"
#include "tools/table.h"

static const char help[] =
    "Usage: stile mcp [POLICY] [--compact]\n"
    "\n"
    "Serves one session to an MCP client on standard input and output.\n"
    "`stile setup CLIENT` prints the settings that make a client start it.\n"
    "\n"
    "  --compact                    Give only what a model should read, without structuredContent\n";

static void describe_secrets(const struct policy *policy, struct buf *text)
{
    AUTO_JSON json_t *document = policy_credentials(policy, true);
    AUTO_BROKER_CONFIG struct broker_config config = {0};
    if (broker_config_read(document, &config, &(struct error){0}) < 0 || !config.binding_count)
        return;
    buf_add_text(text, " In commands, these variables hold placeholders that work as credentials, each only "
                       "for its host and in its header:");
    for (size_t i = 0; i < config.binding_count; i++) {
        const struct binding *binding = &config.bindings[i];
        AUTO_FREE char *authority = binding_authority(binding),
                       *headers = strv_join(&binding->headers, " or ");
        buf_format(text, " $%s for http%s://%s in %s%c", config.secrets[binding->secret].name,
                   binding->is_cleartext ? "" : "s", authority, headers,
                   i + 1 < config.binding_count ? ';' : '.');
    }
}

static char *instructions(const struct policy *policy)
{
    static const char *const modes[] = {
        [MODE_SAFE] =
            "Calls have only the access that the user granted beforehand; by default that is read-only.",
        [MODE_ASK] = "The user is asked before a call writes or uses the network.",
        [MODE_AUTO] = "Calls run without asking the user.",
    };
    AUTO_BUF struct buf secrets = {0};
    describe_secrets(policy, &secrets);
    return xformat(
        "These tools work inside a sandbox, on the workspace %s. %s%s A refusal states its reason and "
        "what would allow the call: tell the user, rather than trying another way around it.%s",
        policy->workspace, modes[policy->mode],
        policy_has_network(policy) ? "" : " Commands have no network beyond the sandbox's own localhost.",
        buf_text(&secrets));
}

static void call_session(void *session, const char *tool, const json_t *arguments,
                         const struct caller *caller, struct result *result)
{
    front_call(session, tool, arguments, caller, result);
}

static int serve(const struct policy *policy, bool compact)
{
    struct error error = {0};
    struct session *session = NULL;
    AUTO_CLOSE int stop = stop_watch(&error);
    if (stop < 0 || front_open(policy, SESSION_WARM, &session, &error) < 0)
        return complain_error(&error);
    AUTO_JSON json_t *tools = tool_list(policy);
    AUTO_FREE char *text = instructions(policy);
    const struct mcp_options options = {STDIN_FILENO, STDOUT_FILENO, stop,    tools,
                                        text,         call_session,  session, compact};
    int served = mcp_serve(&options, &error);
    front_close(session);
    return served < 0 ? complain_error(&error) : stop_status(stop, 0);
}

int command_mcp(int argc, char **argv)
{
    AUTO(policy_free) struct policy policy = {0};
    bool compact = false;
    const struct own_option own[] = {{"--compact", .set = &compact}, {0}};
    int status = options_parse(&(struct options){help, own, true}, argc, argv, &policy, NULL);
    if (status != OPTIONS_CONTINUE)
        return status;
    return serve(&policy, compact);
}
