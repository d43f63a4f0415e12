/* Monotonic time, in microseconds. A deadline is such a time; 0 is none. */
#pragma once

#include <limits.h>
#include <stdint.h>
#include <time.h>

#define MILLISECOND 1000LL
#define SECOND 1000000LL

static inline int64_t clock_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * SECOND + now.tv_nsec / 1000;
}

/* What poll takes as its timeout for this deadline. */
static inline int clock_poll_timeout(int64_t deadline)
{
    if (!deadline)
        return -1;
    int64_t left = (deadline - clock_now() + MILLISECOND - 1) / MILLISECOND;
    return left < 0 ? 0 : left > INT_MAX ? INT_MAX : (int)left;
}

#define NANOSECONDS 1000000000LL /* in a second */

/* In nanoseconds. No file that changes from now on gets an earlier time. */
static inline int64_t clock_of_files(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME_COARSE, &now);
    return now.tv_sec * NANOSECONDS + now.tv_nsec;
}
