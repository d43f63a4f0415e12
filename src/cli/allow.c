#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "agent/control.h"
#include "base/alloc.h"
#include "base/path.h"
#include "base/resolve.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/options.h"
#include "model/net_config.h"

static const char help[] = "Usage: stile allow [POLICY] (NAME[:PORT] | PATH)...\n"
                           "\n"
                           "Lets the agents that run in this workspace reach a host, or read a path, until "
                           "they exit. A path starts\n"
                           "with / or a dot. To write elsewhere, start the agent again with --add-dir.\n"
                           "\n"
                           "  stile allow registry.example.org ~/notes\n";

static int find_path(const struct workspace *workspace, const char *given, char **real, struct error *error)
{
    AUTO_STRV struct strv links = {0};
    AUTO_FREE char *current = realpath(".", NULL), *whole = path_join(current ? current : "/", given);
    if (!(*real = resolve_path(whole, false, &links)))
        return error_system(error, "allow", "%s", given);
    const char *link = resolve_link_within(&links, &workspace->roots);
    if (!link)
        return 0;
    (void)error_set(error, EPERM, "allow", "%s leads through %s, which a command could change", given, link);
    return error_remedy(error, "If you mean %s, name that", *real);
}

static int allow(const struct workspace *workspace, const char *given)
{
    AUTO_NET_CONFIG struct net_config scratch = {0};
    AUTO_FREE char *path = NULL;
    struct error error;
    bool is_path = given[0] == '/' || given[0] == '.';
    AUTO_FREE char *typed = text_visible(given);
    if (!is_path && access(given, F_OK) == 0)
        return complain("%s is a file here. For the file write ./%s, and for a host %s:443", typed, typed,
                        typed);
    int r =
        is_path ? find_path(workspace, given, &path, &error) : net_config_allow_host(&scratch, given, &error);
    if (r < 0 || (r = control_send(workspace, path ? CONTROL_ALLOW_PATH : CONTROL_ALLOW_HOST,
                                   path ? path : given, &error)) < 0)
        return complain_error(&error);
    if (r == 0)
        return complain("no agent is running in %s. -C names another workspace%s%s", workspace->path,
                        workspace->repo ? ", such as " : "", workspace->repo ?: "");
    AUTO_FREE char *shown = text_visible(path ? path : given);
    printf("%s can now %s %s\n", r == 1 ? "The agent" : "Each agent", path ? "read" : "reach", shown);
    return 0;
}

int command_allow(int argc, char **argv)
{
    AUTO(policy_free) struct policy policy = {0};
    AUTO(workspace_close) struct workspace workspace = {0};
    AUTO_STRV struct strv operands = {0};
    struct error error;
    int status =
        options_parse(&(struct options){.help = help, .mixed = true}, argc, argv, &policy, &operands);
    if (status != OPTIONS_CONTINUE)
        return status;
    if (!operands.count)
        return complain("allow takes a host or a path, as in: stile allow registry.example.org");
    if (open_workspace(&policy, &workspace, &error) < 0)
        return complain_error(&error);
    status = 0;
    STRV_FOREACH (operand, &operands)
        status = allow(&workspace, operand) ?: status;
    return status;
}
