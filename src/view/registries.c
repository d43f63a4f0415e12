#include "view/registries.h"

#include <string.h>

#include "base/alloc.h"
#include "base/path.h"
#include "base/text.h"
#include "view/operator_file.h"
#include "view/settings_filter.h"
#include "workspace/environment.h"

#define SETTINGS_MAX MIB
#define SOURCES_MAX 4
#define KEYS(...) ((const char *const[]){__VA_ARGS__, NULL})
#define PIP_KEYS                                                                            \
    KEYS("*.index[-_]url", "*.extra[-_]index[-_]url", "*.trusted[-_]host", "*.no[-_]index", \
         "*.require[-_]virtualenv")

static const struct ecosystem {
    const char *sources[SOURCES_MAX]; /* the first that exists; each may start with ~ or a $VARIABLE */
    const char *inside;               /* NULL if each line becomes a variable */
    const char *named_by;             /* the variable that leads the tool there, if it needs one */
    enum settings_syntax syntax;
    const char *const *keys, *const *variables;
} ecosystems[] = {
    /* clang-format off */
    {{"$NPM_CONFIG_USERCONFIG", "$npm_config_userconfig", "~/.npmrc"}, "/etc/stile/npmrc", "NPM_CONFIG_GLOBALCONFIG",
     SYNTAX_PLAIN,
     KEYS("registry", "@*:registry", "ignore-scripts", "legacy-peer-deps", "save-exact", "save-prefix", "engine-strict"),
     KEYS("NPM_CONFIG_REGISTRY", "npm_config_registry", "YARN_REGISTRY", "YARN_NPM_REGISTRY_SERVER")},
    {{"/etc/pip.conf"}, "/etc/xdg/pip/pip.conf", NULL, SYNTAX_INDENTED, PIP_KEYS,
     KEYS("PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL", "PIP_TRUSTED_HOST", "PIP_NO_INDEX")},
    {{"$PIP_CONFIG_FILE", "$XDG_CONFIG_HOME/pip/pip.conf", "~/.config/pip/pip.conf", "~/.pip/pip.conf"}, "/etc/pip.conf",
     NULL, SYNTAX_INDENTED, PIP_KEYS},
    {{"$UV_CONFIG_FILE", "$XDG_CONFIG_HOME/uv/uv.toml", "~/.config/uv/uv.toml", "/etc/uv/uv.toml"}, "/etc/uv/uv.toml",
     NULL, SYNTAX_PLAIN,
     KEYS("index-url", "extra-index-url", "index-strategy", "exclude-newer", "index.name", "index.url", "index.default",
          "index.explicit", "pip.index-url", "pip.extra-index-url"),
     KEYS("UV_INDEX", "UV_DEFAULT_INDEX", "UV_INDEX_URL", "UV_EXTRA_INDEX_URL")},
    {{"$CARGO_HOME/config.toml", "~/.cargo/config.toml", "~/.cargo/config"}, "/.cargo/config.toml", NULL, SYNTAX_PLAIN,
     KEYS("registries.*.index", "registry.default", "source.*.registry", "source.*.replace-with",
          "source.*.directory", "source.*.local-registry", "net.git-fetch-with-cli")},
    {{"$GOENV", "$XDG_CONFIG_HOME/go/env", "~/.config/go/env"}, NULL, NULL, SYNTAX_PLAIN,
     KEYS("GOPROXY", "GOPRIVATE", "GONOPROXY", "GOSUMDB", "GONOSUMDB"),
     KEYS("GOPROXY", "GOPRIVATE", "GONOPROXY", "GOSUMDB", "GONOSUMDB")},
    /* clang-format on */
};

/* To be freed. NULL if its variable is not set. */
static char *locate(const struct workspace *workspace, const char *source)
{
    const char *rest = strchrnul(source, '/');
    AUTO_FREE char *variable = source[0] == '$' ? xstrndup(source + 1, (size_t)(rest - source - 1)) : NULL;
    const char *start = variable ? getenv(variable) : source[0] == '~' ? workspace->home : "";
    return start && (!variable || start[0] == '/') ? xformat("%s%s", start, rest) : NULL;
}

static void add_file(const struct workspace *workspace, const struct ecosystem *ecosystem, struct view *view,
                     struct strv *environment, struct strv *sources)
{
    AUTO_BUF struct buf text = {0};
    AUTO_STRV struct strv found = {0}, lines = {0};
    for (size_t i = 0; i < SOURCES_MAX && ecosystem->sources[i] && !found.count; i++) {
        AUTO_FREE char *path = locate(workspace, ecosystem->sources[i]);
        buf_truncate(&text, 0);
        if (path)
            operator_file_read(workspace, path, SETTINGS_MAX, &text, &found);
    }
    AUTO_FREE char *kept =
        found.count ? settings_filter(buf_text(&text), ecosystem->syntax, ecosystem->keys) : NULL;
    if (!kept || !kept[0])
        return;
    strv_add_all(sources, &found);
    if (ecosystem->inside)
        view_add(view, VIEW_FILE, ecosystem->inside, kept);
    else
        strv_split(&lines, kept, '\n');
    if (ecosystem->named_by)
        strv_format(&lines, "%s=%s", ecosystem->named_by, ecosystem->inside);
    STRV_FOREACH (line, &lines)
        if (strchr(line, '='))
            environment_set(environment, line);
}

void registries_add(const struct workspace *workspace, struct view *view, struct strv *environment,
                    struct strv *sources)
{
    for (const struct ecosystem *one = ecosystems; one < ecosystems + COUNT(ecosystems); one++) {
        add_file(workspace, one, view, environment, sources);
        for (const char *const *name = one->variables; name && *name; name++) {
            AUTO_FREE char *value = getenv(*name) ? settings_screen(getenv(*name)) : NULL;
            AUTO_FREE char *assignment = value ? xformat("%s=%s", *name, value) : NULL;
            if (assignment)
                environment_set(environment, assignment);
        }
    }
}
