#include "agent/survey.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "agent/document.h"
#include "agent/scrub.h"
#include "base/alloc.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/path.h"
#include "base/text.h"

#define STEP "read the agent's settings"
/* A shorter key, such as a local server's "none", may be in a file by chance. */
#define DISTINCT_LENGTH 12

struct looking {
    const json_t *profile;
    const char *home;
    const struct workspace *workspace;
    json_t *documents; /* by path; null for one that is missing */
    json_t *providers, *files, *notes;
    struct strv secrets;    /* the keys and refresh tokens that were found */
    struct strv key_fields; /* and the names that they had in a file */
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

void survey_list_matches(const json_t *profile, const char *home, const char *pattern, struct strv *paths)
{
    AUTO_FREE char *plain = xstrndup(pattern, strcspn(pattern, "*?[{"));
    AUTO_FREE char *host = survey_host_path(profile, home, pattern);
    const char *slash = strrchr(plain, '/');
    size_t folder = slash ? (size_t)(slash + 1 - plain) : 0;
    AUTO(globfree) glob_t found = {0};
    if (text_equal(plain, pattern)) {
        strv_add(paths, pattern);
        return;
    }
    /* HOME's own name may hold what glob would take for a pattern. */
    size_t above = text_ends_with(host, pattern + folder) ? strlen(host) - strlen(pattern + folder) : 0;
    AUTO_BUF struct buf escaped = {0};
    for (size_t i = 0; i < above; i++)
        buf_format(&escaped, "%s%c", strchr("*?[{\\", host[i]) ? "\\" : "", host[i]);
    buf_add_text(&escaped, pattern + folder);
    if (above && glob(escaped.data, GLOB_BRACE, NULL, &found) == 0)
        for (size_t i = 0; i < found.gl_pathc; i++)
            strv_format(paths, "%.*s%s", (int)folder, pattern, found.gl_pathv[i] + above);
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
        json_error_t fault = {0};
        bool exists = read_text(looking, path, &text);
        json_t *document = exists ? document_read(path, buf_text(&text), text.length, &fault) : NULL;
        AUTO_FREE char *host = survey_host_path(looking->profile, looking->home, path);
        if (exists && !document)
            (void)error_set(&looking->error, EINVAL, STEP,
                            "%s cannot be read as JSON in UTF-8: line %d: %.*s", host, fault.line,
                            (int)((strstr(fault.text, " near") ?: strchr(fault.text, 0)) - fault.text),
                            fault.text);
        json_object_set_new(looking->documents, path, document ? document : json_null());
    }
    return json_object_get(looking->documents, path);
}

static const char *written_in(struct looking *looking, const json_t *source)
{
    const char *file = member_text(source, "file"), *field = member_text(source, "field");
    return file && field ? json_string_value(document_get(read_document(looking, file), field)) : NULL;
}

/* The variable that a file refers to, as in opencode's {env:NAME}. To be freed. */
static char *referred_to(struct looking *looking, const json_t *source)
{
    const char *name = text_after(written_in(looking, source) ?: "", "{env:");
    return name ? xstrndup(name, strcspn(name, "}")) : NULL;
}

/* NULL unless the source has a value. */
static const char *value_of(struct looking *looking, const json_t *source)
{
    AUTO_FREE char *referred = referred_to(looking, source);
    const char *variable = referred ? referred : member_text(source, "variable");
    const char *value = variable ? getenv(variable) : written_in(looking, source);
    return value && value[0] ? value : NULL;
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
    if (member_text(source, "field"))
        strv_add(&looking->key_fields, path_name(member_text(source, "field")));
    AUTO_FREE char *referred = referred_to(looking, source);
    json_t *copy = referred ? json_pack("{so}", "variable", json_text(referred)) : json_deep_copy(source);
    if (member_text(copy, "file")) {
        AUTO_FREE char *path = survey_host_path(looking->profile, looking->home, member_text(source, "file"));
        json_object_set_new(copy, "file", json_text(path));
    }
    if (json_is_true(json_object_get(source, "is_command")))
        json_object_set_new(copy, "script", json_text(value_of(looking, source)));
    json_object_set_new(found, "name", json_text(referred ? referred : name));
    json_object_set_new(found, "source", copy);
    return true;
}

