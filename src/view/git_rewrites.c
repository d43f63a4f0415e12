#include "view/git_rewrites.h"

#include <string.h>

#include "audit/redact.h"
#include "base/alloc.h"
#include "base/text.h"
#include "git/references.h"
#include "view/settings_filter.h"

static const char *after_ssh(const char *url)
{
    return text_after(url, "ssh://") ?: text_after(url, "git+ssh://");
}

/* A remote helper's arguments and a query may hold any secret, and so may what comes before an '@', unless
 * that is an ssh user. */
static bool may_show(const char *url)
{
    const char *place = after_ssh(url) ?: url, *rest = place + strcspn(place, ":/");
    AUTO_BUF struct buf redacted = {0};
    redact_text(&redacted, url, strlen(url));
    return !strpbrk(url, " \t\r\n?") && !strchr(rest, '@') && !text_after(rest, "::") &&
           text_equal(buf_text(&redacted), url);
}

/* Of ssh://[USER@]HOST[:PORT]/PATH or [USER@]HOST:PATH, to be freed. NULL for any other URL. */
static char *find_ssh_host(const char *url)
{
    const char *place = after_ssh(url);
    if (!place && (strstr(url, "://") || url[strcspn(url, ":/")] != ':'))
        return NULL;
    place = place ?: url;
    const char *end = place + strcspn(place, ":/"), *at = memrchr(place, '@', (size_t)(end - place));
    place = at ? at + 1 : place;
    return xstrndup(place, (size_t)(end - place));
}

static bool may_log_in(const struct broker_config *credentials, const char *host)
{
    for (size_t i = 0; host && credentials && i < credentials->target_count; i++)
        if (strcasecmp(credentials->targets[i].host.text, host) == 0)
            return true;
    return false;
}

/* Many people send all of a host's URLs through ssh, or all through https. Inside, --ssh chooses. A local
 * folder is most likely outside the view. */
static bool leads_where_it_may(const char *from, const char *to, const struct broker_config *credentials)
{
    AUTO_FREE char *old_host = find_ssh_host(from), *new_host = find_ssh_host(to);
    bool is_shorthand = !strpbrk(from, "@/");
    bool is_on_the_web = !new_host && strstr(to, "://") && !text_after(to, "file:");
    return may_log_in(credentials, new_host) ||
           (!may_log_in(credentials, old_host) && (is_on_the_web || is_shorthand));
}

char *git_rewrite_name(const struct git_setting *setting, const struct broker_config *credentials)
{
    AUTO_FREE char *written = git_rewrite_target(setting->name);
    if (!written || !setting->value || !may_show(setting->value))
        return NULL;
    AUTO_FREE char *to = text_has_login(written) ? settings_screen(written, NULL) : xstrdup(written);
    /* git takes the longest match. Were this rule left out, a shorter one would send its URLs elsewhere. */
    bool holds = may_show(to) && leads_where_it_may(setting->value, to, credentials);
    return xformat("url.%s%s", holds ? to : setting->value, strrchr(setting->name, '.'));
}
