/* The caller's terminal and the pty that stands for it inside: their modes, and which of them edits a line.
 *
 * A command whose input and output are both the terminal has it to itself. Any other shares it with the rest
 * of its pipeline. The terminal then edits and echoes lines as usual, and is raw only while the command has
 * changed the pty's modes, as a pager or a prompt for a password does. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/ioctl.h>
#include <termios.h>

#include "base/macros.h"
#include "sandbox/echo.h"

enum terminal_place {
    PLACE_NONE, /* no stream is this process's controlling terminal */
    PLACE_FOREGROUND,
    PLACE_BACKGROUND,
};

struct tty {
    int stream; /* the first of the caller's that is a terminal, or -1 */
    int master, slave;
    int probe;      /* the slave once more, and non-blocking, if the terminal is shared */
    bool is_shared; /* nothing tells when its command wants keys, so tty_follow is to be called often */
    bool may_read, wants_keys;
    bool is_taken; /* another program has set the caller's terminal for a password or a pager */
    bool is_full;  /* the pty may have more unread input than it has echoed */
    bool is_raw;   /* the caller's terminal passes keys on one by one */
    struct termios original, raw; /* its modes before that, and since */
    struct termios given;         /* the pty's, but for the command's changes */
    int64_t unread_since;         /* the caller's terminal has had keys; 0 if it has none */
    struct winsize size;
    struct echo echo;
};

#define TTY_NONE ((struct tty){-1, -1, -1, -1})

/* Makes a pty in the view with this root. Returns its master, or a negative errno, and sets `inside` to its
 * other side. */
MUST_CHECK int pty_open(int root, int *inside);

/* Without `keys`, only a terminal that is standard input is read. On failure it sets errno and returns -1,
 * and the tty must still be closed. */
MUST_CHECK int tty_open(struct tty *tty, int root, int stream, bool keys);
enum terminal_place tty_place(const struct tty *tty);
/* Sets the caller's modes as the command needs them now, unless a question has the terminal. */
void tty_follow(struct tty *tty, bool in_question);
/* For keys that are about to be passed on to a shared terminal's pty. */
void tty_expect_echo(struct tty *tty, const char *keys, size_t length);
/* If it has changed. */
void tty_pass_size(struct tty *tty);
/* As Ctrl-C would on the pty. False if that has no command yet. */
bool tty_interrupt(const struct tty *tty);
void tty_restore(struct tty *tty);
/* With no slave left, reading the master gives all that was written, and then fails. */
void tty_close_slave(struct tty *tty);
void tty_close(struct tty *tty);
