/* All that the agent's sandbox gets beyond an ordinary command's: its folders, variables and arguments, and
 * the shell that reports each command. */
#pragma once

#include "agent/profile.h"
#include "credentials/folder.h"
#include "model/view.h"
#include "session/session.h"

struct agent_setup {
    struct session_folder folder;
    struct view view;
    struct strv environment, arguments, notes;
    struct strv key_files;            /* the host's, which nothing may show */
    int shell_socket, control_socket; /* both listen */
};

/* The setup is to be freed whatever the result. */
MUST_CHECK int agent_setup_make(const json_t *profile, const json_t *survey, const struct policy *policy,
                                const struct session *session, struct agent_setup *setup,
                                struct error *error);
void agent_setup_free(struct agent_setup *setup);
