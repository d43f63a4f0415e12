/* Where the caller's package managers get their packages. Without it, the name of a private package would be
 * looked up in the public registry. */
#pragma once

#include "model/view.h"
#include "view/ecosystems.h"
#include "view/logins.h"
#include "view/named_paths.h"
#include "workspace/workspace.h"

#define REGISTRY_SETTINGS_MAX MIB

/* The known settings, with marks in the place of their logins. They go where each tool reads its system's
 * settings, so the private HOME's own stay the command's to write. */
struct registries {
    struct logins logins;
    struct view files;
    struct strv variables;
    struct strv certificates; /* variables for the files of certificates that the settings name */
    struct named_paths paths; /* the other files and folders that they name */
    struct strv sources;      /* the host's files that were copied from */
    bool are_read;
};

/* The first three fields of `logins` say which may be used. They are not kept. A second call does nothing. */
void registries_read(const struct workspace *workspace, struct registries *registries);
/* `placeholders` has a variable for each of the logins' secrets. */
void registries_add(const struct registries *registries, const struct strv *placeholders, struct view *view,
                    struct strv *environment);
/* The text of the first that exists, to be freed, or NULL. `found`, which may be NULL, gets its path. */
char *registries_read_first(const struct workspace *workspace, const source_list sources, struct strv *found);
void registries_free(struct registries *registries);
/* For a session's client: whether a variable stands for a known setting, and its own, without their logins.
 */
bool registries_know_variable(const char *name);
void registries_list_plain_variables(struct strv *environment);
