#include "agent/profile.h"

#include <errno.h>
#include <string.h>

#include "agent/document.h"
#include "base/alloc.h"
#include "base/text.h"

#define STEP "read profile"

enum kind {
    KIND_TEXT,
    KIND_PATH, /* beneath HOME */
    KIND_SWITCH,
    KIND_NUMBER,
    KIND_ANY_OBJECT,
    KIND_OBJECT,
};

enum {
    IS_LIST = 1 << 0,
    IS_MAP = 1 << 1,
    IS_PATH_MAP = 1 << 2,
    IS_REQUIRED = 1 << 3,
};

/* A list of keys ends with a zeroed one, which may lead on to more. */
struct key {
    const char *name;
    enum kind kind;
    unsigned flags;
    const struct key *inner;
};

/* clang-format off */
static const struct key refresh_keys[] = {
    {"url", KIND_TEXT, IS_REQUIRED}, {"token", KIND_TEXT, IS_REQUIRED}, {"expiry"}, {"identity"}, {"scopes"}, {"stamp"},
    {"is_form", KIND_SWITCH}, {"send", KIND_TEXT, IS_MAP}, {"send_from_client", KIND_TEXT, IS_MAP}, {0}};
static const struct key source_keys[] = {
    {"variable"}, {"file", KIND_PATH}, {"field"}, {"is_command", KIND_SWITCH},
    {"refresh", KIND_OBJECT, 0, refresh_keys}, {0}};
static const struct key file_keys[] = {
    {"from", KIND_PATH}, {"only", KIND_TEXT, IS_LIST}, {"drop", KIND_TEXT, IS_LIST}, {"unsign", KIND_TEXT, IS_LIST},
    {"set", KIND_ANY_OBJECT}, {0}};
static const struct key setting_keys[] = {
    {"args", KIND_TEXT, IS_LIST}, {"env", KIND_TEXT, IS_MAP}, {"files", KIND_OBJECT, IS_PATH_MAP, file_keys},
    {"refuse", KIND_TEXT, IS_MAP}, {0}};
static const struct key place_keys[] = {{"url", KIND_TEXT, IS_REQUIRED}, {"allow", KIND_TEXT, IS_LIST | IS_REQUIRED}, {0}};
static const struct key key_keys[] = {
    {"name"}, {"name_from", KIND_OBJECT, 0, source_keys}, {"header"}, {"from", KIND_OBJECT, IS_LIST, source_keys},
    {"also", KIND_OBJECT, IS_LIST, place_keys}, {.inner = setting_keys}};
static const struct key provider_keys[] = {
    {"url"}, {"url_from", KIND_OBJECT, IS_LIST, source_keys}, {"with_url", KIND_OBJECT, 0, setting_keys},
    {"allow", KIND_TEXT, IS_LIST | IS_REQUIRED}, {"keys", KIND_OBJECT, IS_LIST, key_keys}, {0}};
static const struct key wrapper_keys[] = {
    {"before", KIND_TEXT, IS_REQUIRED}, {"after", KIND_TEXT, IS_REQUIRED}, {"quoted", KIND_SWITCH}, {0}};
static const struct key shell_keys[] = {
    {"wrappers", KIND_OBJECT, IS_LIST, wrapper_keys}, {"own", KIND_TEXT, IS_LIST}, {0}};
static const struct key profile_keys[] = {
    {"version", KIND_NUMBER, IS_REQUIRED}, {"name", KIND_PATH, IS_REQUIRED}, {"command"}, {"install"}, {"tested"},
    {"login"}, {"moved", KIND_TEXT, IS_PATH_MAP}, {"folders", KIND_PATH, IS_LIST}, {"keep", KIND_PATH, IS_LIST},
    {"show", KIND_PATH, IS_LIST}, {"pass", KIND_TEXT, IS_LIST}, {"unattended", KIND_OBJECT, 0, setting_keys},
    {"above", KIND_PATH, IS_LIST}, {"all_providers", KIND_SWITCH}, {"providers", KIND_OBJECT, IS_LIST, provider_keys},
    {"shell", KIND_OBJECT, 0, shell_keys}, {.inner = setting_keys}};
/* clang-format on */

const char *profile_built_in(const char *name)
{
    for (const struct built_in_profile *one = built_in_profiles; one->name; one++)
        if (text_equal(one->name, name))
            return one->text;
    return NULL;
}

