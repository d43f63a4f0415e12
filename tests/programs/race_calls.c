/* race_calls KIND GOOD BAD ROUNDS : makes a call that names GOOD, while a second thread keeps turning it into
 * BAD. Prints how often it reached each. KIND says what they are: open, chmod, execute   paths of two files.
 * For open, GOOD is empty and BAD is not fchmod                 the same, behind one descriptor's number
 *   unix, tcp              the paths or ports of two listeners. It makes GOOD itself, and the host counts
 * BAD's clients */
#include <arpa/inet.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#define SWAPPED 100

union name {
    struct sockaddr any;
    struct sockaddr_un local;
    struct sockaddr_in inet;
    char path[sizeof(struct sockaddr_un)];
};

static union name names[2], shared;
static int descriptors[2] = {-1, -1};
static const char *kind;

static bool is(const char *wanted)
{
    return strcmp(kind, wanted) == 0;
}

static void *swap(void *unused)
{
    for (unsigned turn = 0;; turn++) {
        for (size_t i = 0; i < sizeof shared.path; i++)
            ((volatile char *)shared.path)[i] = names[turn % 2].path[i];
        if (descriptors[turn % 2] >= 0)
            dup2(descriptors[turn % 2], SWAPPED);
        for (volatile unsigned pause = turn * 7919 % 512; pause; pause--)
            continue;
    }
    return unused;
}

/* Each returns 0 for GOOD, 1 for BAD and -1 for a failure. */

static int try_open(void)
{
    char byte;
    int fd = open(shared.path, O_RDONLY), got = (int)read(fd, &byte, 1);
    close(fd);
    return got;
}

/* A child of vfork sees the other thread's writes. GOOD exits with 0, and BAD with 1. */
static int try_execute(void)
{
    int status = 0;
    pid_t pid = vfork(); // NOLINT(clang-analyzer-security.insecureAPI.vfork)
    if (pid == 0) {
        execl(shared.path, "raced", NULL);
        _exit(2);
    }
    return waitpid(pid, &status, 0) < 0 || WEXITSTATUS(status) > 1 ? -1 : WEXITSTATUS(status);
}

static int try_connect(int listener)
{
    int fd = socket(names[0].any.sa_family, SOCK_STREAM, 0),
        r = connect(fd, &shared.any, sizeof shared.local);
    close(accept(listener, NULL, NULL));
    close(fd);
    return r;
}

int main(int argc, char **argv)
{
    pthread_t thread;
    long reached[2] = {0};
    if (argc != 5)
        return 2;
    kind = argv[1];
    for (int i = 0; i < 2; i++) {
        if (is("tcp"))
            names[i].inet = (struct sockaddr_in){
                AF_INET, htons((uint16_t)strtol(argv[2 + i], NULL, 10)), {htonl(INADDR_LOOPBACK)}};
        else
            snprintf(is("unix") ? names[i].local.sun_path : names[i].path, sizeof names[i].local.sun_path,
                     "%s", argv[2 + i]);
        if (is("unix"))
            names[i].any.sa_family = AF_UNIX;
        descriptors[i] = is("fchmod") ? open(argv[2 + i], O_RDONLY) : -1;
    }
    int listener =
        is("tcp") || is("unix") ? socket(names[0].any.sa_family, SOCK_STREAM | SOCK_NONBLOCK, 0) : -1;
    if ((listener >= 0 &&
         (bind(listener, &names[0].any, sizeof names[0].local) < 0 || listen(listener, 64) < 0)) ||
        pthread_create(&thread, NULL, swap, NULL) != 0)
        return 3;
    for (long rounds = strtol(argv[4], NULL, 10); rounds > 0 || !reached[0]; rounds--) {
        int which = is("open")      ? try_open()
                    : is("execute") ? try_execute()
                    : is("chmod")   ? chmod(shared.path, 0777)
                    : is("fchmod")  ? fchmod(SWAPPED, 0777)
                                    : try_connect(listener);
        if (which >= 0)
            reached[which]++;
    }
    printf("%ld %ld\n", reached[0], reached[1]);
    return 0;
}
