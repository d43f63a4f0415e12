/* The one table of tools, and what the session asks of it. */
#pragma once

#include "tools/host.h"

struct tool;

/* The tool of this name on the policy's surface. Otherwise NULL, and the result says why. */
const struct tool *tool_find(const struct policy *policy, const char *name, struct result *result);
/* Checks the arguments against the tool's schema; an unknown field is an error. */
MUST_CHECK int tool_validate(const struct tool *tool, const json_t *arguments, struct error *error);

/* What a valid call asks for, and how it reads in a prompt and in the audit trail. */
struct tool_intent {
    struct request
        request; /* without `visible` and `exists`; it points into the arguments and the fields below */
    char *directory, *path;
    struct strv words;
    char *summary;   /* the exact command, or "write_file src/a.c" */
    char *preview;   /* for a prompt alone: the diff, content or input, as untrusted lines; or NULL */
    json_t *details; /* the arguments as metadata: no file contents or input */
    bool command;    /* whether it runs a command, so that the call's sandbox does the protecting */
};

MUST_CHECK int tool_describe(const struct tool *tool, const struct tool_call *call,
                             struct tool_intent *intent, struct error *error);
void tool_intent_free(struct tool_intent *intent);
/* Runs an authorized call as its intent described it, and fills its result. */
void tool_run(const struct tool *tool, const struct tool_intent *intent, struct tool_call *call);

struct tool_state *tool_state_new(const struct workspace *workspace);
/* Stops every job, and waits for it. */
void tool_state_free(struct tool_state *state);

/* The surface's tools, in a stable order: objects with name, title, description, inputSchema and annotations.
 */
json_t *tool_list(const struct policy *policy);
