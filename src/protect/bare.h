/* Bare repositories that calls made. No mount covers one, yet the host's git obeys it when it is run in that
 * folder, or pushes to it. Any folder that a call gave a "HEAD" counts, since a later call can add the rest.
 * Each is known by the path of that file. A dependency folder and a ".git" have none. */
#pragma once

#include "workspace/quarantine.h"

bool bare_may_be_head(const struct workspace *workspace, const char *path);
/* The HEAD, to be freed, beside which this path would be a hook or a file of settings; or NULL. */
char *bare_head_of(const char *path);
/* Adds the HEADs of those that earlier calls made. */
void bare_list_known(const struct workspace *workspace, struct strv *heads);
/* Whether an earlier call made this one under another path. */
bool bare_was_made_elsewhere(const struct workspace *workspace, const char *head);
/* Whether writing this path would begin such a repository, or change what git runs in one. */
bool bare_is_at_stake(const struct workspace *workspace, const char *path);

/* After a call made the HEADs in `made` and may have written beside
 * those in `touched`. Takes away what it wrote there that makes git run code. */
void bare_settle(struct quarantine *quarantine, const struct strv *made, const struct strv *touched);
