/* git's configuration syntax, which .gitmodules shares. Includes are reported, not followed.
 * Time and memory are linear in the text, which callers limit to GIT_CONFIG_LIMIT. */
#pragma once

#include <stdbool.h>

#include "base/buf.h"

#define GIT_CONFIG_LIMIT (4 * MIB)
#define GIT_CONFIG_NAME_LIMIT 1024
#define GIT_CONFIG_COUNT_LIMIT 50000

/* A setting, or a section's header. */
struct git_setting {
    char *name;        /* "remote.Origin.url": section and key in lower case. A header's ends with the dot. */
    char *value;       /* NULL for a header, and for a key without "=", which means true */
    size_t start, end; /* its place in the text */
};

struct git_config {
    struct git_setting *settings;
    size_t count;
};

/* Returns whether all of the text was understood. The settings before a fault are kept either way. */
bool git_config_parse(const char *text, size_t length, struct git_config *config);
void git_config_free(struct git_config *config);
#define AUTO_GIT_CONFIG AUTO(git_config_free)

/* Adds the settings that `git -c` passes to its children, up to the first that is malformed or the limit on
 * their count. */
void git_config_parse_parameters(const char *text, struct git_config *config);
/* Adds the settings of the caller's GIT_CONFIG_COUNT, GIT_CONFIG_KEY_0 and so on, and then those. */
void git_config_read_variables(struct git_config *config);
bool git_setting_is_header(const struct git_setting *setting);
/* The last value of a setting, or NULL. */
const char *git_config_get(const struct git_config *config, const char *name);
/* Appends a setting, after a header unless `previous` (which may be NULL) is in the same section. */
void git_config_write(struct buf *into, const struct git_setting *setting,
                      const struct git_setting *previous);
