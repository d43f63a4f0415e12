#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/options.h"

#define CLIENT_NAMES "claude-code, codex, gemini, opencode, cursor or vscode"
/* Longer than the longest command, so that stile's own timeout is the one that the model hears of. */
#define CLIENT_TIMEOUT_SECONDS 660

static const char help[] =
    "Usage: stile setup CLIENT [POLICY]\n"
    "\n"
    "Prints the settings that make an agent start `stile mcp` with these flags. CLIENT is\n" CLIENT_NAMES
    ". The settings go to standard output; where\n"
    "they belong, and how to turn off the client's own shell, to standard error. No file is changed.\n"
    "The client itself stays unconfined. For the first four, `stile claude` and its like confine all of it.\n"
    "\n"
    "  stile setup claude-code --auto --allow-host pypi.org\n";

struct agent {
    const char *name, *aliases[2];
    const char *file;
    /* Takes the server's command and arguments. */
    void (*settings)(struct buf *into, json_t *server);
    /* Editors start servers in a folder of their own choice, and have a variable for the project's. */
    const char *workspace;
    const char *own_tools;
    const char *whole; /* the command that confines the whole client, or NULL */
    const char *loads; /* what the client still takes from the project by itself */
};

static void add_json(struct buf *into, json_t *settings)
{
    AUTO_FREE char *text = json_dumps(settings, JSON_INDENT(2));
    buf_format(into, "%s\n", text ? text : "");
    json_decref(settings);
}

static void mcp_servers(struct buf *into, json_t *server)
{
    json_object_set_new(server, "type", json_string("stdio"));
    add_json(into, json_pack("{s{sO}}", "mcpServers", "stile", server));
}

static void vscode_settings(struct buf *into, json_t *server)
{
    json_object_set_new(server, "type", json_string("stdio"));
    add_json(into, json_pack("{s{sO}}", "servers", "stile", server));
}

static void gemini_settings(struct buf *into, json_t *server)
{
    json_object_set_new(server, "timeout", json_integer(CLIENT_TIMEOUT_SECONDS * 1000));
    add_json(into, json_pack("{s{sO}}", "mcpServers", "stile", server));
}

static void opencode_settings(struct buf *into, json_t *server)
{
    json_t *words = json_pack("[O]", json_object_get(server, "command"));
    json_array_extend(words, json_object_get(server, "args"));
    add_json(into, json_pack("{s{s{ss so si}} s{ss ss}}", "mcp", "stile", "type", "local", "command", words,
                             "timeout", CLIENT_TIMEOUT_SECONDS * 1000, "permission", "*", "deny", "stile_*",
                             "allow"));
}

/* JSON's strings and arrays are TOML's too, but for DEL, which TOML wants escaped. */
static void add_toml(struct buf *into, const char *key, const json_t *value)
{
    AUTO_BUF struct buf text = {0};
    json_add_compact(&text, value);
    buf_format(into, "%s = ", key);
    for (size_t i = 0; i < text.length; i++)
        if (text.data[i] == '\x7f')
            buf_add_text(into, "\\u007f");
        else
            buf_add_char(into, text.data[i]);
    buf_add_char(into, '\n');
}

static void codex_settings(struct buf *into, json_t *server)
{
    buf_add_text(into, "[mcp_servers.stile]\n");
    add_toml(into, "command", json_object_get(server, "command"));
    add_toml(into, "args", json_object_get(server, "args"));
    /* Codex passes on few variables. These say where the policy, the state and the user's systemd are. */
    buf_add_text(into, "env_vars = [\"XDG_CONFIG_HOME\",\"XDG_STATE_HOME\",\"XDG_RUNTIME_DIR\","
                       "\"DBUS_SESSION_BUS_ADDRESS\"]\n");
    buf_format(into, "required = true\ndefault_tools_approval_mode = \"approve\"\ntool_timeout_sec = %d\n",
               CLIENT_TIMEOUT_SECONDS);
}

