/* A failing function returns a negative errno and fills one of these. It prints nothing: its caller decides
 * what to show. */
#pragma once

#include "base/macros.h"

struct error {
    int code;          /* positive errno; 0 while nothing failed */
    char step[64];     /* what stile was doing: "mount /proc" */
    char cause[768];   /* what went wrong */
    char remedy[1536]; /* what the operator can do; may be empty */
    char waiver[64];   /* the flags that are a way out, if there are any */
};

/* Both replace the error's content and return a negative errno. error_system takes the code from errno, and
 * adds its text to the cause. */
#define error_set(error, code, step, ...) error_negative(error_fill(error, code, 0, step, __VA_ARGS__))
#define error_system(error, step, ...) error_negative(error_fill(error, 0, 1, step, __VA_ARGS__))
/* Like error_system, for a negative errno that a function returned. */
#define error_from(error, negative, step, ...) \
    error_negative(error_fill(error, -(negative), 1, step, __VA_ARGS__))
/* Adds the remedy to an error that is already set, and returns its negative errno. */
#define error_remedy(error, ...) error_negative(error_fill_remedy(error, __VA_ARGS__))

/* Ends the remedy with the offer of a waiver, and what the operator `loses` by it. Returns the negative
 * errno. */
#define error_offer(error, waiver, loses) error_negative(error_fill_offer(error, waiver, loses))
/* Makes one error of two, so that the operator learns at once of every waiver that is needed. */
void error_merge(struct error *error, const struct error *other);

/* "step: cause. remedy", to be freed. */
char *error_message(const struct error *error);

int error_fill(struct error *error, int code, int describe, const char *step, const char *format, ...)
    PRINTF(5, 6);
int error_fill_remedy(struct error *error, const char *format, ...) PRINTF(2, 3);
int error_fill_offer(struct error *error, const char *waiver, const char *loses);

/* Inline, so that compilers and analysers can see that the result is never a success. */
static inline int error_negative(int code)
{
    return code > 0 ? -code : -1;
}
