/* The calls that only the kernel can do in the thread itself: execve, chdir, a watch, and an O_PATH open.
 * Each goes on if the kernel would find the same file as the view, and is steered to that file otherwise. The
 * command can change the path meanwhile. Landlock judges a program again, and the others read no file's
 * content. */
#include "sandbox/emulation/state.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/nofollow.h"
#include "base/path.h"
#include "base/text.h"

/* What the kernel reads of a script, and how many it follows. */
#define FIRST_LINE_MAX 256
#define INTERPRETERS_MAX 4

/* What the kernel would make of the path as it was written. */
static int stat_on_host(const struct request *request, const struct operand *operand, bool follow,
                        struct stat *status)
{
    const char *written = operand->written;
    AUTO_FREE char *path = written[0] == '/'          ? xstrdup(written)
                           : operand->dir == AT_FDCWD ? xformat("cwd/%s", written)
                                                      : xformat("fd/%d/%s", operand->dir, written);
    return fstatat(thread_folder(request), path, status, follow ? 0 : AT_SYMLINK_NOFOLLOW);
}

static bool is_same(const struct stat *one, const struct stat *other)
{
    return one->st_dev == other->st_dev && one->st_ino == other->st_ino;
}

static bool kernel_finds(const struct request *request, const struct operand *operand, int pin, bool follow)
{
    struct stat shown, found;
    const char *written = operand->written;
    if (!written[0] || operand->unnamed >= 0 || operand->entry->kind >= MAP_DEVICE)
        return true;
    /* The mediator would read these as its own. They end in a link to an open file, or the kernel may find
     * less. */
    if (text_after(written, "/proc/") || text_after(written, "/dev/fd/"))
        return !strstr(written, "/cwd/") && !strstr(written, "/root/");
    return fstat(pin, &shown) == 0 && stat_on_host(request, operand, follow, &found) == 0 &&
           is_same(&shown, &found);
}

/* Only the name of the working directory matters, since the mediator resolves every path from that. */
static bool kernel_finds_namesake(const struct request *request, const struct operand *operand)
{
    struct stat namesake, found;
    AUTO_FREE char *name = map_name(request->emulation->map, operand->path);
    AUTO_CLOSE int fd = text_equal(name, operand->path) ? nofollow_open_entry(AT_FDCWD, name) : -1;
    return fd >= 0 && fstat(fd, &namesake) == 0 && S_ISDIR(namesake.st_mode) &&
           stat_on_host(request, operand, true, &found) == 0 && is_same(&namesake, &found) &&
           faccessat(fd, ".", X_OK, AT_EACCESS) == 0;
}

int emulate_in_place(struct request *request, int pin, bool follow)
{
    const struct operand *operand = &request->first;
    if (kernel_finds(request, operand, pin, follow) ||
        (request->call->action == TRAP_CHDIR && kernel_finds_namesake(request, operand)))
        return LET_PASS;
    return steer(request, operand, NULL, NULL);
}

/* Puts a script's interpreter and its argument before the other words. False for any other file. */
static bool add_interpreter(char *line, struct strv *words)
{
    if (!text_after(line, "#!"))
        return false;
    AUTO_STRV struct strv later = *words;
    size_t length = strcspn(line, "\n");
    while (strchr(" \t", line[length - 1]))
        length--;
    line[length] = '\0';
    char *name = line + 2 + strspn(line + 2, " \t"), *argument = name + strcspn(name, " \t");
    *words = (struct strv){0};
    strv_add_owned(words, xstrndup(name, (size_t)(argument - name)));
    if (*argument)
        strv_add(words, argument + strspn(argument, " \t"));
    strv_add_all(words, &later);
    return true;
}

/* Leaves the line empty if the file cannot be read. */
static int read_start(int pin, char line[static FIRST_LINE_MAX])
{
    struct stat status;
    memset(line, 0, FIRST_LINE_MAX);
    if (fstat(pin, &status) < 0 || !S_ISREG(status.st_mode) ||
        faccessat(pin, "", X_OK, AT_EMPTY_PATH | AT_EACCESS) < 0)
        return -EACCES;
    AUTO_CLOSE int fd = fd_open(AT_FDCWD, path_of_fd(pin).text, O_RDONLY | O_NONBLOCK, 0, 0);
    return fd >= 0 && read(fd, line, FIRST_LINE_MAX - 1) < 0 ? -errno : 0;
}

/* The kernel would look for an interpreter on the host, so where that matters a script's first line is read
 * here. */
static int execute(struct request *request)
{
    struct operand *program = &request->first;
    AUTO_STRV struct strv words = {0};
    bool follow = request_follows_last(request), is_plain = true;
    for (int depth = 0; depth <= INTERPRETERS_MAX; depth++, follow = true) {
        char line[FIRST_LINE_MAX];
        AUTO_CLOSE int pin = operand_reach(request, program, follow, O_PATH);
        int r = pin < 0 ? pin : read_start(pin, line);
        if (r < 0)
            return r;
        if (!depth && program->unnamed >= 0)
            return LET_PASS;
        if (!depth)
            strv_add(&words, program->dir == AT_FDCWD || program->written[0] == '/' ? program->written
                                                                                    : program->path);
        is_plain &=
            kernel_finds(request, program, pin, follow) && program->entry && program->entry->is_runnable;
        if (text_after(line, ELFMAG) && line[EI_CLASS] == ELFCLASS32)
            return emulation_refuse(request, EACCES, "a 32-bit program cannot run");
        bool is_script = add_interpreter(line, &words);
        /* A shell then reads it itself, also where Landlock would not let the kernel look. */
        if (!is_script && !is_plain && line[0] && !text_after(line, ELFMAG))
            return -ENOEXEC;
        if (!is_script)
            return is_plain ? LET_PASS
                            : steer(request, program, path_name(words.items[words.count - 1]),
                                    depth ? &words : NULL);
        if (!words.items[0][0])
            return -ENOEXEC;
        operand_free(program);
        program->dir = AT_FDCWD;
        stpcpy(program->written, words.items[0]);
    }
    return -ELOOP;
}

int emulate_execute(struct request *request)
{
    int r = execute(request);
    /* The thread is about to get other memory, while a parent that used vfork goes on in the old. */
    threads_forget(request->threads);
    return r;
}
