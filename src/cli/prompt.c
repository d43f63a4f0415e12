/* Asking the operator on the controlling terminal. */
#include "cli/options.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <termios.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/text.h"

static enum answer read_answer(int terminal, const int *cancel_fd, bool session_choice)
{
    char line[256];
    struct pollfd events[] = {{terminal, POLLIN}, {cancel_fd ? *cancel_fd : -1, POLLIN}};
    if (TEMP_FAILURE_RETRY(poll(events, COUNT(events), -1)) < 0 || events[1].revents)
        return ANSWER_NOBODY;
    ssize_t got = TEMP_FAILURE_RETRY(read(terminal, line, sizeof line - 1));
    line[got < 0 ? 0 : got] = '\0';
    char *word = line + strspn(line, " \t");
    word[strcspn(word, " \t\r\n")] = '\0';
    for (char *letter = word; *letter; letter++)
        *letter = (char)tolower((unsigned char)*letter);
    if (text_matches_any(word, (const char *const[]){"y", "yes", "o", "once", NULL}))
        return ANSWER_ONCE;
    if (text_matches_any(word, (const char *const[]){"s", "session", NULL}))
        return session_choice ? ANSWER_SESSION : ANSWER_ONCE;
    return ANSWER_NO;
}

static enum answer confirm(void *cancel_fd, const struct question *question)
{
    struct termios found;
    AUTO_CLOSE int terminal = open("/dev/tty", O_RDWR | O_CLOEXEC | O_NOCTTY);
    if (terminal < 0 || tcgetpgrp(terminal) != getpgrp() || tcgetattr(terminal, &found) < 0)
        return ANSWER_NOBODY;
    /* A running command may have it raw. What was typed before the question is dropped: it is no answer. */
    struct termios cooked = found;
    cooked.c_lflag |= ICANON | ECHO | ISIG;
    cooked.c_iflag |= ICRNL;
    cooked.c_oflag |= OPOST | ONLCR;
    AUTO_BUF struct buf text = {0};
    const char *detail = question->detail ? question->detail : "";
    buf_format(&text,
               "\033[0m\nstile: %s\n%s%sIt wants to: %s\nAllow? [y] once%s, [N] no: ", question->subject,
               detail, detail[0] && !text_ends_with(detail, "\n") ? "\n" : "", question->access,
               question->session_choice ? ", [s] for this session" : "");
    enum answer answer = ANSWER_NOBODY;
    if (tcsetattr(terminal, TCSAFLUSH, &cooked) == 0 && fd_write_all(terminal, text.data, text.length) == 0)
        answer = read_answer(terminal, cancel_fd, question->session_choice);
    tcsetattr(terminal, TCSADRAIN, &found);
    return answer;
}

struct caller terminal_caller(void)
{
    return (struct caller){.confirm = confirm, .cancel_fd = -1};
}

struct caller terminal_caller_until(int *cancel_fd)
{
    return (struct caller){confirm, cancel_fd, *cancel_fd};
}
