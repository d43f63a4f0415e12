/* A protected file as the file tools see it: with its held edit, if it has one, in its place. */
#pragma once

#include "protect/held.h"
#include "tools/files/place.h"

struct holding {
    struct held_version host, seen;
    bool edited; /* `seen` is a held edit, and not the host's file */
};

/* Steps out of the view, and makes `exists` and `status` those of `seen`. Each function that returns false
 * has refused the call. */
MUST_CHECK bool holding_open(struct tool_path *place, struct holding *holding);
/* Holds a new version, which takes the place of any earlier one. `applied` is whether it is the user's own,
 * and so was put on the host. */
MUST_CHECK bool holding_put(const struct tool_path *place, const struct holding *holding,
                            const struct held_version *edit, bool *applied);
void holding_free(struct holding *holding);
