/* A call's command, from taking an instance to giving it back. */
#pragma once

#include "session/state.h"

struct process {
    struct session *session;
    struct call *call; /* NULL once a background process has been released */
    unsigned number;
    struct instance *instance;
    bool background, helper, network, may_run_git;
    bool killed; /* a signal ended it, or a process that it left */
    struct network_mark network_mark;
    struct undo_call *undo; /* a background process's own checkpoint */
    struct supervision supervision;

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
void process_watch(struct process *process, struct watch *watch);
/* See tool_host.wait. */
void process_wait(struct process *process, int64_t timeout, int cancel_fd, struct result *result);
