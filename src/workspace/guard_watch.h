/* Wakes a thread when a name comes or goes in any of some folders. */
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "base/strv.h"

struct watch {
    int fd; /* readable after a change; -1 while nothing is watched */
    int *folders;
    size_t count;
    pid_t thread;
};

/* Watches for the calling thread, which must serve no other watch meanwhile. */
MUST_CHECK int watch_start(struct watch *watch, const struct strv *folders, struct error *error);
/* Hands the watch to the calling thread, unless that has it already. */
void watch_claim(struct watch *watch);
void watch_drain(struct watch *watch);
void watch_stop(struct watch *watch);