static json_t *copy_json(struct looking *looking, const json_t *file, const char *from, struct strv *places)
{
    const json_t *source = read_document(looking, from);
    if (!json_is_object(source))
        return NULL;
    json_t *copy = json_object_get(file, "only") ? json_object() : json_deep_copy(source);
    MEMBER_FOREACH(field, file, "only")
    document_copy(copy, source, json_string_value(field), looking->workspace->path);
    MEMBER_FOREACH(field, file, "drop")
    document_set(copy, json_string_value(field), NULL);
    scrub_json(copy, places);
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

static bool is_hidden(const struct looking *looking, const char *path)
{
    AUTO_FREE char *host = survey_host_path(looking->profile, looking->home, path),
                   *real = realpath(host, NULL);
    return real && path_within(real, &looking->workspace->hidden);
}

static json_t *copy_text(struct looking *looking, const char *from, struct strv *places)
{
    AUTO_BUF struct buf text = {0};
    AUTO_FREE char *clean = read_text(looking, from, &text) ? scrub_text(buf_text(&text), places) : NULL;
    return clean ? json_text(clean) : NULL;
}

/* That the key in use stays outside needs no note. */
static void note_secrets(struct looking *looking, const char *from, const struct strv *places)
{
    AUTO_STRV struct strv others = {0};
    STRV_FOREACH (place, places)
        if (!strv_has(&looking->key_fields, place))
            strv_add_once(&others, place);
    AUTO_FREE char *host = survey_host_path(looking->profile, looking->home, from),
                   *list = strv_join(&others, ", ");
    AUTO_FREE char *note = xformat(
        "%s is copied without what looks like a secret: %.300s. --secret or --env can pass a variable", host,
        list);
    AUTO_FREE char *shown = text_visible(note);
    if (others.count)
        json_array_append_new(looking->notes, json_text(shown));
}

static void copy_file(struct looking *looking, const json_t *file, const char *from, const char *path,
                      bool is_login)
{
    AUTO_STRV struct strv places = {0};
    json_t *copy = is_hidden(looking, from) ? NULL
                   : document_is_json(from) ? copy_json(looking, file, from, &places)
                                            : copy_text(looking, from, &places);
    if (copy && (is_login || !json_object_get(looking->files, path)))
        json_object_set(looking->files, path, copy);
    json_decref(copy);
    if (!is_login)
        note_secrets(looking, from, &places);
}

static void copy_matches(struct looking *looking, const json_t *file, const char *pattern)
{
    AUTO_STRV struct strv paths = {0};
    survey_list_matches(looking->profile, looking->home, pattern, &paths);
    STRV_FOREACH (path, &paths)
        copy_file(looking, file, path, path, false);
}

static void copy_files(struct looking *looking, const json_t *owner)
{
    const char *path;
    json_t *file;
    json_object_foreach (json_object_get(owner, "files"), path, file) {
        const char *from = member_text(file, "from");
        if (from && strchr(from, '*'))
            copy_matches(looking, file, from);
        else if (from)
            copy_file(looking, file, from, path, owner != looking->profile);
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
    struct looking looking = {profile,      home,          workspace,   json_object(),
                              json_array(), json_object(), json_array()};
    const json_t *providers = json_object_get(profile, "providers");
    bool wants_all = json_is_true(json_object_get(profile, "all_providers"));
    for (size_t i = 0; i < json_array_size(providers) && (wants_all || !json_array_size(looking.providers));
         i++) {
        json_t *found = json_pack("{sI}", "provider", (json_int_t)i);
        if (look_at_provider(&looking, json_array_get(providers, i), found))
            json_array_append(looking.providers, found);
    }
    copy_files(&looking, profile);
    STRV_FOREACH (secret, &looking.secrets)
        scrub_known(looking.files, secret);
    json_t *survey = looking.error.code ? json_pack("{so}", "error", json_text(looking.error.cause))
                                        : json_pack("{so so so}", "providers", looking.providers, "files",
                                                    looking.files, "notes", looking.notes);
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
