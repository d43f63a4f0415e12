/* Keeps the known settings of an INI, TOML or XML file. Pure functions. */
#pragma once

#include "view/logins.h"

enum settings_syntax {
    SYNTAX_PLAIN,
    SYNTAX_NPM,      /* the same, but a comment may touch a value that has no quotes */
    SYNTAX_INDENTED, /* a value goes on in the lines that are indented further */
    SYNTAX_XML,      /* a key is the path to an element that holds only text */
};

/* Every setting, as it was written, in the order of the file. Of a value that goes on, only the first line.
 * In XML, an empty name marks the end of a server, a mirror or a repository. */
struct settings_list {
    struct strv names, values;
};

void settings_list_free(struct settings_list *list);
/* The value of the last setting of this name, or NULL. */
const char *settings_list_find(const struct settings_list *list, const char *name);

struct settings_reading {
    enum settings_syntax syntax;
    const char *const *keys; /* patterns of SECTION.KEY, or of KEY outside a section; ends in NULL */
    struct logins *logins;   /* may be NULL */
    struct settings_list *all;
    struct strv *unknown; /* gets the names of the keys that are dropped, except in XML; may be NULL */
};

/* Comments are dropped, and values are screened. To be freed. */
char *settings_filter(const char *text, const struct settings_reading *reading);
/* Without the user and password of each URL, and with what else looks like a secret redacted. To be freed. */
char *settings_screen(const char *value, struct logins *logins);
/* Whether that leaves it as it is. */
bool settings_is_plain(const char *value);
/* Whether it has a URL with a password, or an HTTP one with a user. */
bool text_has_login(const char *text);

/* settings_xml.c. Elements nest at most this deep, and what lies deeper is dropped. */
#define XML_DEPTH_MAX 16
char *settings_filter_xml(const char *text, const struct settings_reading *reading);
