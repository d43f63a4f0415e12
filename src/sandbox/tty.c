#include "sandbox/tty.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"

/* What comes after that is echoed only once the command reads. */
#define PTY_INPUT_MAX 4095
#define KEYS_PATIENCE SECOND
#define SLAVE_FLAGS (O_RDWR | O_NOCTTY | O_CLOEXEC)

int pty_open(int root, int *inside)
{
    AUTO_CLOSE int master = fd_open(root, "dev/ptmx", O_RDWR | O_NOCTTY, 0, RESOLVE_IN_ROOT);
    if (master < 0 || ioctl(master, TIOCSPTLCK, &(int){0}) < 0 ||
        (*inside = ioctl(master, TIOCGPTPEER, SLAVE_FLAGS)) < 0)
        return master < 0 ? master : -errno;
    return fd_take(&master);
}

int tty_open(struct tty *tty, int root, int stream, bool keys)
{
    tty->stream = stream;
    tty->may_read = keys || stream == STDIN_FILENO;
    if ((tty->master = pty_open(root, &tty->slave)) < 0) {
        errno = -tty->master;
        return -1;
    }
    if (tcgetattr(stream, &tty->original) < 0)
        return -1;
    tty->given = tty->original;
    tty->is_shared = stream != STDIN_FILENO || !isatty(STDOUT_FILENO);
    if (tty->is_shared) {
        /* The caller's terminal goes on doing that, for all of the pipeline. */
        tty->given.c_oflag &= ~(tcflag_t)OPOST;
        if ((tty->probe = ioctl(tty->master, TIOCGPTPEER, SLAVE_FLAGS | O_NONBLOCK)) < 0)
            return -1;
    }
    return tcsetattr(tty->slave, TCSANOW, &tty->given);
}

enum terminal_place tty_place(const struct tty *tty)
{
    pid_t group = tty->stream < 0 ? -1 : tcgetpgrp(tty->stream);
    return group < 0 ? PLACE_NONE : group == getpgrp() ? PLACE_FOREGROUND : PLACE_BACKGROUND;
}

static bool same_modes(const struct termios *a, const struct termios *b)
{
    return a->c_iflag == b->c_iflag && a->c_oflag == b->c_oflag && a->c_lflag == b->c_lflag &&
           memcmp(a->c_cc, b->c_cc, sizeof a->c_cc) == 0;
}

/* The modes may have changed while another job had the terminal. A command that set none of its own gets
 * them. */
static void adopt_modes(struct tty *tty)
{
    struct termios now, inside;
    if (tcgetattr(tty->stream, &now) < 0 || same_modes(&now, &tty->original))
        return;
    if (!tty->is_shared && tcgetattr(tty->slave, &inside) == 0 && same_modes(&inside, &tty->original))
        tcsetattr(tty->slave, TCSANOW, &now);
    tty->original = now;
}

/* Readers of a terminal take turns, so even a read of nothing fails while another one waits. */
static bool has_reader(const struct tty *tty)
{
    return read(tty->probe, &(char){0}, 0) < 0 && errno == EAGAIN;
}

/* A pager may have been quicker than tty_open. Some terminals never echo, as in Emacs. */
static bool is_set_for_another(const struct tty *tty)
{
    struct termios now;
    return tcgetattr(tty->stream, &now) == 0 && !(now.c_lflag & ECHO) &&
           (tty->original.c_lflag & ECHO || !(now.c_lflag & ICANON));
}

/* A command that polls its input cannot be seen to wait, so it gets what the other program leaves. */
static bool keys_lie_unread(struct tty *tty)
{
    int unread = 0;
    ioctl(tty->stream, FIONREAD, &unread);
    tty->unread_since = unread ? tty->unread_since ?: clock_now() : 0;
    return unread && clock_now() > tty->unread_since + KEYS_PATIENCE;
}