static bool is_beneath_home(const char *path)
{
    AUTO_FREE char *framed = xformat("/%s%s", path, text_ends_with(path, "/") ? "" : "/");
    return path[0] && path[0] != '~' && !strstr(framed, "//") && !strstr(framed, "/./") &&
           !strstr(framed, "/../");
}

static const struct key *find_key(const struct key *key, const char *name)
{
    for (; key->name; key++)
        if (text_equal(key->name, name))
            return key;
    return key->inner ? find_key(key->inner, name) : NULL;
}

static int check_object(const struct key *keys, json_t *object, const char *place, struct error *error);

static int check_value(const struct key *key, json_t *value, const char *place, struct error *error)
{
    static const char *const wanted[] = {"a string",      "a path beneath HOME, without ~",
                                         "true or false", "a whole number",
                                         "an object",     "an object"};
    bool fits = key->kind <= KIND_PATH     ? json_is_string(value) && (key->kind == KIND_TEXT ||
                                                                   is_beneath_home(json_string_value(value)))
                : key->kind == KIND_SWITCH ? json_is_boolean(value)
                : key->kind == KIND_NUMBER ? json_is_integer(value)
                                           : json_is_object(value);
    if (!fits)
        return error_set(error, EINVAL, STEP, "%s must be %s", place, wanted[key->kind]);
    return key->kind == KIND_OBJECT ? check_object(key->inner, value, place, error) : 0;
}

static int check_member(const struct key *key, json_t *value, const char *place, struct error *error)
{
    const char *name;
    json_t *item;
    size_t index;
    int r = 0;
    if (!(key->flags & (IS_LIST | IS_MAP | IS_PATH_MAP)))
        return check_value(key, value, place, error);
    if (key->flags & IS_LIST ? !json_is_array(value) : !json_is_object(value))
        return error_set(error, EINVAL, STEP, "%s must be %s", place,
                         key->flags & IS_LIST ? "a list" : "an object");
    json_array_foreach (value, index, item) {
        AUTO_FREE char *inner = xformat("%s[%zu]", place, index);
        r = r < 0 ? r : check_value(key, item, inner, error);
    }
    json_object_foreach (value, name, item) {
        AUTO_FREE char *inner = xformat("%s: %s", place, name);
        if (r == 0 && key->flags & IS_PATH_MAP && !is_beneath_home(name))
            r = error_set(error, EINVAL, STEP, "%s is not a path beneath HOME, without ~", inner);
        r = r < 0 ? r : check_value(key, item, inner, error);
    }
    return r;
}

static int check_object(const struct key *keys, json_t *object, const char *place, struct error *error)
{
    const char *name;
    json_t *value;
    json_object_foreach (object, name, value) {
        const struct key *key = find_key(keys, name);
        AUTO_FREE char *inner = xformat("%s: %s", place, name);
        int r = key ? check_member(key, value, inner, error)
                    : error_set(error, EINVAL, STEP, "%s: unknown key \"%s\"", place, name);
        if (r < 0)
            return r;
    }
    /* A refreshed login is written back as JSON. */
    if (keys == source_keys && json_object_get(object, "refresh") &&
        !document_is_json(member_text(object, "file") ?: ""))
        return error_set(error, EINVAL, STEP, "%s: \"refresh\" needs a JSON file", place);
    for (; keys->name; keys++)
        if (keys->flags & IS_REQUIRED && !json_object_get(object, keys->name))
            return error_set(error, EINVAL, STEP, "%s: \"%s\" is missing", place, keys->name);
    return 0;
}

int profile_read(const char *name, const char *text, size_t length, json_t **profile, struct error *error)
{
    AUTO_JSON json_t *document = NULL;
    int r = json_read_file_text(name, text, length, STEP, &document, error);
    if (r < 0)
        return r;
    json_int_t version = json_integer_value(json_object_get(document, "version"));
    if (version != PROFILE_VERSION)
        return error_set(error, ENOTSUP, STEP, "%s: %s; this stile reads \"version\": %d", name,
                         version ? "its version is unknown" : "it is not an object with a version",
                         PROFILE_VERSION);
    if ((r = check_object(profile_keys, document, name, error)) == 0)
        *profile = TAKE(document);
    return r;
}
