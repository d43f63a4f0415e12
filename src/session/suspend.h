/* Stopping this process, as a job of the caller's shell. */
#pragma once

#include <stdbool.h>

struct suspension {
    int signal;       /* SIGTSTP, SIGSTOP, SIGTTIN or SIGTTOU */
    bool whole_group; /* the signal is for this process's group, as one from a terminal is */
    /* Asked again and again while this process is stopped, in a copy of it. True continues this process. */
    bool (*is_needed)(void *context);
    void *context;
};

/* Returns once this process is continued. Returns false, at once, if it did not stop: the kernel drops all
 * these signals but SIGSTOP where no shell could continue it. SIGCONT must be blocked. */
bool suspend_self(const struct suspension *suspension);
