/* Only as much XML as settings use: elements, text, comments and CDATA. Attributes and declarations are
 * dropped, and an entity is copied as it stands. */
#include "view/settings_filter.h"

#include <string.h>

#include "audit/redact.h"
#include "audit/secrets.h"
#include "base/alloc.h"
#include "base/text.h"

#define SPACE " \t\r\n"

struct xml_filter {
    const struct settings_reading *reading;
    struct buf kept, text;
    char *open[XML_DEPTH_MAX];
    size_t depth, written; /* how many are open, and how many of those are open in `kept` */
    bool is_leaf;
};

/* A property is a <name> and then a <value>. Asked before the value is listed. */
static bool may_be_secret_property(const struct settings_reading *reading, const char *name)
{
    const struct strv *names = &reading->all->names;
    if (!text_ends_with(name, ".property.value"))
        return false;
    if (!names->count || !text_ends_with(names->items[names->count - 1], ".property.name"))
        return true;
    const char *property = reading->all->values.items[names->count - 1];
    return secret_name((struct word){property, strlen(property)}) != SECRECY_NONE;
}

static void take_leaf(struct xml_filter *filter)
{
    AUTO_FREE char *name = strv_join(&(struct strv){filter->open, filter->depth}, ".");
    while (filter->text.length && strchr(SPACE, filter->text.data[filter->text.length - 1]))
        buf_truncate(&filter->text, filter->text.length - 1);
    const char *value = buf_text(&filter->text) + strspn(buf_text(&filter->text), SPACE);
    bool withheld = may_be_secret_property(filter->reading, name);
    strv_add(&filter->reading->all->names, name);
    strv_add(&filter->reading->all->values, value);
    if (!text_matches_any(name, filter->reading->keys))
        return;
    AUTO_FREE char *screened = withheld ? xstrdup(REDACTED) : settings_screen(value, filter->reading->logins);
    for (; filter->written < filter->depth; filter->written++)
        buf_format(&filter->kept, "<%s>", filter->open[filter->written]);
    buf_add_text(&filter->kept, screened);
}

static void mark_end(const struct xml_filter *filter)
{
    const char *name = filter->open[filter->depth - 1];
    if (!text_matches_any(name, (const char *const[]){"server", "mirror", "*epository", NULL}))
        return;
    strv_add(&filter->reading->all->names, "");
    strv_add(&filter->reading->all->values, "");
}

static void close_element(struct xml_filter *filter)
{
    if (!filter->depth)
        return;
    if (filter->is_leaf && filter->depth <= XML_DEPTH_MAX)
        take_leaf(filter);
    else if (filter->depth <= XML_DEPTH_MAX)
        mark_end(filter);
    filter->is_leaf = false;
    if (filter->written == filter->depth)
        buf_format(&filter->kept, "</%s>\n", filter->open[--filter->written]);
    if (--filter->depth < XML_DEPTH_MAX)
        free(TAKE(filter->open[filter->depth]));
}

static const char *skip_past(const char *text, const char *end)
{
    const char *found = strstr(text, end);
    return found ? found + strlen(end) : strchr(text, '\0');
}

static const char *take_cdata(struct xml_filter *filter, const char *text)
{
    for (; *text && !text_after(text, "]]>"); text++)
        if (*text == '<' || *text == '&')
            buf_add_text(&filter->text, *text == '<' ? "&lt;" : "&amp;");
        else
            buf_add_char(&filter->text, *text);
    return skip_past(text, "]]>");
}

/* Returns what follows the markup. */
static const char *take_markup(struct xml_filter *filter, const char *text)
{
    if (text_after(text, "<!--"))
        return skip_past(text, "-->");
    if (text_after(text, "<![CDATA["))
        return take_cdata(filter, text + strlen("<![CDATA["));
    const char *rest = skip_past(text, ">");
    if (text[1] == '/') {
        close_element(filter);
    } else if (text[1] != '?' && text[1] != '!') {
        if (filter->depth++ < XML_DEPTH_MAX)
            filter->open[filter->depth - 1] = xstrndup(text + 1, strcspn(text + 1, "/>" SPACE));
        filter->is_leaf = true;
        buf_truncate(&filter->text, 0);
        if (rest - text > 2 && rest[-2] == '/')
            close_element(filter);
    }
    return rest;
}

char *settings_filter_xml(const char *text, const struct settings_reading *reading)
{
    struct xml_filter filter = {reading};
    for (const char *markup; (markup = strchr(text, '<')); text = take_markup(&filter, markup))
        buf_add(&filter.text, text, (size_t)(markup - text));
    for (filter.is_leaf = false; filter.depth;)
        close_element(&filter);
    buf_free(&filter.text);
    return buf_take(&filter.kept);
}
