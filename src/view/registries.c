#include "view/registries.h"

#include <ctype.h>
#include <fnmatch.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/path.h"
#include "base/text.h"
#include "view/ecosystems.h"
#include "view/layouts.h"
#include "view/operator_file.h"
#include "workspace/environment.h"

#define FOLDER_FILES_MAX 64

/* One file on its way. */
struct copying {
    const struct workspace *workspace;
    struct registries *registries;
    struct settings_list all;
    struct buf kept;
};

/* The text between the two, to be freed, or NULL. */
static char *between(const char *text, const char *start, const char *end)
{
    const char *rest = text_after(text, start);
    return rest && text_ends_with(rest, end) ? xstrndup(rest, strlen(rest) - strlen(end)) : NULL;
}

/* A value that is "${NAME}", after `prefix`, stands for that variable. */
static const char *expand(const char *value, const char *prefix)
{
    AUTO_FREE char *name = between(value, prefix, "}");
    return name ? getenv(name) ?: "" : value;
}

static void add_npm_logins(struct copying *copying)
{
    for (size_t i = 0; i < copying->all.names.count; i++) {
        const char *name = copying->all.names.items[i];
        AUTO_FREE char *place = between(name, "//", ":_authToken") ?: between(name, "//", ":_auth");
        AUTO_FREE char *url = place ? xformat("https://%s", place) : NULL;
        AUTO_FREE char *mark = url ? logins_adopt(&copying->registries->logins, url,
                                                  expand(copying->all.values.items[i], "${"), LOGIN_ALONE)
                                   : NULL;
        if (mark)
            buf_format(&copying->kept, "%s=%s\n", name, mark);
    }
}

char *registries_read_first(const struct workspace *workspace, const source_list sources, struct strv *found)
{
    for (size_t i = 0; i < SOURCES_MAX && sources[i]; i++) {
        AUTO_BUF struct buf text = {0};
        AUTO_FREE char *path = ecosystem_locate(workspace, sources[i]);
        if (path && operator_file_read(workspace, path, REGISTRY_SETTINGS_MAX, &text, found))
            return buf_take(&text);
    }
    return NULL;
}

static void add_cargo_logins(struct copying *copying)
{
    static const source_list sources = {"$CARGO_HOME/credentials", "$CARGO_HOME/credentials.toml",
                                        "~/.cargo/credentials", "~/.cargo/credentials.toml"};
    struct settings_list *all = &copying->all;
    AUTO_FREE char *text = registries_read_first(copying->workspace, sources, NULL);
    free(settings_filter(text ?: "",
                         &(struct settings_reading){.keys = (const char *const[]){NULL}, .all = all}));
    for (size_t i = 0; i < all->names.count; i++) {
        AUTO_FREE char *registry = between(all->names.items[i], "registries.", ".index");
        if (!registry)
            continue;
        AUTO_FREE char *key = xformat("registries.%s.token", registry),
                       *variable = xformat("CARGO_REGISTRIES_%s_TOKEN", registry);
        for (char *letter = variable; *letter; letter++)
            *letter = (char)(*letter == '-' ? '_' : toupper((unsigned char)*letter));
        AUTO_FREE char *mark = logins_adopt(&copying->registries->logins, all->values.items[i],
                                            getenv(variable) ?: settings_list_find(all, key) ?: "", LOGIN_ALONE);
        environment_put(&copying->registries->variables, variable, mark);
        environment_put(&copying->registries->variables, "CARGO_REGISTRY_GLOBAL_CREDENTIAL_PROVIDERS",
                        mark ? "cargo:token" : NULL);
    }
}

/* The value of another element of the same parent as the one at `index`, which is an <id>. They come in any
 * order. */
static const char *find_sibling(const struct settings_list *all, size_t index, const char *element)
{
    const char *id = all->names.items[index];
    AUTO_FREE char *wanted = xformat("%.*s%s", (int)(strlen(id) - strlen("id")), id, element);
    for (size_t i = index; i-- > 0 && all->names.items[i][0];)
        if (text_equal(all->names.items[i], wanted))
            return all->values.items[i];
    for (size_t i = index; i < all->names.count && all->names.items[i][0]; i++)
        if (text_equal(all->names.items[i], wanted))
            return all->values.items[i];
    return "";
}

