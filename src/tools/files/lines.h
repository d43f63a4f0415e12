/* A window of numbered lines from a text file of any size, in bounded memory. */
#pragma once

#include "tools/files/encoding.h"

/* Bytes of UTF-8: in one window, and of each line in it unless a single line was asked for. */
#define WINDOW_BYTES (36 * KIB)
#define WINDOW_LINE_BYTES 2000

struct window {
    /* What to read. Lines and columns count from 1; the column applies to the first line. */
    int64_t first, column, limit;
    struct text_format format;
    int fd;           /* where the file goes on after `held` */
    struct buf *held; /* its start, which is used up */
    bool complete;    /* `held` is the whole file */
    int64_t deadline; /* see base/clock.h */
    int cancel_fd;

    /* What was found. */
    int64_t shown;  /* lines in the window */
    int64_t total;  /* lines in the file, or -1 if its end was not reached */
    bool more;      /* whether a line follows the window */
    bool unended;   /* the window's last line is the file's, and has no line ending */
    size_t marked;  /* bytes shown as BYTE_MARK */
    size_t invalid; /* characters shown as U+FFFD */
};

/* Appends the lines. Fails with a negative errno, which may be -ETIMEDOUT or -ECANCELED. */
MUST_CHECK int window_read(struct window *window, struct buf *into);
