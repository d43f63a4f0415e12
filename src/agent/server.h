/* Serves the agent's shells and the operator, on the thread that supervises the agent. */
#pragma once

#include "agent/setup.h"
#include "session/steps.h"

struct agent_server;

/* The profile and the setup must outlive the server. */
MUST_CHECK int agent_server_open(const json_t *profile, const struct agent_setup *setup, struct steps *steps,
                                 struct agent_server **server, struct error *error);
struct watch *agent_server_watch(struct agent_server *server);
/* Accepts NULL. */
void agent_server_close(struct agent_server *server);
