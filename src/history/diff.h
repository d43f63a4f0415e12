/* Unified diffs for people to read: control characters are made visible. */
#pragma once

#include "base/buf.h"

/* Past this many added and removed lines, a changed region is shown as replaced whole. */
#define DIFF_EDITS_MAX 2000

struct diff_text {
    const char *bytes;
    size_t length;
};

/* Appends the hunks, with three lines of context. */
void diff_add(struct buf *into, struct diff_text before, struct diff_text after);
