/* Turns what a program drew for a terminal into plain lines, as it streams. Escape sequences and control
 * characters go, CRLF becomes LF, and of a line that was redrawn only the last version stays. */
#pragma once

#include "base/buf.h"
#include "model/command.h"

/* Redraws reach back over at most this many bytes, which is also all that a filter holds. */
#define ANSI_FILTER_WINDOW (16 * KIB)

enum ansi_filter_state {
    ANSI_FILTER_TEXT,
    ANSI_FILTER_ESCAPE,
    ANSI_FILTER_CONTROL, /* after ESC [ */
    ANSI_FILTER_STRING,  /* a title, a link or the like */
};

/* A zeroed one is ready. */
struct ansi_filter {
    struct buf recent; /* text that a redraw may still replace */
    size_t line;       /* where its last line starts */
    enum ansi_filter_state state;
    unsigned parameter, sequence_length;
    unsigned rows_up; /* how far the cursor was moved up */
    bool returned;    /* the cursor is back at the start of the line */
};

/* However the input is split, the same text comes out. */
void ansi_filter_write(struct ansi_filter *ansi_filter, const char *bytes, size_t length,
                       const struct sink *into);
/* Passes on all that is held back, but for an unfinished character if the stream is ongoing. */
void ansi_filter_flush(struct ansi_filter *ansi_filter, bool ongoing, const struct sink *into);
void ansi_filter_free(struct ansi_filter *ansi_filter);
