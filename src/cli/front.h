/* What every command that runs calls does around its session. */
#pragma once

#include "session/session.h"

/* session_open, with the checks and the settings that concern this whole process. */
MUST_CHECK int front_open(const struct policy *policy, enum session_kind kind, struct session **session,
                          struct error *error);
/* Adds what the last sweep has to tell about this workspace, once. Accepts a NULL session. */
void front_add_notice(const struct session *session, struct result *result);
/* session_close. Once a day it also starts a sweep of the state directory, and does not wait for it. */
void front_close(struct session *session);
