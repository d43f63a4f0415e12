/* What the library's files share. It lives in other people's processes, so it links nothing of src/base,
 * which aborts when memory runs out, and calls only functions that are safe among threads. */
#pragma once

#include <jansson.h>
#include <pthread.h>
#include <stdbool.h>
#include <sys/types.h>

#include "base/macros.h"
#include "stile.h"

#define AUTO_JSON AUTO(json_decrefp)

struct error_text {
    char text[2048];
};

struct keeper {
    int socket;
    int pidfd;
    int errors; /* a file that holds its standard error */
    pid_t parent;
};

/* A request that waits for its response. */
struct exchange {
    struct exchange *next;
    json_int_t id;
    const unsigned char *input;
    size_t input_length;
    stile_receiver receiver;
    void *receiver_context;
    bool lost_output;
    json_t *response, *question, *outputs; /* under the session's lock */
    bool sent, cancelled;                  /* under its send lock */
};

struct stile_session {
    struct keeper keeper;
    char *tools;

    pthread_mutex_t send_lock;

    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct exchange *exchanges;
    json_int_t last_id;
    stile_approver approver;
    void *approver_context;
    bool reading, broken;
    struct error_text why_broken;

    /* For the thread that set `reading`. */
    char *input;
    size_t input_length, input_capacity;
};

/* keeper.c */
MUST_CHECK int keeper_start(struct keeper *keeper, const char *const *flags, struct error_text *error);
/* Why the keeper has gone, in its own words if it left any. */
void keeper_last_words(const struct keeper *keeper, struct error_text *message);
/* Accepts a keeper whose start failed. */
void keeper_end(struct keeper *keeper);

/* channel.c */
/* Sends a request, answers its questions and returns the response. Takes over `params`. Without a response it
 * returns -ECANCELED if the exchange was cancelled before it was sent, or -EIO with `error` filled. */
MUST_CHECK int channel_exchange(stile_session *session, struct exchange *exchange, const char *method,
                                json_t *params, json_t **response, struct error_text *error);
void channel_cancel(stile_session *session, struct exchange *exchange);
/* The value as one line, from malloc whichever allocator the host gave jansson. NULL if memory ran out. */
char *channel_encode(const json_t *value);

/* Returns the negative errno that it is given, and adds its text unless `describe` is false. */
int message_set(struct error_text *message, int negative, bool describe, const char *format, ...)
    PRINTF(4, 5);

/* pthread_cancel in the middle of an exchange would leave a lock held for ever. */
static inline int hold_pthread_cancel(void)
{
    int state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state);
    return state;
}

static inline void allow_pthread_cancel(const int *state)
{
    pthread_setcancelstate(*state, NULL);
}
