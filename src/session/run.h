/* What the command line needs of a session, beyond session.h. */
#pragma once

#include "sandbox/streams.h"
#include "session/session.h"

/* What a caller in another process gives a command. All the descriptors become the session's. */
struct run_wiring {
    int inside[3]; /* as streams_inside and streams_terminal give them */
    int terminal;
    int signals; /* each byte from it is the number of a signal for the command; each to it, of one that
                    stopped it */
};

/* A caller of `stile run` in another process, which relays its own streams and catches its own signals. */
struct run_peer {
    const char *directory;          /* absolute */
    const char *written;            /* the same as its PWD has it, or NULL */
    const struct strv *environment; /* NAME=VALUE, on top of the session's */
    int umask;                      /* or -1 for the session's */
    /* Called once the sandbox is ready. It returns when the caller gives up. */
    int (*connect)(void *context, const struct streams_request *request, struct run_wiring *wiring,
                   struct error *error);
    void *context;
};

/* session_run, for such a caller, or with NULL for this process. Any number of peers may run at once. */
void session_run_for(struct session *session, const struct run_request *request, const struct run_peer *peer,
                     const struct caller *caller, struct result *result);
/* Starts now what every sandbox needs. A failure is kept for the calls to report. */
void session_set_up(struct session *session);
/* Does now what the first call would do: fails unless a real command can be confined. */
MUST_CHECK int session_prove(struct session *session, struct error *error);
bool session_has_jobs(struct session *session);
const struct workspace *session_workspace(const struct session *session);
/* The value that commands start with, or NULL. */
const char *session_variable(const struct session *session, const char *name);
/* The host's paths that commands see. */
const struct strv *session_visible(const struct session *session);
const char *session_shell(const struct session *session);
