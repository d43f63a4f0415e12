#include "agent/survey.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "agent/document.h"
#include "audit/redact.h"
#include "audit/secrets.h"
#include "base/alloc.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/path.h"
#include "base/text.h"
#include "model/token.h"

#define STEP "read the agent's settings"
/* A shorter key, such as a local server's "none", may be in a file by chance. */
#define DISTINCT_LENGTH 12

struct looking {
    const json_t *profile;
    const char *home;
    const struct workspace *workspace;
    json_t *documents; /* by path; null for one that is missing */
    json_t *providers, *files;
    struct strv secrets; /* the keys and refresh tokens that were found */
    struct error error;
};

char *survey_host_path(const json_t *profile, const char *home, const char *path)
{
    const char *prefix;
    json_t *place;
    json_object_foreach (json_object_get(profile, "moved"), prefix, place) {
        const char *text = json_string_value(place), *beneath = strchrnul(text, '/'),
                   *rest = path_beneath(path, prefix);
        AUTO_FREE char *variable = xstrndup(text, (size_t)(beneath - text));
        const char *folder = getenv(variable);
        if (rest && folder && folder[0] == '/')
            return xformat("%s%s%s%s", folder, beneath, rest[0] ? "/" : "", rest);
    }
    return path_join(home, path);
}

void survey_list_key_files(const json_t *profile, const char *home, struct strv *files)
{
    MEMBER_FOREACH(provider, profile, "providers")
    MEMBER_FOREACH(key, provider, "keys")
    MEMBER_FOREACH(source, key, "from")
    {
        const char *file = member_text(source, "file");
        AUTO_FREE char *host = file ? survey_host_path(profile, home, file) : NULL;
        AUTO_FREE char *real = host ? realpath(host, NULL) : NULL;
        if (real)
            strv_add_once(files, real);
    }
}

/* These files say where the key is sent, and can name a command that runs on the host. */
static bool read_text(struct looking *looking, const char *path, struct buf *text)
{
    AUTO_FREE char *host = survey_host_path(looking->profile, looking->home, path);
    AUTO_FREE char *reachable = workspace_reaches(&looking->workspace->roots, host);
    if (reachable) {
        (void)error_set(&looking->error, EPERM, STEP,
                        "%s depends on %s, which a command could change. Keep it outside the workspace and "
                        "every --add-dir",
                        host, reachable);
        return false;
    }
    int r = file_read(AT_FDCWD, host, DOCUMENT_SIZE_MAX, text);
    if (r < 0 && r != -ENOENT && r != -ENOTDIR)
        (void)error_from(&looking->error, r, STEP, "%s", host);
    return r == 0;
}

static const json_t *read_document(struct looking *looking, const char *path)
{
    AUTO_BUF struct buf text = {0};
    if (!json_object_get(looking->documents, path)) {
        bool exists = read_text(looking, path, &text);
        json_t *document = exists ? document_read(path, buf_text(&text), text.length) : NULL;
        AUTO_FREE char *host = survey_host_path(looking->profile, looking->home, path);
        if (exists && !document)
            (void)error_set(&looking->error, EINVAL, STEP, "%s is not valid JSON in UTF-8", host);
        json_object_set_new(looking->documents, path, document ? document : json_null());
    }
    return json_object_get(looking->documents, path);
}

/* NULL unless the source has a value. A reference such as opencode's {env:NAME} is none. */
static const char *value_of(struct looking *looking, const json_t *source)
{
    const char *variable = member_text(source, "variable"), *file = member_text(source, "file");
    const char *field = member_text(source, "field"), *value = variable ? getenv(variable) : NULL;
    if (file && field)
        value = json_string_value(document_get(read_document(looking, file), field));
    return value && value[0] && !text_after(value, "{env:") ? value : NULL;
}

static const json_t *find_source(struct looking *looking, const json_t *owner, const char *list)
{
    MEMBER_FOREACH(source, owner, list)
    if (value_of(looking, source))
        return source;
    return NULL;
}

static void remember_secrets(struct looking *looking, const json_t *source)
{
    const char *file = member_text(source, "file"),
               *token = member_text(json_object_get(source, "refresh"), "token");
    const char *values[] = {
        value_of(looking, source),
        file && token ? json_string_value(document_get(read_document(looking, file), token)) : NULL};
    for (size_t i = 0; i < COUNT(values); i++)
        if (values[i] && strlen(values[i]) >= DISTINCT_LENGTH)
            strv_add_once(&looking->secrets, values[i]);
}

