/* One stream of a command's output, of any length, in bounded memory: its start and its end. */
#pragma once

#include "model/result.h"
#include "tools/terminal/ansi_filter.h"

/* A file for the whole stream. It is opened only once the stream has outgrown its capture. */
struct overflow_file {
    /* Gives a descriptor, which the capture closes, and sets `path`; or a negative errno. */
    int (*open)(struct overflow_file *overflow_file);
    void *context;
    uint64_t limit;
    char path[64]; /* what to call the file in a note */
};

/* Set the first four and zero the rest: `struct capture out = {.limit = 64 * KIB};` */
struct capture {
    size_t limit; /* bytes to keep, 16 or more: a third from the start, the rest from the end */
    bool clean;   /* see ansi_filter.h; this happens before the limit applies */
    struct overflow_file overflow_file;
    bool ongoing; /* with `clean`: more may follow a take, so half a character waits for its rest */

    struct ansi_filter ansi_filter;
    struct buf kept;
    uint64_t total, saved;
    bool overflowed, saving;
    int overflow_fd;
};

/* The capture must stay in place while the sink is in use. */
struct sink capture_sink(struct capture *capture);
void capture_write(struct capture *capture, const char *bytes, size_t length);
/* Appends the stream so far as valid UTF-8, with a line in the place of what was dropped, and returns the
 * count of dropped bytes. A NUL or invalid byte becomes U+FFFD. The capture then starts afresh. */
uint64_t capture_take(struct capture *capture, struct buf *into);
/* The same, with a note on what was dropped from the stream of this name, and where to find it. */
uint64_t capture_take_noted(struct capture *capture, const char *name, struct buf *into, struct strv *notes);
void capture_free(struct capture *capture);
#define AUTO_CAPTURE AUTO(capture_free)

/* For a result whose command has been waited for: fills `out`, `err` and `text` (the output, then the exit
 * code or signal), and sets `dropped_bytes`. */
void capture_fill_result(struct capture *out, struct capture *err, struct result *result);
/* Appends "exit code 1" or "killed by signal 9 (SIGKILL)". */
void capture_add_ending(struct buf *text, const struct result *result);
