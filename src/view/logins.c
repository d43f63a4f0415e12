#include "view/logins.h"

#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "workspace/environment.h"

#define NAME "STILE_LOGIN_%zu"
#define MARK "{stile-login-"
#define VALUE_LEAST 8
#define VALUE_MOST (8 * KIB)
#define PATH_LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789/-._~@"

static bool is_usable(const struct logins *logins, const char *value)
{
    AUTO_FREE char *shown = text_visible(value);
    const char *password = strchr(value, ':');
    STRV_FOREACH (assignment, logins->passed)
        if (strstr(assignment, password && strlen(password) > VALUE_LEAST ? password + 1 : value))
            return false;
    return strlen(value) >= VALUE_LEAST && strlen(value) <= VALUE_MOST && text_equal(shown, value);
}

/* The login may only download, and only from this registry: its host may serve a whole forge. An index has
 * its files beside it. */
static json_t *make_rules(const char *path)
{
    static const char *const indexes[] = {"*/simple", "*/index", NULL};
    AUTO_FREE char *top = xstrndup(path, strspn(path, PATH_LETTERS));
    while (text_ends_with(top, "/"))
        top[strlen(top) - 1] = '\0';
    if (text_matches_any(top, indexes))
        *strrchr(top, '/') = '\0';
    return json_pack("[ooo]", json_sprintf("GET %s/**", top), json_sprintf("HEAD %s/**", top),
                     json_sprintf("POST %s/-/npm/v1/security/**", top));
}

char *logins_adopt(struct logins *logins, const char *url, const char *value, enum login_use use)
{
    const char *start = text_after(text_after(url, "sparse+") ?: url, "https://");
    if (!logins || !logins->reach || !start || !is_usable(logins, value) ||
        logins->values.count == LOGINS_MAX)
        return NULL;
    struct host_name name;
    const char *after = start + strcspn(start, ":/ \t\"',|<");
    char *path = (char *)after;
    unsigned long port = *after == ':' ? strtoul(after + 1, &path, 10) : PORT_HTTPS;
    if (!host_name_parse(start, (size_t)(after - start), &name) || port > UINT16_MAX ||
        !net_config_lists(logins->reach, name.text, (uint16_t)port) ||
        broker_config_find(logins->bound, name.text, (uint16_t)port) >= 0)
        return NULL;
    size_t number = logins->values.count;
    strv_add(&logins->values, value);
    logins->secrets = logins->secrets ?: json_array();
    json_array_append_new(logins->secrets,
                          json_pack("{so so ss so sb}", "name", json_sprintf(NAME, number), "host",
                                    json_sprintf("%s:%lu", name.text, port), "preset", "none", "allow",
                                    make_rules(*path == '/' ? path : ""), "other_requests", true));
    return xformat(MARK "%c%zu}", use == LOGIN_IN_URL ? 'u' : 'a', number);
}

char *logins_fill(const struct logins *logins, const char *text, const struct strv *environment)
{
    struct buf filled = {0};
    for (const char *mark; logins->secrets && (mark = strstr(text, MARK)) && strchr(mark, '}');
         text = strchr(mark, '}') + 1) {
        const char *use = mark + strlen(MARK);
        AUTO_FREE char *name = xformat(NAME, (size_t)strtoul(use + 1, NULL, 10));
        const char *placeholder = environment_get(environment, name) ?: "";
        buf_add(&filled, text, (size_t)(mark - text));
        if (*use == 'u')
            buf_format(&filled, "%s:%s@", placeholder, placeholder);
        else
            buf_add_text(&filled, placeholder);
    }
    buf_add_text(&filled, text);
    return buf_take(&filled);
}

void logins_forget(struct logins *logins)
{
    for (size_t i = 0; i < logins->values.count; i++)
        explicit_bzero(logins->values.items[i], strlen(logins->values.items[i]));
    strv_free(&logins->values);
}
