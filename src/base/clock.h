/* Monotonic time, in microseconds. A deadline is such a time; 0 is none. */
#pragma once

#include <limits.h>
#include <stdbool.h>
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

/* Adds a file's time to a number that is to change whenever the file does. A second change within this tick
 * could leave the time as it is, so the number is then one that never comes again. */
static inline uint64_t clock_add_to_stamp(uint64_t stamp, int64_t changed, int64_t now)
{
    bool is_fresh = changed >= now && changed - now < NANOSECONDS;
    return stamp * 31 + (uint64_t)(is_fresh ? clock_now() : changed);
}
