/* Sockets and named pipes lead to processes of the host, and a read-only mount stops neither `connect` nor a
 * write to a pipe. Landlock does not help with pipes where a writable HOME or /tmp lies above them. So those
 * that stile can find are hidden. */
#pragma once

#include "protect/protection.h"

/* How much of the read-only places is searched for named pipes, nearest folders first. */
#define PIPE_SEARCH_FOLDERS 100
#define PIPE_SEARCH_ENTRIES 5000

struct endpoints {
    const struct workspace *workspace;
    bool write, find_sockets, find_pipes;
    struct strv paths;
    struct strv searched; /* the folders that were listed */
    uint64_t stamp;       /* of their times */
};

void endpoints_find(const struct protection_request *request, struct endpoints *endpoints);
/* Whether a search would find the same now. */
bool endpoints_are_current(const struct endpoints *endpoints);
void endpoints_free(struct endpoints *endpoints);