static bool find_key(struct looking *looking, const json_t *key, json_t *found)
{
    const json_t *naming = json_object_get(key, "name_from");
    const char *name = naming ? value_of(looking, naming) : member_text(key, "name");
    AUTO_JSON json_t *own = json_pack("{s[{ss?}]}", "from", "variable", name);
    const json_t *source =
        name ? find_source(looking, json_object_get(key, "from") ? key : own, "from") : NULL;
    if (!source)
        return false;
    remember_secrets(looking, source);
    json_t *copy = json_deep_copy(source);
    if (member_text(source, "file")) {
        AUTO_FREE char *path = survey_host_path(looking->profile, looking->home, member_text(source, "file"));
        json_object_set_new(copy, "file", json_text(path));
    }
    if (json_is_true(json_object_get(source, "is_command")))
        json_object_set_new(copy, "script", json_text(value_of(looking, source)));
    json_object_set_new(found, "name", json_text(name));
    json_object_set_new(found, "source", copy);
    return true;
}

static bool is_secret(const char *name, const char *value)
{
    return secret_name((struct word){name, strlen(name)}) == SECRECY_CERTAIN ||
           token_prefix(value, strlen(value));
}

/* Redacts a list of strings as a command's words, in which a flag can announce a secret. */
static void scrub_words(json_t *list)
{
    json_t *item;
    size_t index;
    json_array_foreach (list, index, item)
        if (!json_is_string(item))
            return;
    AUTO_JSON json_t *clean = json_array_size(list) ? redact_json(list, DOCUMENT_SIZE_MAX) : NULL;
    if (clean && json_array_clear(list) == 0)
        json_array_extend(list, clean);
}

/* Redacts a known secret, whatever its name and shape. */
static void scrub_known(json_t *value, const char *secret)
{
    const char *name, *text = json_string_value(value);
    json_t *item;
    size_t index;
    json_object_foreach (value, name, item)
        scrub_known(item, secret);
    json_array_foreach (value, index, item)
        scrub_known(item, secret);
    AUTO_BUF struct buf clean = {0};
    for (const char *at; text && (at = strstr(text, secret)); text = at + strlen(secret))
        buf_format(&clean, "%.*s" REDACTED, (int)(at - text), text);
    if (clean.length) {
        buf_add_text(&clean, text);
        json_string_setn(value, clean.data, clean.length);
    }
}

/* Removes the members that hold a secret, and redacts one that is part of a string. */
static void scrub(json_t *value)
{
    const char *name;
    json_t *item;
    void *next;
    size_t index;
    json_object_foreach_safe(value, next, name, item)
    {
        const char *text = json_string_value(item);
        if (text && text[0] != '$' && text[0] != '{' && is_secret(name, text))
            json_object_del(value, name);
        else
            scrub(item);
    }
    scrub_words(value);
    json_array_foreach (value, index, item)
        scrub(item);
    AUTO_BUF struct buf clean = {0};
    if (json_is_string(value)) {
        redact_text(&clean, json_string_value(value), json_string_length(value));
        json_string_setn(value, buf_text(&clean), clean.length);
    }
}

static json_t *copy_json(struct looking *looking, const json_t *file)
{
    const json_t *source = read_document(looking, member_text(file, "from"));
    if (!json_is_object(source))
        return NULL;
    json_t *copy = json_object_get(file, "only") ? json_object() : json_deep_copy(source);
    MEMBER_FOREACH(field, file, "only")
    document_set(copy, json_string_value(field),
                 json_deep_copy(document_get(source, json_string_value(field))));
    MEMBER_FOREACH(field, file, "drop")
    document_set(copy, json_string_value(field), NULL);
    scrub(copy);
    /* Without its signature, a JWT still says who the user is, and proves nothing. */
    MEMBER_FOREACH(field, file, "unsign")
    {
        const char *token = json_string_value(document_get(source, json_string_value(field)));
        const char *dot = token ? strrchr(token, '.') : NULL;
        if (dot)
            document_set(copy, json_string_value(field),
                         json_sprintf("%.*s.none", (int)(dot - token), token));
    }
    return copy;
}

/* The length of the line's start up to the end of a list, if its value is one. Adds that, redacted. */
static size_t copy_list(struct buf *clean, const char *line, size_t name, size_t length)
{
    json_error_t read;
    AUTO_JSON json_t *list =
        line[name] == '=' ? json_loadb(line + name + 1, length - name - 1, JSON_DISABLE_EOF_CHECK, &read)
                          : NULL;
    if (!json_is_array(list))
        return 0;
    AUTO_JSON json_t *original = json_deep_copy(list);
    scrub_words(list);
    if (json_equal(list, original))
        return 0;
    redact_text(clean, line, name + 1);
    json_add_compact(clean, list);
    return name + 1 + (size_t)read.position;
}

