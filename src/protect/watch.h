/* Wakes a thread when a name comes or goes in any of some folders. */
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "base/strv.h"

struct folder_watch {
    int fd; /* readable after a change; -1 while nothing is watched */
    int *folders;
    size_t count;
    pid_t thread;
};

/* Watches for the calling thread, which must serve no other watch meanwhile. */
MUST_CHECK int folder_watch_start(struct folder_watch *watch, const struct strv *folders,
                                  struct error *error);
/* Hands the watch to the calling thread, unless that has it already. */
void folder_watch_claim(struct folder_watch *watch);
void folder_watch_drain(struct folder_watch *watch);
void folder_watch_stop(struct folder_watch *watch);
