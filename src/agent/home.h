/* The agent's own folders in HOME. They are made anew for each session, so that a later agent loads no
 * settings that an earlier one wrote. Only what the profile keeps lasts, such as its conversations. */
#pragma once

#include "agent/profile.h"
#include "model/view.h"
#include "workspace/workspace.h"

struct agent_home {
    const json_t *profile;
    const struct workspace *workspace;
    const char *folder; /* on the host, and the session's alone */
    struct view *view;
    struct strv *notes;
    const struct strv *key_files;
    const struct strv *visible; /* what the session shows anyway */
};

/* `files` maps paths to their content: a string, or any other value as JSON. */
MUST_CHECK int home_make(const struct agent_home *home, json_t *files, struct error *error);
