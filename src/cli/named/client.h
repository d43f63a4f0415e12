/* One call in a named session. The client loads no policy. It keeps its terminal, files and signals to
 * itself, and relays them exactly as the supervisor of a one-shot run does. */
#pragma once

#include "cli/named/protocol.h"
#include "session/console.h"

struct client {
    struct protocol_reply reply;

    const char *name;
    int socket, channel;
    bool outputs;     /* the command writes to this process's streams */
    bool keys;        /* see streams_request */
    bool interrupted; /* by a signal at a question */
    bool ending;      /* the call was cancelled, or its command was told to end */
    /* While it waits, the client looks at the session once a second. */
    int64_t next_look;
    unsigned looks_stopped, looks_ending;
    struct console console;
    struct watch stops; /* on the channel */
    struct watch **relays;
    pthread_mutex_t pause;
};

/* The client is to be closed either way. */
MUST_CHECK int client_connect(struct client *client, const char *name, struct error *error);
/* Both fill `reply`, and fail if the session gave none. */
MUST_CHECK int client_run(struct client *client, const struct run_request *request, struct error *error);
/* The call is cancelled once `stop_fd` is readable. */
MUST_CHECK int client_call(struct client *client, const char *tool, const json_t *arguments, int stop_fd,
                           struct error *error);
/* A signal that arrived during a question takes effect here. */
void client_close(struct client *client);
