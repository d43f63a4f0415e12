/* Finds the places in a text that come closest to what was not found in it. Pure. */
#pragma once

#include "base/buf.h"

/* Appends up to three, as numbered lines that each say where they first differ; nothing if none is close. It
 * takes time in proportion to the text. */
void near_misses_add(struct buf *into, const char *text, size_t length, const char *wanted);
