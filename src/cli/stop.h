/* Requests to stop, as a descriptor. */
#pragma once

#include "base/error.h"

/* Blocks SIGTERM, SIGINT and SIGHUP, but for those that the parent had ignored, and ignores SIGPIPE. Returns
 * a descriptor that stays readable once one has arrived. To be called before any thread starts. */
MUST_CHECK int stop_watch(struct error *error);
/* 128 plus the number of the signal that arrived, or `otherwise`. */
int stop_status(int stop_fd, int otherwise);
