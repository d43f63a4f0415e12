/* What the command line needs of a session, beyond session.h. */
#pragma once

#include "session/session.h"

const struct workspace *session_workspace(const struct session *session);
