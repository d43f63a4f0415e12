#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/named/registry.h"
#include "cli/named/server.h"
#include "cli/options.h"

#define FORMS "use 'stile session start NAME [POLICY]', 'stile session list' or 'stile session stop NAME'"

static const char help[] =
    "Usage: stile session start NAME [POLICY] [--idle SECONDS]\n"
    "       stile session list [--json]\n"
    "       stile session stop NAME\n"
    "\n"
    "A named session stays in the background with its sandboxes ready, for `stile run --session NAME` and\n"
    "`stile call --session NAME`. Their calls share its policy, jobs, /tmp, network and limits. `start` "
    "returns\n"
    "when it is ready, and `stop` when its calls and jobs have been ended.\n"
    "\n"
    "  --idle SECONDS               End it after this long without a call or job (default: 3600), or none\n"
    "  --json                       Print the list as an array\n"
    "\n"
    "  stile session start work --auto && stile run --session work -- make\n";

static int start(int argc, char **argv)
{
    const char *idle_text = NULL;
    const struct own_option own[] = {{"--idle", .value = &idle_text}, {0}};
    AUTO(policy_free) struct policy policy = {0};
    AUTO_STRV struct strv words = {0};
    int status = options_parse(&(struct options){help, own, .mixed = true}, argc, argv, &policy, &words);
    if (status != OPTIONS_CONTINUE)
        return status;
    if (words.count != 2 || !text_equal(words.items[0], "start"))
        return complain("session: " FORMS);
    int64_t idle = idle_text ? 0 : SESSION_IDLE_DEFAULT;
    if (idle_text && !text_equal(idle_text, "none") && options_seconds("--idle", idle_text, &idle) != 0)
        return EXIT_REFUSED;
    struct error error;
    return server_start(words.items[1], &policy, idle, &error) < 0 ? complain_error(&error) : 0;
}

static char *field(const json_t *record, const char *key)
{
    const char *text = json_string_value(json_object_get(record, key));
    return text_visible(text ? text : "?");
}

static int list(bool json)
{
    AUTO_JSON json_t *records = json_array();
    struct error error;
    if (registry_list(records, &error) < 0)
        return complain_error(&error);
    if (json)
        return print_json(records);
    for (size_t i = 0; i < json_array_size(records); i++) {
        const json_t *record = json_array_get(records, i);
        AUTO_FREE char *name = field(record, "name"), *mode = field(record, "mode");
        AUTO_FREE char *started = field(record, "started"), *workspace = field(record, "workspace");
        printf("%-16s %-4s  pid %-7lld  since %s  %s\n", name, mode,
               json_integer_value(json_object_get(record, "pid")), started, workspace);
    }
    return 0;
}

int command_session(int argc, char **argv)
{
    /* Only `start` loads a policy, so that a broken one keeps nobody from stopping a session. */
    bool listing = text_equal(argv[1], "list"), json = false;
    if (!listing && !text_equal(argv[1], "stop"))
        return start(argc, argv);
    const struct own_option own[] = {{"--json", .set = &json}, {0}};
    struct options options = {help, listing ? own : NULL, .mixed = true, .no_policy = true};
    struct policy none;
    AUTO_STRV struct strv words = {0};
    int status = options_parse(&options, argc, argv, &none, &words);
    if (status != OPTIONS_CONTINUE)
        return status;
    if (words.count != (listing ? 1 : 2))
        return complain("session: " FORMS);
    if (listing)
        return list(json);
    struct error error;
    return server_stop(words.items[1], &error) < 0 ? complain_error(&error) : 0;
}
