/* Looks at the user's own set-up of an agent. Those files hold keys, so a child process reads them, and only
 * what is free of secrets comes back:
 *
 *   {"providers": [{"provider": INDEX, "url": THE USER'S OWN, "key": INDEX, "name": VARIABLE,
 *                   "source": SOURCE}...],
 *    "files": {PATH INSIDE: A JSON VALUE, OR THE TEXT OF ANOTHER FILE}, "notes": [TEXT...]}
 *
 * Only `provider` is always there. A source is one of the profile's, with a whole path. */
#pragma once

#include "agent/profile.h"
#include "workspace/workspace.h"

/* No other thread may be running. */
MUST_CHECK int survey_take(const json_t *profile, const char *home, const struct workspace *workspace,
                           json_t **survey, struct error *error);
/* Adds the resolved path of each file that exists and that the profile would take a key from. */
void survey_list_key_files(const json_t *profile, const char *home, struct strv *files);
/* Adds the paths that match a pattern of the profile's, as the profile would call them. */
void survey_list_matches(const json_t *profile, const char *home, const char *pattern, struct strv *paths);
/* Where the user keeps what the profile calls `path`. To be freed. */
char *survey_host_path(const json_t *profile, const char *home, const char *path);
