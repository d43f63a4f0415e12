/* stile-shell: the bash that an agent finds in its sandbox. It has the supervisor judge and record a -c
 * script, runs the real bash on it, and prints the supervisor's notes. See protocol.h. */
#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include "helpers/shell/protocol.h"

/* Set for a step's own processes, whose shells are no steps. */
#define IN_STEP "STILE_STEP"
#define CANNOT_RUN 126

static int fail(const char *what)
{
    dprintf(STDERR_FILENO, "stile: failed: the agent's shell cannot %s: %s\n", what, strerror(errno));
    return CANNOT_RUN;
}

/* NULL unless bash would take its commands from an argument. */
static const char *find_script(char **argv)
{
    bool has_flag = false;
    for (argv++; *argv && strchr("-+", (*argv)[0]) && (*argv)[0]; argv++) {
        const char *word = *argv;
        if (!word[1] || strcmp(word, "--") == 0)
            return has_flag ? argv[1] : NULL;
        has_flag |= word[1] != '-' && strchr(word, 'c');
        bool takes_value =
            word[1] == '-' ? strstr(word, "file") && !strstr(word, "profile") : strpbrk(word, "oO") != NULL;
        argv += takes_value && argv[1];
    }
    return has_flag ? *argv : NULL;
}

/* Sends a message, prints the answer's text, and returns its letter; 0 on failure. */
static char converse(int socket, char *message)
{
    for (size_t done = 0, length = message ? strlen(message) + 1 : 0; done < length;) {
        ssize_t sent = send(socket, message + done, length - done, MSG_NOSIGNAL);
        if (sent < 0)
            break;
        done += (size_t)sent;
    }
    free(message);
    static char answer[SHELL_MESSAGE_MAX];
    for (size_t length = 0; !length || answer[length - 1];) {
        ssize_t got = recv(socket, answer + length, sizeof answer - length, 0);
        errno = got ? errno : ECONNRESET;
        if (got <= 0)
            return 0;
        length += (size_t)got;
    }
    (void)!write(STDERR_FILENO, answer + 1, strlen(answer + 1));
    return answer[0];
}

static int become(char *real, char **argv)
{
    argv[0] = real;
    execv(real, argv);
    return fail("start bash");
}

/* Gemini CLI switches off the system's git settings and every credential helper. In here those are the user's
 * own settings, and the broker's helper. */
static void restore_git_settings(void)
{
    unsetenv("GIT_CONFIG_NOSYSTEM");
    setenv("GIT_CONFIG_SYSTEM", "/etc/gitconfig", 1);
    for (unsigned i = 0;; i++) {
        char name[32];
        snprintf(name, sizeof name, "GIT_CONFIG_KEY_%u", i);
        const char *key = getenv(name);
        if (!key)
            return;
        if (strcmp(key, "credential.helper") == 0)
            setenv(name, "stile.unused", 1);
    }
}

static void prepare_step(const char *real)
{
    char *path = getenv("PATH");
    char *own = path ? strstr(path, SHELL_BIN ":") : NULL;
    if (own)
        memmove(own, own + strlen(SHELL_BIN ":"), strlen(own + strlen(SHELL_BIN ":")) + 1);
    setenv("SHELL", real, 1);
    setenv(IN_STEP, "1", 1);
    restore_git_settings();
}

/* A terminal signals the whole group, so only what a process sent is passed on. */
static int await(pid_t child, const sigset_t *blocked)
{
    for (int status;;) {
        siginfo_t signal;
        if (sigwaitinfo(blocked, &signal) < 0)
            continue;
        if (signal.si_signo != SIGCHLD && signal.si_code != SI_KERNEL)
            kill(child, signal.si_signo);
        if (waitpid(child, &status, WNOHANG) == child)
            return status;
    }
}

static int run_step(int socket, char *real, char **argv)
{
    static const int passed[] = {SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGPIPE};
    sigset_t blocked, before;
    sigemptyset(&blocked);
    for (size_t i = 0; i < sizeof passed / sizeof *passed; i++)
        sigaddset(&blocked, passed[i]);
    (void)signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_BLOCK, &blocked, &before);
    prepare_step(real);
    pid_t child = fork();
    if (child < 0)
        return fail("start bash");
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        sigprocmask(SIG_SETMASK, &before, NULL);
        _exit(become(real, argv));
    }
    int status = await(child, &blocked);
    char *message;
    converse(socket, asprintf(&message, "%c%d", SHELL_END, status) < 0 ? NULL : message);
    if (WIFSIGNALED(status)) {
        (void)signal(WTERMSIG(status), SIG_DFL);
        sigemptyset(&before);
        sigprocmask(SIG_SETMASK, &before, NULL);
        (void)raise(WTERMSIG(status));
    }
    return WEXITSTATUS(status);
}

int main(int argc, char **argv)
{
    static const struct sockaddr_un address = {AF_UNIX, SHELL_FOLDER "/" SHELL_SOCKET_NAME};
    char real[PATH_MAX] = "", directory[PATH_MAX] = "", *message;
    if (argc < 1 || readlink(SHELL_FOLDER "/" SHELL_REAL_NAME, real, sizeof real - 1) < 0) {
        dprintf(STDERR_FILENO, SHELL_PROGRAM ": only an agent that stile confines runs this program\n");
        return 2;
    }
    const char *script = getenv(IN_STEP) ? NULL : find_script(argv);
    if (!script)
        return become(real, argv);
    int supervisor = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (!getcwd(directory, sizeof directory))
        directory[0] = '\0';
    if (supervisor < 0 || connect(supervisor, (const struct sockaddr *)&address, sizeof address) < 0 ||
        asprintf(&message, "%c%zu:%s%s", SHELL_BEGIN, strlen(directory), directory, script) < 0)
        return fail("reach stile");
    char verdict = converse(supervisor, message);
    if (verdict == SHELL_GO)
        return run_step(supervisor, real, argv);
    return verdict == SHELL_OWN ? become(real, argv) : verdict ? CANNOT_RUN : fail("reach stile");
}
