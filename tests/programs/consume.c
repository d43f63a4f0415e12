/* Bounded loads, which end by themselves even where no limit holds.
 *
 *     consume memory MIB       touches that much memory, printing how far it has come
 *     consume tasks COUNT      forks until refused or COUNT children live, and prints how many did
 *     consume cpu LOOPS MS     spins in LOOPS processes for MS of wall time, and prints the share of a core
 * they got
 *
 * With a further argument, `memory` and `tasks` then print "holding" and keep what they took until input
 * ends. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define MIB (1024L * 1024)

static long milliseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static int take_memory(long size)
{
    for (long taken = 1; taken <= size; taken++) {
        char *block = mmap(NULL, MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (block == MAP_FAILED)
            return 1;
        for (long offset = 0; offset < MIB; offset += 4096)
            block[offset] = 1;
        printf("%ld\n", taken);
    }
    return 0;
}

static int take_tasks(long count)
{
    /* The children live until this process has ended. */
    int life[2];
    long started = 0;
    if (pipe(life) < 0)
        return 1;
    for (pid_t child; started < count && (child = fork()) >= 0; started++)
        if (child == 0) {
            close(life[1]);
            _exit(read(life[0], &child, 1) != 0);
        }
    printf("%ld\n", started);
    return started < count;
}

static int take_cpu(long loops, long duration)
{
    long start = milliseconds();
    for (long i = 0; i < loops; i++)
        if (fork() == 0) {
            while (milliseconds() < start + duration)
                ;
            _exit(0);
        }
    int status, failed = 0;
    while (wait(&status) > 0)
        failed |= status != 0;
    struct rusage used;
    getrusage(RUSAGE_CHILDREN, &used);
    long spent = (used.ru_utime.tv_sec + used.ru_stime.tv_sec) * 1000 +
                 (used.ru_utime.tv_usec + used.ru_stime.tv_usec) / 1000;
    printf("%ld\n", spent * 100 / (milliseconds() - start));
    return failed;
}

int main(int argc, char **argv)
{
    if (argc < 3)
        return 2;
    setvbuf(stdout, NULL, _IONBF, 0);
    long amount = strtol(argv[2], NULL, 10);
    if (strcmp(argv[1], "cpu") == 0)
        return argc == 4 ? take_cpu(amount, strtol(argv[3], NULL, 10)) : 2;
    int status = strcmp(argv[1], "memory") == 0 ? take_memory(amount) : take_tasks(amount);
    if (argc > 3 && puts("holding") >= 0)
        while (getchar() != EOF)
            ;
    return status;
}
