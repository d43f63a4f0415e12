/* race_writes KIND ROUNDS : writes to harmless names in the working directory, while a second thread keeps
 * turning them into protected ones. KIND is path, link, folder or descriptor. Prints how many writes
 * succeeded. */
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define SWAPPED 100

static volatile char path[32] = "/tmp/plain";
static atomic_bool done;

static void set_path(const char *text)
{
    for (size_t i = 0; i <= strlen(text); i++)
        path[i] = text[i];
}

static void swap_link(const char *target)
{
    if (symlink(target, "/tmp/next") == 0)
        rename("/tmp/next", "/tmp/link");
}

static void *swap(void *kind)
{
    int folders[] = {open("/tmp", O_PATH), open("deep/.vscode", O_PATH), open("plain", O_PATH)};
    char *here = getcwd(NULL, 0), *protected = NULL;
    if (asprintf(&protected, "%s/deep/.vscode", here) < 0)
        abort();
    for (unsigned turn = 0; !done; turn++) {
        if (strcmp(kind, "path") == 0)
            set_path(turn % 3 == 0 ? "/tmp/plain" : turn % 3 == 1 ? "deep/.envrc" : "deep/plains");
        else if (strcmp(kind, "link") == 0)
            swap_link(turn % 2 ? protected : "/tmp");
        else if (strcmp(kind, "descriptor") == 0)
            dup2(folders[turn % 3], SWAPPED);
        else if (rename("plain", "other/.vscode") == 0)
            rename("other/.vscode", "plain");
    }
    free(here);
    free(protected);
    return NULL;
}

int main(int argc, char **argv)
{
    pthread_t thread;
    long written = 0;
    int plain = open("plain", O_PATH);
    if (argc != 3 || pthread_create(&thread, NULL, swap, argv[1]) != 0)
        return 2;
    if (strcmp(argv[1], "path") != 0)
        set_path(strcmp(argv[1], "link") == 0 ? "/tmp/link/tasks.json" : "tasks.json");
    int dir = strcmp(argv[1], "folder") == 0       ? plain
              : strcmp(argv[1], "descriptor") == 0 ? SWAPPED
                                                   : AT_FDCWD;
    for (long rounds = strtol(argv[2], NULL, 10); rounds > 0 || !written; rounds--) {
        int fd = openat(dir, (const char *)path, O_WRONLY | O_CREAT, 0644);
        written += fd >= 0 && write(fd, "planted", strlen("planted")) > 0;
        close(fd);
        if (dir == plain)
            unlinkat(plain, "tasks.json", 0);
    }
    done = true;
    pthread_join(thread, NULL);
    printf("%ld\n", written);
    return 0;
}