/* A line such as env_key = "API_KEY" names a variable, and holds no secret. */
static json_t *copy_text(struct looking *looking, const char *path)
{
    AUTO_BUF struct buf text = {0}, clean = {0};
    if (!read_text(looking, path, &text))
        return NULL;
    for (const char *line = buf_text(&text); *line;) {
        size_t length = strcspn(line, "\n"), name = strcspn(line, "=\n");
        length += line[length] != '\0';
        AUTO_FREE char *left = xstrndup(line, name);
        bool names_variable = !strchr(left, '#') && (strstr(left, "env_key") || strstr(left, "env_var"));
        size_t done = names_variable ? strcspn(line, "#\n") : copy_list(&clean, line, name, length);
        if (names_variable)
            buf_add(&clean, line, done);
        redact_text(&clean, line + done, length - done);
        line += length;
    }
    return json_bytes(buf_text(&clean), clean.length);
}

static bool is_hidden(const struct looking *looking, const char *path)
{
    AUTO_FREE char *host = survey_host_path(looking->profile, looking->home, path),
                   *real = realpath(host, NULL);
    return real && path_within(real, &looking->workspace->hidden);
}

static void copy_files(struct looking *looking, const json_t *owner)
{
    const char *path;
    json_t *file;
    json_object_foreach (json_object_get(owner, "files"), path, file) {
        const char *from = member_text(file, "from");
        json_t *copy = !from || is_hidden(looking, from) ? NULL
                       : document_is_json(from)          ? copy_json(looking, file)
                                                         : copy_text(looking, from);
        if (copy)
            json_object_set_new(looking->files, path, copy);
    }
}

static bool look_at_provider(struct looking *looking, const json_t *provider, json_t *found)
{
    const json_t *keys = json_object_get(provider, "keys"),
                 *moved = find_source(looking, provider, "url_from");
    if (moved)
        json_object_set_new(found, "url", json_text(value_of(looking, moved)));
    for (size_t i = 0; (moved || member_text(provider, "url")) && i < json_array_size(keys); i++) {
        if (!find_key(looking, json_array_get(keys, i), found))
            continue;
        json_object_set_new(found, "key", json_integer((json_int_t)i));
        copy_files(looking, json_array_get(keys, i));
        return true;
    }
    return moved || (!keys && member_text(provider, "url"));
}

static int look(const json_t *profile, const char *home, const struct workspace *workspace, int output)
{
    struct looking looking = {profile, home, workspace, json_object(), json_array(), json_object()};
    const json_t *providers = json_object_get(profile, "providers");
    bool wants_all = json_is_true(json_object_get(profile, "all_providers"));
    copy_files(&looking, profile);
    for (size_t i = 0; i < json_array_size(providers) && (wants_all || !json_array_size(looking.providers));
         i++) {
        json_t *found = json_pack("{sI}", "provider", (json_int_t)i);
        if (look_at_provider(&looking, json_array_get(providers, i), found))
            json_array_append(looking.providers, found);
    }
    STRV_FOREACH (secret, &looking.secrets)
        scrub_known(looking.files, secret);
    json_t *survey = looking.error.code
                         ? json_pack("{so}", "error", json_text(looking.error.cause))
                         : json_pack("{so so}", "providers", looking.providers, "files", looking.files);
    AUTO_BUF struct buf text = {0};
    json_add_compact(&text, survey);
    return fd_write_all(output, text.data, text.length) < 0;
}

int survey_take(const json_t *profile, const char *home, const struct workspace *workspace, json_t **survey,
                struct error *error)
{
    AUTO_CLOSE int output = memfd_create("survey", MFD_CLOEXEC);
    AUTO_BUF struct buf text = {0};
    int status = 0;
    pid_t child = output < 0 ? -1 : fork();
    if (child == 0)
        _exit(look(profile, home, workspace, output));
    if (child < 0 || TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) < 0 || lseek(output, 0, SEEK_SET) < 0)
        return error_system(error, STEP, "cannot start a process");
    AUTO_JSON json_t *found = status || fd_read_all(output, DOCUMENT_SIZE_MAX, &text) < 0
                                  ? NULL
                                  : json_loadb(buf_text(&text), text.length, 0, NULL);
    if (!found || member_text(found, "error"))
        return error_set(error, EINVAL, STEP, "%s",
                         found ? member_text(found, "error") : "they are too large to copy");
    *survey = TAKE(found);
    return 0;
}
