/* A failing function returns a negative errno and fills one of these. It prints nothing: its caller decides
 * what to show. */
#pragma once

#include "base/macros.h"

struct error {
    int code;         /* positive errno; 0 while nothing failed */
    char step[64];    /* what stile was doing: "mount /proc" */
    char cause[768];  /* what went wrong */
    char remedy[512]; /* what the operator can do; may be empty */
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

/* "step: cause. remedy", to be freed. */
char *error_message(const struct error *error);

int error_fill(struct error *error, int code, int describe, const char *step, const char *format, ...)
    PRINTF(5, 6);
int error_fill_remedy(struct error *error, const char *format, ...) PRINTF(2, 3);

/* Inline, so that compilers and analysers can see that the result is never a success. */
static inline int error_negative(int code)
{
    return code > 0 ? -code : -1;
}
