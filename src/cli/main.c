#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "base/text.h"
#include "cli/commands.h"
#include "cli/options.h"

static const struct {
    const char *name;
    int (*run)(int argc, char **argv);
    const char *help;
} commands[] = {
    {"claude", command_agent, "Run Claude Code in the sandbox, with its key outside"},
    {"codex", command_agent, "The same for Codex"},
    {"gemini", command_agent, "The same for Gemini CLI"},
    {"opencode", command_agent, "The same for opencode"},
    {"agent", command_agent, "The same for any other agent"},
    {"allow", command_allow, "Let a running agent reach a host or read a path"},
    {"run", command_run, "Run a command in the sandbox"},
    {"check", command_check, "Say what would be decided about a command, without running it"},
    {"call", command_call, "Make one tool call"},
    {"session", command_session, "Start, list or stop the sessions that stay warm for run and call"},
    {"mcp", command_mcp, "Serve the tools to an agent, as an MCP server on standard input and output"},
    {"setup", command_setup, "Print the settings that connect an agent to stile"},
    {"tools", command_tools, "Print the tools' schemas"},
    {"changes", command_changes, "List the calls that changed files, and show their diffs"},
    {"undo", command_undo, "Take back what a call changed"},
    {"redo", command_redo, "Take back an undo"},
    {"held", command_held, "Show, apply or drop the edits to protected files that await you"},
    {"log", command_log, "Show or verify the workspace's audit trail"},
    {"state", command_state, "Show what is stored for which workspace, and prune it"},
    {"doctor", command_doctor, "Say what works on this machine, and how to fix the rest"},
    {"selftest", command_selftest, "Try each promise from inside the sandbox"},
    {"calibrate", command_calibrate, "Measure a workload, and suggest limits for it"},
    {"schema", command_schema, "Print the JSON Schema of policy files"},
};

static int print_usage(FILE *to, int status)
{
    fprintf(to,
            "Usage: stile COMMAND [FLAG...]\n\nA fail-closed sandbox and tool harness for AI agents.\n\n");
    for (size_t i = 0; i < COUNT(commands); i++)
        fprintf(to, "  %-10s %s\n", commands[i].name, commands[i].help);
    fprintf(to, "\nTry: stile claude --auto, or stile run --auto -- make\n`stile COMMAND --help` lists a "
                "command's flags.\n");
    return status;
}

int main(int argc, char **argv)
{
    /* A closed stream must not be taken by the next file that is opened, which would then receive output. */
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) != fd)
            return EXIT_REFUSED;
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    signal(SIGCHLD, SIG_DFL);
    if (argc < 2)
        return print_usage(stderr, EXIT_REFUSED);
    if (argc == 3 && text_equal(argv[1], "help")) {
        argv[1] = argv[2];
        argv[2] = "--help";
    }
    if (text_equal(argv[1], "--help") || text_equal(argv[1], "-h") || text_equal(argv[1], "help"))
        return print_usage(stdout, 0);
    if (text_equal(argv[1], "--version"))
        return puts("stile " STILE_VERSION) < 0 ? EXIT_REFUSED : 0;
    for (size_t i = 0; i < COUNT(commands); i++)
        if (text_equal(argv[1], commands[i].name))
            return commands[i].run(argc - 1, argv + 1);
    if (argv[1][0] == '-')
        return complain("%s: flags come after the command, as in: stile run --auto -- make", argv[1]);
    return complain("unknown command %s. `stile --help` lists the commands", argv[1]);
}
