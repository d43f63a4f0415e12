/* An MCP server on a pair of descriptors, for the handshake revisions and the stateless one. */
#pragma once

#include "session/session.h"

struct mcp_options {
    int input, output;
    int stop_fd;         /* readable, and staying so, once the server should end at once; or -1 */
    const json_t *tools; /* as tool_list gives them */
    const char *instructions;
    /* Has session_call's contract, and is called from many threads. */
    void (*call)(void *context, const char *tool, const json_t *arguments, const struct caller *caller,
                 struct result *result);
    void *context;
    bool compact; /* a result has only what a model should read */
};

/* Serves until the input ends or `stop_fd` is readable, and returns once no call is running. It fails if the
 * input cannot be read or the output cannot be written; a client that has gone is no failure. SIGPIPE must be
 * ignored. */
MUST_CHECK int mcp_serve(const struct mcp_options *options, struct error *error);
