/* A folder in the state directory that lasts as long as a session, and that its commands see read-only. It
 * holds nothing secret: the certificates that they trust, and the socket of the agent's filter. */
#pragma once

#include "workspace/workspace.h"

#define SESSION_FOLDER "/run/stile-session"

struct session_folder {
    char *path; /* NULL if there is none */
    int fd;     /* locked */
};

/* Also removes those that a killed stile left. */
MUST_CHECK int session_folder_open(const struct workspace *workspace, struct session_folder *folder,
                                   struct error *error);
/* Both return a descriptor. */
MUST_CHECK int session_folder_create(const struct session_folder *folder, const char *name,
                                     struct error *error);
MUST_CHECK int session_folder_listen(const struct session_folder *folder, const char *name,
                                     struct error *error);
void session_folder_close(struct session_folder *folder);
