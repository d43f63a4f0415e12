/* Bare repositories that no remote names. No mount covers one, yet the host's git obeys it when it is run in
 * that folder, or pushes to it. Any folder with a "HEAD" counts, since a later call can add the rest. */
#pragma once

#include "workspace/quarantine.h"

/* Whether this path is the HEAD, a hook or the settings of such a folder. A dependency folder and a
 * ".git" have none. */
bool bare_is_part(const struct workspace *workspace, const char *path);
/* The same for a path that is about to be written, which may be the HEAD that other parts lack. */
bool bare_would_be_part(const struct workspace *workspace, const char *path);
/* Adds the folder's parts that changed at `since` or later, in nanoseconds. */
void bare_add_changed(const struct workspace *workspace, const char *folder, int64_t since,
                      struct strv *parts);
/* For a part that a call wrote: holds it if it makes git run code. For HEAD, holds every such part beside it.
 * Adds the folder's HEAD to `heads`. */
void bare_clean(struct quarantine *quarantine, const char *part, struct strv *heads);
