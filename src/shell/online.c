/* Whether a script is plainly meant for another host. This only words a note: it grants nothing. */
#include <string.h>

#include "base/path.h"
#include "shell/classify.h"
#include "shell/names.h"

static const char clients[] = "curl wget ssh scp sftp nc ping dig host nslookup gh npx uvx";
static const char fetchers[] =
    "git pip* python* uv poetry conda npm pnpm yarn bun cargo rustup go gem bundle "
    "composer apt apt-get dnf apk";
static const char fetching[] =
    "clone fetch pull push ls-remote install i ci get download update upgrade sync";

static bool stays_local(const struct invocation *command)
{
    for (size_t i = 1; i < command->count; i++) {
        const char *text = command->words[i].text;
        if (strstr(text, "localhost") || strstr(text, "127.0.0.1") || strstr(text, "::1") ||
            strstr(text, "0.0.0.0") || names_have("--offline --no-index", text))
            return true;
    }
    return false;
}

static bool goes_online(const struct invocation *command)
{
    const char *name = path_name(command->words[0].text);
    if (names_have(clients, name))
        return true;
    if (!names_match(fetchers, name))
        return false;
    /* Three words are enough for `python -m pip install`. For git, the options before the subcommand are
     * already skipped. */
    size_t end = command->subcommand + (strcmp(name, "git") == 0 ? 1 : 3);
    for (size_t i = command->subcommand; i < end && i < command->count; i++)
        if (names_have(fetching, command->words[i].text) ||
            (strcmp(name, "git") != 0 && strcmp(command->words[i].text, "add") == 0))
            return true;
    return false;
}

bool classification_goes_online(const struct classification *script)
{
    for (const struct invocation *command = script->invocations; command; command = command->next)
        if (!command->harmless && goes_online(command) && !stays_local(command))
            return true;
    return false;
}