static struct termios raw_modes(const struct tty *tty, const struct termios *inside)
{
    struct termios raw = tty->original;
    cfmakeraw(&raw);
    if (!tty->is_shared)
        return raw;
    /* Ctrl-C is for the whole pipeline. A program that draws the screen asks for its own ends of lines. */
    raw.c_lflag |= inside->c_lflag & ISIG;
    if (inside->c_oflag == tty->given.c_oflag)
        raw.c_oflag = tty->original.c_oflag;
    return raw;
}

static void make_raw(struct tty *tty, const struct termios *inside)
{
    struct termios raw = raw_modes(tty, inside);
    if (tty->is_shared && tty->is_raw && same_modes(&raw, &tty->raw))
        return;
    tty->is_raw = tcsetattr(tty->stream, TCSADRAIN, &raw) == 0;
    tty->raw = raw;
}

void tty_follow(struct tty *tty, bool in_question)
{
    struct termios inside;
    /* In the background, setting the terminal would stop this process, and its timeout with it. */
    if (tty->slave < 0 || tty_place(tty) == PLACE_BACKGROUND || tcgetattr(tty->slave, &inside) < 0)
        return;
    /* The question sets the modes back when it is answered. */
    if (in_question) {
        if (!tty->is_shared && !tty->is_raw)
            make_raw(tty, &inside);
        return;
    }
    bool has_own_modes = !same_modes(&inside, &tty->given);
    tty->wants_keys = tty->is_shared &&
                      ((has_own_modes && (tty->may_read || !(inside.c_lflag & ICANON))) || has_reader(tty));
    if (tty->is_shared && !(has_own_modes && tty->may_read)) {
        tty_restore(tty);
    } else {
        if (!tty->is_raw)
            adopt_modes(tty);
        make_raw(tty, &inside);
    }
    tty->is_taken = tty->is_shared && !keys_lie_unread(tty) && !tty->is_raw && is_set_for_another(tty);
}

void tty_expect_echo(struct tty *tty, const char *keys, size_t length)
{
    struct termios inside;
    int unread = 0;
    ioctl(tty->slave, FIONREAD, &unread);
    tty->is_full =
        (tty->is_full && unread) || (size_t)unread + tty->echo.expected.length + length > PTY_INPUT_MAX;
    if (!tty->is_raw && !tty->is_full && tcgetattr(tty->slave, &inside) == 0 && inside.c_lflag & ECHO &&
        (tty->echo.expected.length || poll(&(struct pollfd){tty->master, POLLIN}, 1, 0) == 0))
        echo_expect(&tty->echo, keys, length, inside.c_lflag & ECHOCTL);
}

void tty_pass_size(struct tty *tty)
{
    struct winsize size;
    if (tty->stream < 0 || ioctl(tty->stream, TIOCGWINSZ, &size) < 0 ||
        memcmp(&size, &tty->size, sizeof size) == 0)
        return;
    tty->size = size;
    ioctl(tty->master, TIOCSWINSZ, &size);
}

bool tty_interrupt(const struct tty *tty)
{
    /* Until the command has started, the session's leader has the pty, and blocks all signals. */
    pid_t group = tty->master < 0 ? -1 : tcgetpgrp(tty->master);
    return group > 0 && group != tcgetsid(tty->master) && ioctl(tty->master, TIOCSIG, SIGINT) == 0;
}

void tty_restore(struct tty *tty)
{
    struct termios now;
    /* Another program of the pipeline may have set them since. */
    if (tty->is_raw && tty_place(tty) != PLACE_BACKGROUND &&
        (!tty->is_shared || (tcgetattr(tty->stream, &now) == 0 && same_modes(&now, &tty->raw))))
        tcsetattr(tty->stream, TCSADRAIN, &tty->original);
    tty->is_raw = false;
}

void tty_close_slave(struct tty *tty)
{
    fd_close(&tty->slave);
    fd_close(&tty->probe);
}

void tty_close(struct tty *tty)
{
    tty_restore(tty);
    fd_close(&tty->master);
    buf_free(&tty->echo.expected);
}
