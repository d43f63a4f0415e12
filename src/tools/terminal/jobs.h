/* A session's background jobs. Each is waited for by a thread of its own. */
#pragma once

#include <pthread.h>

#include "tools/host.h"
#include "tools/terminal/capture.h"

#define JOBS_RUNNING_MAX 16
/* Beyond this many, the oldest job that has ended is forgotten. */
#define JOBS_MAX 64

struct job {
    /* These never change. */
    int64_t id;
    char *command;
    unsigned capabilities;
    int64_t timeout;
    bool has_pty;
    struct jobs *list;
    const struct tool_host *host;
    struct process *process;
    pthread_t thread;

    unsigned users; /* under the list's lock: the list itself, and each call that holds the job */

    pthread_mutex_t lock; /* for the rest */
    pthread_cond_t changed;
    bool running, unread;
    int stop;    /* written to kill it */
    int signals; /* written when one of the next two is set */
    bool interrupt;
    int64_t grace;      /* before it is killed, or 0 if it is not asked to end */
    int input;          /* does not block; -1 once closed */
    size_t line_length; /* typed at its pty since the last line ended */
    struct capture out, err;
    struct result result; /* once it no longer runs */
};

struct jobs {
    pthread_mutex_t lock;
    struct job *items[JOBS_MAX]; /* oldest first */
    size_t count;
    unsigned running; /* those that are starting too */
    int64_t last_id;
};

void jobs_init(struct jobs *jobs);
/* Starts the command as a job, with input and sinks of its own and captures like `model`. Returns its id, or
 * a negative errno. */
MUST_CHECK int64_t jobs_start(struct tool_call *call, struct command command, const struct capture *model,
                              int64_t timeout, struct error *error);
/* The job with the lowest id from `id` on, or NULL. It stays valid until it is released. */
struct job *jobs_hold_from(struct jobs *jobs, int64_t id);
void job_release(struct job **held);
#define AUTO_JOB AUTO(job_release)
/* Waits for unread output or the job's end, and tells whether either came. It may return early. */
bool job_await_news(struct job *job, int64_t deadline);
/* Asks its processes to end, and kills those that are left after `grace`. With 0 they are killed at once. */
void job_stop(struct job *job, int64_t grace);
/* As Ctrl-C does. */
void job_interrupt(struct job *job);
void jobs_free(struct jobs *jobs);