static void add_maven_logins(struct copying *copying)
{
    const struct settings_list *all = &copying->all;
    AUTO_BUF struct buf servers = {0};
    for (size_t server = 0; server < all->names.count; server++) {
        if (!text_equal(all->names.items[server], "settings.servers.server.id"))
            continue;
        const char *id = all->values.items[server],
                   *password = expand(find_sibling(all, server, "password"), "${env.");
        AUTO_FREE char *login =
            xformat("%s:%s", expand(find_sibling(all, server, "username"), "${env."), password);
        AUTO_FREE char *mark = NULL;
        /* Not one that is encrypted, or that has an entity in it. */
        for (size_t i = 0; !mark && password[0] && !strpbrk(login, "{&") && i < all->names.count; i++)
            if (text_ends_with(all->names.items[i], ".id") && text_equal(all->values.items[i], id))
                mark = logins_adopt(&copying->registries->logins, find_sibling(all, i, "url"), login,
                                    LOGIN_ALONE);
        if (mark)
            buf_format(&servers,
                       "<server><id>%s</id><username>%s</username><password>%s</password></server>\n", id,
                       mark, mark);
    }
    if (!servers.length || !text_ends_with(buf_text(&copying->kept), "</settings>\n"))
        return;
    buf_truncate(&copying->kept, copying->kept.length - strlen("</settings>\n"));
    buf_format(&copying->kept, "<servers>%s</servers></settings>\n", servers.data);
}

/* Go takes a proxy without "https://", and pip a trusted host, so a login need not follow a scheme. */
static void put_variable(struct strv *variables, const char *name, const char *value)
{
    AUTO_BUF struct buf clean = {0};
    while (*value) {
        const char *at = text_ends_with(name, "FLAGS") ? NULL : memrchr(value, '@', strcspn(value, ",| /"));
        value = at ? at + 1 : value;
        size_t length = strcspn(value, ",| ");
        length += value[length] != '\0';
        buf_add(&clean, value, length);
        value += length;
    }
    environment_put(variables, name, buf_text(&clean));
}

static void keep(const struct copying *copying, const struct settings_file *file)
{
    struct registries *registries = copying->registries;
    AUTO_STRV struct strv lines = {0};
    AUTO_FREE char *seed = file->seed ? path_join(copying->workspace->home, file->seed) : NULL;
    /* Later lines win, as the user's own file does. */
    if (file->inside && view_find(&registries->files, file->inside)) {
        view_extend_file(&registries->files, file->inside, copying->kept.data);
        return;
    }
    if (file->inside)
        view_add(&registries->files, VIEW_FILE, file->inside, copying->kept.data);
    else
        strv_split(&lines, copying->kept.data, '\n');
    if (seed)
        view_add(&registries->files, VIEW_SEED, seed, file->inside);
    if (file->named_by)
        environment_put(&registries->variables, file->named_by, file->inside);
    STRV_FOREACH (line, &lines) {
        AUTO_FREE char *name = xstrndup(line, strcspn(line, "="));
        /* The variable itself wins. */
        if (strchr(line, '=') && !getenv(name))
            put_variable(&registries->variables, name, strchr(line, '=') + 1);
    }
}

static const char *find_npm_cafile(void)
{
    return getenv("npm_config_cafile") ?: getenv("NPM_CONFIG_CAFILE");
}

static void add_certificates(struct copying *copying, const struct settings_file *file, const char *source)
{
    const char *written =
        file->certificates.key ? settings_list_find(&copying->all, file->certificates.key) : NULL;
    const char *in_home = written ? text_after(written, "~/") ?: text_after(written, "${HOME}/") : NULL;
    AUTO_FREE char *path = in_home ? path_join(copying->workspace->home, in_home) : NULL;
    if (!written)
        return;
    environment_put(&copying->registries->certificates, file->certificates.variable, path ?: written);
    /* Without a copy, npm would read the global file in /usr, whose own setting wins over that variable. */
    if (!copying->kept.length && file->named_by &&
        (path_beneath(source, copying->workspace->home) || find_npm_cafile()))
        buf_add_char(&copying->kept, '\n');
}

static void read_file(const struct workspace *workspace, const struct settings_file *file,
                      struct registries *registries)
{
    static void (*const add_logins[])(struct copying *) = {
        [LOGINS_NPM] = add_npm_logins, [LOGINS_CARGO] = add_cargo_logins, [LOGINS_MAVEN] = add_maven_logins};
    struct copying copying = {workspace, registries};
    AUTO_STRV struct strv found = {0};
    AUTO_FREE char *text = registries_read_first(workspace, file->sources, &found);
    if (!text)
        return;
    AUTO_FREE char *kept = settings_filter(
        text, &(struct settings_reading){file->syntax, file->keys, &registries->logins, &copying.all});
    buf_add_text(&copying.kept, kept);
    /* Settings are often a link into a project, where a call may have written them. */
    if (kept[0] && !operator_file_is_in_a_workspace(workspace, found.items[0]))
        named_paths_find(kept, workspace->home, &registries->paths);
    if (registries->logins.reach && add_logins[file->logins])
        add_logins[file->logins](&copying);
    add_certificates(&copying, file, found.items[0]);
    if (copying.kept.length) {
        strv_add_all(&registries->sources, &found);
        keep(&copying, file);
    }
    settings_list_free(&copying.all);
    buf_free(&copying.kept);
}

