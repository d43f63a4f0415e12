/* Asking the operator on the controlling terminal. */
#include "cli/options.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/signalfd.h>
#include <termios.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/text.h"

static enum answer read_answer(int terminal, const int until[2], bool session_choice)
{
    char line[256];
    struct pollfd events[] = {{terminal, POLLIN}, {until[0], POLLIN}, {until[1], POLLIN}};
    if (TEMP_FAILURE_RETRY(poll(events, COUNT(events), -1)) < 0 || events[1].revents || events[2].revents)
        return ANSWER_NOBODY;
    ssize_t got = TEMP_FAILURE_RETRY(read(terminal, line, sizeof line - 1));
    line[got < 0 ? 0 : got] = '\0';
    char *word = line + strspn(line, " \t");
    word[strcspn(word, " \t\r\n")] = '\0';
    text_make_lower(word);
    if (text_matches_any(word, (const char *const[]){"y", "yes", "o", "once", NULL}))
        return ANSWER_ONCE;
    if (session_choice && text_matches_any(word, (const char *const[]){"s", "session", NULL}))
        return ANSWER_SESSION;
    return ANSWER_NO;
}

static enum answer ask(const struct question *question, const int until[2])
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
    buf_format(&text, "\033[0m\nstile: %s\n%s%sIt wants to: %s\nAllow? [y] %s%s, [N] no: ", question->subject,
               detail, detail[0] && !text_ends_with(detail, "\n") ? "\n" : "", question->access,
               question->lasts ? "for this session" : "once",
               question->session_choice ? ", [s] for this session" : "");
    enum answer answer = ANSWER_NOBODY;
    if (tcsetattr(terminal, TCSAFLUSH, &cooked) == 0 && fd_write_all(terminal, text.data, text.length) == 0)
        answer = read_answer(terminal, until, question->session_choice);
    tcsetattr(terminal, TCSADRAIN, &found);
    return answer;
}

static enum answer confirm(void *cancel_fd, const struct question *question)
{
    return ask(question, (const int[]){*(int *)cancel_fd, -1});
}

static sigset_t ending_signals(void)
{
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT};
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < COUNT(numbers); i++)
        sigaddset(&set, numbers[i]);
    return set;
}

static enum answer confirm_unless_signalled(void *context, const struct question *question)
{
    struct caller *caller = context;
    sigset_t ending = ending_signals(), before;
    pthread_sigmask(SIG_BLOCK, &ending, &before);
    /* While a command runs they are blocked already, and are its own. */
    AUTO_CLOSE int signals = sigismember(&before, SIGINT) ? -1 : signalfd(-1, &ending, SFD_CLOEXEC);
    enum answer answer = confirm(&signals, question);
    if (poll(&(struct pollfd){signals, POLLIN}, 1, 0) > 0)
        caller->cancel_fd = fd_take(&signals);
    else
        pthread_sigmask(SIG_SETMASK, &before, NULL);
    return answer;
}

void terminal_caller_open(struct caller *caller)
{
    *caller = (struct caller){confirm_unless_signalled, caller, -1};
}

void terminal_caller_close(struct caller *caller)
{
    if (caller->cancel_fd < 0)
        return;
    fd_close(&caller->cancel_fd);
    terminal_deliver_signals();
}

struct caller terminal_caller_until(int *cancel_fd)
{
    return (struct caller){confirm, cancel_fd, *cancel_fd};
}

enum answer terminal_ask(const struct question *question, int until, bool *interrupted)
{
    sigset_t ending = ending_signals(), before;
    pthread_sigmask(SIG_BLOCK, &ending, &before);
    AUTO_CLOSE int signals = signalfd(-1, &ending, SFD_CLOEXEC);
    enum answer answer = ask(question, (const int[]){signals, until});
    *interrupted = poll(&(struct pollfd){signals, POLLIN}, 1, 0) > 0;
    if (!*interrupted)
        pthread_sigmask(SIG_SETMASK, &before, NULL);
    return answer;
}

int terminal_choose(const char *question, const char *const *choices, int usual)
{
    AUTO_CLOSE int terminal = open("/dev/tty", O_RDWR | O_CLOEXEC | O_NOCTTY);
    while (terminal >= 0 && tcflush(terminal, TCIFLUSH) == 0 &&
           fd_write_all(terminal, question, strlen(question)) == 0) {
        char line[256] = "";
        if (TEMP_FAILURE_RETRY(read(terminal, line, sizeof line - 1)) <= 0)
            break;
        const char *word = line + strspn(line, " \t-");
        size_t length = strcspn(word, " \t\r\n");
        int found = length ? -1 : usual, count = !length;
        for (int i = 0; length && choices[i]; i++)
            if (strncasecmp(choices[i], word, length) == 0 || (length == 1 && word[0] == '1' + i))
                found = i, count++;
        if (count == 1)
            return found;
    }
    return -1;
}

void terminal_deliver_signals(void)
{
    sigset_t ending = ending_signals();
    fflush(stdout);
    pthread_sigmask(SIG_UNBLOCK, &ending, NULL);
}