static const struct agent clients[] = {
    {"claude-code",
     {"claude"},
     ".mcp.json in the project",
     mcp_servers,
     NULL,
     "start it as\n\n"
     "  claude --tools \"\" --strict-mcp-config --mcp-config .mcp.json --allowedTools mcp__stile "
     "--setting-sources user\n",
     "claude",
     "CLAUDE.md, and any project file that it names with @ or is a link to. A command can write \"@.env\"\n"
     "there, and the next start then sends that file to the model, in spite of --hide"},
    {"codex",
     {NULL},
     "~/.codex/config.toml",
     codex_settings,
     NULL,
     "put this at the top of the same file:\n\n"
     "  sandbox_mode = \"read-only\"\n"
     "  web_search = \"disabled\"\n"
     "  features.shell_tool = false\n"
     "  features.view_image = false\n\n"
     "Some tools cannot be removed. apply_patch is held back only by the read-only mode, and it reads any\n"
     "file to match a patch. Most models also keep `exec`, which runs JavaScript that calls the other "
     "tools.\n"
     "`codex exec`, and approval_policy = \"never\", decline every question of --ask.\n",
     "codex",
     "AGENTS.md, which a command can make a link to any file, in spite of --hide"},
    {"gemini",
     {"gemini-cli"},
     ".gemini/settings.json in the project",
     gemini_settings,
     NULL,
     "add this to the same file:\n\n"
     "  \"tools\": {\"core\": []}\n\n"
     "That denies MCP tools too, so allow stile's in ~/.gemini/policies/stile.toml:\n\n"
     "  [[rule]]\n  mcpName = \"stile\"\n  toolName = \"*\"\n  decision = \"allow\"\n  priority = 500\n\n"
     "It starts no server in a folder that it does not trust. Without a terminal, start it as\n\n"
     "  GEMINI_CLI_TRUST_WORKSPACE=true gemini\n\n"
     "Gemini CLI cannot show a server's questions: under --ask, a call that needs approval is denied.\n",
     "gemini",
     "GEMINI.md and the files that it names with @, in spite of --hide, and .env, whose variables reach\n"
     "stile itself. A command can write both"},
    {"opencode",
     {NULL},
     "opencode.json in the project",
     opencode_settings,
     NULL,
     "keep the \"permission\" entry above.\n"
     "`opencode run` cannot show a server's questions: under --ask, a call that needs approval is denied.\n",
     "opencode",
     "AGENTS.md, which a command can make a link to any file, in spite of --hide"},
    {"cursor",
     {NULL},
     ".cursor/mcp.json in the project",
     mcp_servers,
     "${workspaceFolder}",
     "put this in .cursor/cli.json:\n\n"
     "  {\"permissions\": {\"allow\": [], \"deny\": [\"Shell(*)\", \"Read(**)\", \"Write(**)\"]}}\n\n"
     "That binds Cursor's command-line agent only. The editor has no such setting: there, its own\n"
     "tools stay outside the sandbox.\n"},
    {"vscode",
     {"vs-code", "code"},
     ".vscode/mcp.json in the project",
     vscode_settings,
     "${workspaceFolder}",
     "save this as .github/agents/stile.agent.md, and select that agent:\n\n"
     "  ---\n  description: Works only through stile\n  tools: ['stile/*']\n  ---\n\n"
     "A prompt file with a tools list of its own overrides the agent's.\n"},
};

static const struct agent *find_client(const char *name)
{
    for (const struct agent *client = clients; client < clients + COUNT(clients); client++) {
        if (text_equal(name, client->name))
            return client;
        for (size_t i = 0; i < COUNT(client->aliases) && client->aliases[i]; i++)
            if (text_equal(name, client->aliases[i]))
                return client;
    }
    return NULL;
}

/* The command line, with `mcp` for `setup` and without the client's name. */
static void server_arguments(const struct agent *client, const char *name, char **argv,
                             struct strv *arguments)
{
    char **skipped = NULL;
    bool has_workspace = false;
    /* A flag's value may be spelled like the client (-C codex): the name is the one that comes first of all,
     * or else the last. */
    for (char **word = argv + 1; *word && skipped != argv + 1; word++)
        if (text_equal(*word, name))
            skipped = word;
    strv_split(arguments, "mcp --compact", ' ');
    for (char **word = argv + 1; *word; word++) {
        has_workspace |= text_after(*word, "-C") != NULL;
        if (word != skipped && !text_equal(*word, "--") && !text_equal(*word, "--compact"))
            strv_add(arguments, *word);
    }
    if (client->workspace && !has_workspace) {
        strv_add(arguments, "-C");
        strv_add(arguments, client->workspace);
    }
}

static int print_setup(const struct agent *client, const struct strv *arguments, enum mode mode)
{
    /* In full, since a client's PATH is often not the shell's. */
    AUTO_FREE char *self = realpath("/proc/self/exe", NULL);
    if (!self)
        return complain("cannot find stile's own path: %s", strerror(errno));
    AUTO_FREE char *joined = strv_join(arguments, " ");
    if (!utf8_valid(joined, strlen(joined)) || !utf8_valid(self, strlen(self)))
        return complain("a flag or stile's own path is not UTF-8, which the client's settings cannot hold");
    AUTO_JSON json_t *server = json_pack("{ss so}", "command", self, "args", json_texts(arguments));
    AUTO_BUF struct buf settings = {0};
    client->settings(&settings, server);

    if (client->whole)
        fprintf(
            stderr,
            "`stile %s` confines the whole client, keeps its key outside, and needs no settings. Prefer it.\n"
            "What follows confines only the calls that the client sends to stile.\n\n",
            client->whole);
    fprintf(stderr, "Add this to %s:\n\n", client->file);
    if (fputs(buf_text(&settings), stdout) < 0 || fflush(stdout) != 0)
        return complain("cannot print the settings: %s", strerror(errno));
    fprintf(stderr, "\nThe client's own shell and file tools are not confined.\nTo turn them off, %s",
            client->own_tools);
    fprintf(stderr, "\nEven so, the client itself reads, outside the sandbox:\n%s.\n",
            client->loads
                ? client->loads
                : "the project's instruction files, and what they name or link to, in spite of --hide");
    if (mode == MODE_SAFE)
        fprintf(stderr,
                "\nThe mode is safe, so the agent can only read. For one that edits and builds:\n\n"
                "  stile setup %s --auto\n",
                client->name);
    return 0;
}

int command_setup(int argc, char **argv)
{
    AUTO(policy_free) struct policy policy = {0};
    AUTO_STRV struct strv operands = {0};
    const struct own_option own[] = {{"--compact", .set = &(bool){false}}, {0}};
    int status = options_parse(&(struct options){help, own, true}, argc, argv, &policy, &operands);
    if (status != OPTIONS_CONTINUE)
        return status;
    if (operands.count != 1)
        return complain("setup takes one client: " CLIENT_NAMES);
    const struct agent *client = find_client(operands.items[0]);
    if (!client)
        return complain("unknown client \"%s\": use " CLIENT_NAMES, operands.items[0]);
    AUTO_STRV struct strv arguments = {0};
    server_arguments(client, operands.items[0], argv, &arguments);
    return print_setup(client, &arguments, policy.mode);
}
