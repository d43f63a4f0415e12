/* Keeps the known lines of an INI or TOML file. Pure functions. */
#pragma once

enum settings_syntax {
    SYNTAX_PLAIN,
    SYNTAX_INDENTED, /* a value goes on in the lines that are indented further */
};

/* `keys` holds patterns of SECTION.KEY, or of KEY outside a section, and ends in NULL. Comments are dropped,
 * and values are screened. To be freed. */
char *settings_filter(const char *text, enum settings_syntax syntax, const char *const *keys);
/* Without the user and password of each URL, and with what else looks like a secret redacted. To be freed. */
char *settings_screen(const char *value);
