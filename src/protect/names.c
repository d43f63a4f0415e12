#include "protect/names.h"

#include <string.h>

#define AGENT "a setting from which an agent on the host starts programs"
#define EDITOR "a setting from which an editor on the host starts programs"
#define HOOK "a hook that the host's git runs"

const struct protected_name protected_names[] = {
    {".git", "git metadata"},
    {".stile.json", "a stile policy file"},
    {".envrc", "a script that direnv runs on the host"},
    {".mcp.json", AGENT},
    {".claude/settings.json", AGENT},
    {".claude/settings.local.json", AGENT},
    {".claude/hooks", AGENT},
    {".codex", AGENT},
    {".gemini/settings.json", AGENT},
    {".cursor/mcp.json", AGENT},
    {".cursor/hooks.json", AGENT},
    {".vscode/tasks.json", EDITOR},
    {".vscode/settings.json", EDITOR},
    {".vscode/mcp.json", EDITOR},
    {".vscode/launch.json", EDITOR},
    {".zed/settings.json", EDITOR},
    {".zed/tasks.json", EDITOR},
    {".husky", HOOK},
    {".pre-commit-config.yaml", HOOK},
    {"lefthook.yml", HOOK},
    {"lefthook-local.yml", HOOK},
    {NULL, NULL},
};

const char *protected_name_match(const char *path)
{
    for (const char *part = path; *part;) {
        for (const struct protected_name *name = protected_names; name->path; name++) {
            if ((part[0] | 0x20) != name->path[0])
                continue;
            size_t size = strlen(name->path);
            if (strncasecmp(part, name->path, size) == 0 && (!part[size] || part[size] == '/'))
                return name->why;
        }
        part = strchrnul(part, '/');
        part += *part == '/';
    }
    return NULL;
}
