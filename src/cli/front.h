/* What every command that runs calls does around its session. */
#pragma once

#include "session/run.h"

/* session_open, with the checks and the settings that concern this whole process. */
MUST_CHECK int front_open(const struct policy *policy, enum session_kind kind, struct session **session,
                          struct error *error);
/* session_run_for and session_call. Both add what the last sweep has to tell about this workspace, once. */
void front_run(struct session *session, const struct run_request *request, const struct run_peer *peer,
               const struct caller *caller, struct result *result);
void front_call(struct session *session, const char *tool, const json_t *arguments,
                const struct caller *caller, struct result *result);
/* session_close. Once a day it also starts a sweep of the state directory, and does not wait for it. */
void front_close(struct session *session);
/* The status with which stile exits after a command. */
int front_exit_status(const struct result *result);
