/* Finds out what the kernel is about to make of a path. */
#include "sandbox/mediator/request.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/path.h"
#include "base/resolve.h"
#include "base/text.h"

struct looking {
    struct view_root root;
    bool follow;
};

static int open_in_view(struct view_root root, const char *path)
{
    return root_open(root, path, O_PATH | O_NOFOLLOW);
}

static int look(void *context, const struct walk_step *step, char **target)
{
    const struct looking *looking = context;
    if (path_beneath(step->path, "/proc"))
        return -EXDEV;
    AUTO_CLOSE int fd = step->last && !looking->follow ? -1 : open_in_view(looking->root, step->path);
    *target = fd < 0 ? NULL : resolve_read_link(fd, "");
    return 0;
}

/* The program that a script names, to be freed, or NULL. */
static char *read_interpreter(int file)
{
    struct stat status;
    if (fstat(file, &status) < 0 || !S_ISREG(status.st_mode) || !(status.st_mode & S_IXUSR))
        return NULL;
    AUTO_CLOSE int fd = fd_open(AT_FDCWD, path_of_fd(file).text, O_RDONLY | O_NONBLOCK, 0, 0);
    return fd < 0 ? NULL : file_read_interpreter(fd);
}

static enum path_use judge_write(struct view_root root, const char *path, int file)
{
    struct stat status;
    AUTO_FREE char *folder = path_parent(path);
    AUTO_CLOSE int parent = file < 0 ? open_in_view(root, folder) : -1;
    if (file < 0 && parent < 0)
        return USE_WRITE_MISSING;
    bool is_device = file >= 0 && fstat(file, &status) == 0 && S_ISCHR(status.st_mode);
    return root_is_read_only(root, path, file < 0 ? parent : file) && !is_device ? USE_WRITE_READ_ONLY
                                                                                 : USE_WRITE;
}

/* Returns the path, open, or a negative errno. */
static int observe(const struct request *request, const char *whole, bool follow, bool write)
{
    const struct mediator_settings *settings = request->settings;
    AUTO_FREE char *path = strstr(whole, "..") ? NULL : path_clean("/", whole);
    int file = path ? root_open(settings->root, path, O_PATH) : -ELOOP;
    if (file == -ELOOP) {
        free(TAKE(path));
        if (path_walk(&(struct path_walk){look, &(struct looking){settings->root, follow}}, whole, &path) < 0)
            return -ELOOP;
        file = open_in_view(settings->root, path);
    }
    if (file == -EXDEV)
        return file;
    /* `mkdir -p` tries every folder on the way. */
    if (write && (request->call->action != TRAP_MKDIR || file < 0))
        settings->observer->saw(settings->observer->context, path, judge_write(settings->root, path, file));
    else
        settings->observer->saw(settings->observer->context, path,
                                file == -ENOENT ? USE_READ_MISSING : USE_READ);
    return file;
}

static int observe_operand(const struct request *request, const struct operand *operand, bool follow,
                           bool write)
{
    AUTO_FREE char *start = operand->written[0] ? operand_start(request, operand) : NULL;
    AUTO_FREE char *whole = start ? path_join(start, operand->written) : NULL;
    return whole ? observe(request, whole, follow, write) : -ENOENT;
}

void request_observe(const struct request *request)
{
    enum trapped_action action = request->call->action;
    AUTO_CLOSE int first = observe_operand(request, &request->first, request_follows_last(request),
                                           request_writes(request) && action != TRAP_LINK);
    AUTO_FREE char *interpreter = action == TRAP_EXECUTE && first >= 0 ? read_interpreter(first) : NULL;
    AUTO_CLOSE int second = interpreter           ? observe(request, interpreter, true, false)
                            : request->has_second ? observe_operand(request, &request->second, false, true)
                                                  : -1;
}
