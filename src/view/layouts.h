/* Which parts of an install its programs need. Lists are patterns with spaces between them, relative to the
 * install's top folder. */
#pragma once

#include "base/strv.h"

struct layout {
    const char *tool;
    const char *parts;
    const char *installs; /* whole installs within those parts, as a manager has; may be NULL */
};

/* A version manager is known by its folder, and all its versions are shown. */
struct manager {
    const char *variable; /* names the folder; may be NULL */
    const char *place;    /* its usual path beneath HOME */
    struct layout layout;
    const char *trigger; /* a program on PATH that needs the folder without lying in it; may be NULL */
};

/* Ends with a row whose tool is NULL. */
extern const struct manager managers[];
/* The start of an absolute path that is this manager's folder, to be freed, or NULL. Its usual name counts
 * outside HOME too. */
char *manager_place(const struct manager *manager, const char *path);

/* What any install has beside its "bin". */
extern const char usual_parts[];
/* Where an install may keep a token. The first are shown empty, and the second too if they hold a secret. The
 * third must be missing, since their tools refuse an empty file. */
extern const char emptied_settings[], screened_settings[], omitted_settings[];

/* Adds the names in a folder, if it can be read. */
void layout_list(const char *path, struct strv *names);
/* The layout of the install in `top`, whose listing is `names`, or NULL if its kind is unknown. */
const struct layout *layout_recognise(const char *top, const struct strv *names);
/* Adds the paths in `folder`, whose listing is `names`, that match any of the patterns, which may be NULL. */
void layout_expand(const char *folder, const struct strv *names, const char *patterns, struct strv *paths);
