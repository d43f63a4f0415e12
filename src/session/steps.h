/* An agent is one long call. Each command of its shell is a step in it: judged, recorded and checkpointed,
 * but run in the agent's own sandbox, which is what confines it. Only the thread that supervises the agent
 * may use these. */
#pragma once

#include "model/command.h"
#include "model/view.h"
#include "session/session.h"

struct steps;
struct step;

/* What sets an agent's run apart from another. */
struct agent_run {
    const char *name;
    const struct view *view;
    const struct strv *environment;
    struct steps *steps;
    struct watch *watch;
};

struct steps *steps_new(struct session *session, const char *name);
void steps_free(struct steps *steps);

/* NULL for a command that may not run, with the reason in `refusal`. */
struct step *steps_begin(struct steps *steps, const char *directory, const char *command,
                         struct strv *refusal);
/* `status` is as wait gives it, or -1 if the shell was killed. Frees the step. */
void steps_end(struct steps *steps, struct step *step, int status, struct strv *notes);
/* To be called often. It checkpoints the agent's own edits, and keeps the user's apart from them. */
void steps_tick(struct steps *steps);

/* For the operator: NAME[:PORT] as for --allow-host, and an absolute path to show read-only. */
MUST_CHECK int steps_allow_host(struct steps *steps, const char *text, struct error *error);
MUST_CHECK int steps_allow_path(struct steps *steps, const char *path, struct error *error);
/* The flags that would have allowed what was refused, or that the operator allowed meanwhile. */
void steps_list_flags(const struct steps *steps, struct strv *flags);

/* For run.c: the agent's process, while it runs, and then NULL. */
struct process;
void steps_attach(struct steps *steps, struct process *process);
