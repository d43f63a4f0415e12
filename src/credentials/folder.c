#include "credentials/folder.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/path.h"
#include "workspace/stored.h"

#define STEP "make the session's folder"
#define FOLDER_FLAGS (O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)

static void sweep(DIR *all)
{
    for (struct dirent *entry; (entry = folder_next(all));) {
        AUTO_CLOSE int one = openat(dirfd(all), entry->d_name, FOLDER_FLAGS);
        if (one >= 0 && flock(one, LOCK_EX | LOCK_NB) == 0)
            (void)!tree_remove(dirfd(all), entry->d_name);
    }
}

/* The state directory above keeps other users out. The modes here are for a command that root runs as
 * another. */
int session_folder_open(const struct workspace *workspace, struct session_folder *folder, struct error *error)
{
    AUTO_FREE char *parent = path_join(workspace->state, STORED_SESSIONS),
                   *path = path_join(parent, "XXXXXX");
    int r = folder_make(AT_FDCWD, parent, 0700);
    if (r < 0)
        return error_from(error, r, STEP, "%s", parent);
    /* Its lock keeps another stile from sweeping the new folder before that is locked. */
    AUTO_DIR DIR *all = folder_open(AT_FDCWD, parent);
    if (!all || TEMP_FAILURE_RETRY(flock(dirfd(all), LOCK_EX)) < 0)
        return error_system(error, STEP, "%s", parent);
    sweep(all);
    if (!mkdtemp(path))
        return error_system(error, STEP, "%s", path);
    folder->fd = open(path, FOLDER_FLAGS);
    folder->path = TAKE(path);
    if (folder->fd < 0 || flock(folder->fd, LOCK_EX | LOCK_NB) < 0 || fchmod(folder->fd, 0755) < 0)
        return error_system(error, STEP, "%s", folder->path);
    return 0;
}

int session_folder_create(const struct session_folder *folder, const char *name, struct error *error)
{
    AUTO_CLOSE int fd = openat(folder->fd, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0 || fchmod(fd, 0444) < 0)
        return error_system(error, STEP, "%s/%s", folder->path, name);
    return fd_take(&fd);
}

int session_folder_listen(const struct session_folder *folder, const char *name, struct error *error)
{
    /* The folder's own path may be too long for an address. */
    struct sockaddr_un address = {AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s/%s", path_of_fd(folder->fd).text, name);
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof address) < 0 ||
        fchmodat(folder->fd, name, 0666, 0) < 0 || listen(fd, SOMAXCONN) < 0)
        return error_system(error, STEP, "cannot listen on %s/%s", folder->path, name);
    return fd_take(&fd);
}

void session_folder_close(struct session_folder *folder)
{
    if (!folder->path)
        return;
    (void)!tree_remove(AT_FDCWD, folder->path);
    fd_close(&folder->fd);
    free(TAKE(folder->path));
}