static void read_folder(const struct workspace *workspace, const struct settings_file *folder,
                        struct registries *registries)
{
    AUTO_STRV struct strv paths = {0};
    for (size_t i = 0; !paths.count && i < SOURCES_MAX && folder->sources[i]; i++) {
        AUTO_FREE char *source = ecosystem_locate(workspace, folder->sources[i]);
        if (source)
            layout_expand(source, NULL, folder->each, &paths);
    }
    AUTO_FREE char *seed = path_join(workspace->home, folder->seed);
    if (paths.count)
        view_add(&registries->files, VIEW_SEED, seed, folder->inside);
    for (size_t i = 0; i < paths.count && i < FOLDER_FILES_MAX; i++) {
        AUTO_FREE char *inside = path_join(folder->inside, path_name(paths.items[i]));
        read_file(workspace,
                  &(struct settings_file){{paths.items[i]}, inside, .syntax = folder->syntax, folder->keys},
                  registries);
    }
}

/* As a variable spells it. To be freed. */
static char *spell(const char *name)
{
    char *spelled = xstrdup(name);
    for (char *letter = spelled; *letter; letter++)
        *letter = (char)(strchr("-.", *letter) ? '_' : tolower((unsigned char)*letter));
    return spelled;
}

static bool is_its_variable(const struct ecosystem *ecosystem, const char *name)
{
    if (ecosystem->variables && text_matches_any(name, ecosystem->variables))
        return true;
    if (!ecosystem->prefix || strncasecmp(name, ecosystem->prefix, strlen(ecosystem->prefix)) != 0)
        return false;
    AUTO_FREE char *wanted = spell(name + strlen(ecosystem->prefix));
    for (const char *const *key = ecosystem->settings[0].keys; *key; key++) {
        AUTO_FREE char *pattern = spell(text_after(*key, "*.") ?: *key);
        if (fnmatch(pattern, wanted, 0) == 0)
            return true;
    }
    return false;
}

static void read_variables(const struct workspace *workspace, const struct ecosystem *ecosystem,
                           struct registries *registries)
{
    for (char **entry = environ; (ecosystem->prefix || ecosystem->variables) && entry && *entry; entry++) {
        const char *sign = strchr(*entry, '=');
        AUTO_FREE char *name = sign ? xstrndup(*entry, (size_t)(sign - *entry)) : NULL;
        if (!name || !is_its_variable(ecosystem, name))
            continue;
        AUTO_FREE char *value = settings_screen(sign + 1, &registries->logins);
        AUTO_FREE char *assignment = xformat("%s=%s", name, value);
        put_variable(&registries->variables, name, value);
        named_paths_find(assignment, workspace->home, &registries->paths);
    }
}

bool registries_know_variable(const char *name)
{
    for (const struct ecosystem *one = ecosystems; one->tool; one++)
        if (is_its_variable(one, name))
            return true;
    return false;
}

void registries_list_plain_variables(struct strv *environment)
{
    for (char **entry = environ; entry && *entry; entry++) {
        const char *sign = strchr(*entry, '=');
        AUTO_FREE char *name = sign ? xstrndup(*entry, (size_t)(sign - *entry)) : NULL;
        AUTO_FREE char *value =
            name && registries_know_variable(name) ? settings_screen(sign + 1, NULL) : NULL;
        if (value)
            put_variable(environment, name, value);
    }
}

void registries_read(const struct workspace *workspace, struct registries *registries)
{
    if (registries->are_read)
        return;
    registries->are_read = true;
    for (const struct ecosystem *one = ecosystems; one->tool; one++) {
        for (size_t i = 0; i < COUNT(one->settings); i++)
            (one->settings[i].each ? read_folder : read_file)(workspace, &one->settings[i], registries);
        read_variables(workspace, one, registries);
    }
    environment_put(&registries->certificates, "NODE_EXTRA_CA_CERTS", find_npm_cafile());
    environment_drop_outside(workspace, workspace->path, &registries->variables);
}

void registries_add(const struct registries *registries, const struct strv *placeholders, struct view *view,
                    struct strv *environment)
{
    for (size_t i = 0; i < registries->files.count; i++) {
        const struct view_entry *entry = &registries->files.entries[i];
        AUTO_FREE char *filled = logins_fill(&registries->logins, entry->source, placeholders);
        view_add(view, entry->kind, entry->path, filled);
    }
    STRV_FOREACH (assignment, &registries->variables) {
        AUTO_FREE char *filled = logins_fill(&registries->logins, assignment, placeholders);
        environment_set(environment, filled);
    }
}

void registries_free(struct registries *registries)
{
    logins_forget(&registries->logins);
    json_decref(TAKE(registries->logins.secrets));
    view_free(&registries->files);
    strv_free(&registries->variables);
    strv_free(&registries->certificates);
    named_paths_free(&registries->paths);
    strv_free(&registries->sources);
}
