/* One look through the host for what commands need beside the system. Nothing inside a workspace root is
 * followed, since a command could have pointed it anywhere. For the same reason a link in another workspace
 * may not lead out of that. */
#pragma once

#include "model/view.h"
#include "view/screen.h"
#include "workspace/workspace.h"

struct view_search {
    const struct workspace *workspace;
    struct view *view;
    struct strv *reasons; /* gets one phrase for each VIEW_TOOLCHAIN entry, in their order; may be NULL */
    struct strv shown;    /* paths that need nothing more */
    struct strv
        forbidden; /* never shown or taken for the top of an install, and neither is any folder above one */
    struct strv tops; /* of the managers and the unknown installs whose parts are shown */
};

/* Why something is shown: "part of pyenv, for " and a path. */
struct reason {
    const char *tool; /* NULL for the program or the folder on PATH itself */
    const char *cause;
};

/* Once the first three fields are set. */
void search_begin(struct view_search *search);
void search_free(struct view_search *search);

bool search_forbids(const struct view_search *search, const char *folder);
/* The resolved path, to be freed. NULL if it does not exist, lies in a root, or the way to it leads through a
 * link that a call could have written. */
char *search_resolve(const struct view_search *search, const char *path);
/* The same, and recreates the links on the way. */
char *search_follow(struct view_search *search, const char *path);
/* Returns whether this added it. */
bool search_show(struct view_search *search, const char *path, struct reason reason);
void search_show_screened(struct view_search *search, const char *path, enum screen_level level,
                          struct reason reason);
/* What the operator named stays as it is. */
void search_hide(struct view_search *search, const struct strv *paths);

/* Recreates these links of the host's, so that a path that leads through them means the same inside. */
void view_add_links(const struct strv *links, struct view *view);
