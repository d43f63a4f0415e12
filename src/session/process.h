/* A call's command, from taking an instance to giving it back. */
#pragma once

#include "session/state.h"

struct process {
    struct session *session;
    struct call *call; /* NULL once a background process has been released */
    unsigned number;
    struct instance *instance;
    bool background, lasting, helper, network, may_run_git;
    bool asked_to_end;
    bool killed; /* a signal ended it, or a process that it left */
    struct network_mark network_mark;
    int64_t opened;         /* by the clock of files */
    struct undo_call *undo; /* a background process's own checkpoint */
    struct supervision supervision;
    struct refusals *refusals; /* NULL unless it is to be explained */
    char *directory;           /* on the host, once it is launched */
    struct strv foreign;       /* see ownership.c */

    struct watch protection_watch, outputs[2];
    struct sink sinks[2];
    struct error breach; /* why its protection ended the call */
};

/* Makes the checkpoint and takes an instance. The process is then launched, or else abandoned. */
MUST_CHECK int process_open(struct call *call, const struct process_request *request,
                            struct process **process, struct error *error);
void process_abandon(struct process *process);

/* Releases the command. Its output goes to `outputs` if that is not NULL, or else to the command's sinks.
 * `terminal` is the stream that is a pty, or -1. On failure, the process is abandoned. */
MUST_CHECK int process_launch(struct process *process, const struct command *command, const int outputs[2],
                              int terminal, struct error *error);
/* The same on a new pty, whose output goes to `command->out`. Sets `typed` to the side that takes input. */
MUST_CHECK int process_launch_on_pty(struct process *process, const struct command *command, int *typed,
                                     struct error *error);
/* See tool_host.signal. */
void process_signal(struct process *process, int signal, int64_t grace);
void process_watch(struct process *process, struct watch *watch);
/* See tool_host.wait. */
void process_wait(struct process *process, int64_t timeout, int cancel_fd, struct result *result);

/* refusals.c: what --explain lists. */

struct refusals *refusals_new(struct process *process);
/* For the mediator of a command whose lookups are trapped. */
const struct path_observer *refusals_observe(struct refusals *refusals);
/* Once the command has ended, and its mediator has stopped. */
void refusals_report(struct refusals *refusals, struct result *result);
/* Accepts NULL. */
void refusals_free(struct refusals *refusals);

/* ownership.c: before and after a command, for the files it names whose group or ACL has no id inside. */

void ownership_find(struct process *process);
void ownership_explain(const struct process *process, struct result *result);

/* mediated.c */

/* The paths that its call may write, as far as the text tells. */
void process_list_targets(const struct process *process, struct strv *paths);
MUST_CHECK int process_release_protected(struct process *process, struct release *exec_args,
                                         struct error *error);

/* process_notes.c */
void process_explain(struct process *process, struct result *result);
/* Once its edits are held. */
void process_explain_unseen(const struct process *process, struct result *result);
