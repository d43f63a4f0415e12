#include "cli/named/registry.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/path.h"
#include "base/text.h"
#include "cli/options.h"
#include "workspace/stored.h"

#define STEP "find the session"
#define START_STEP "start the session"
#define NAME_LENGTH_MAX 64
#define SOCKET_SUFFIX ".sock"
#define RECORD_SUFFIX ".json"
#define RECORD_SIZE_MAX (64 * KIB)
#define CLAIM_TRIES 16

struct file_name {
    char text[NAME_LENGTH_MAX + 8];
};

static struct file_name file_name(const char *name, const char *suffix)
{
    struct file_name made;
    snprintf(made.text, sizeof made.text, "%s%s", name, suffix);
    return made;
}

int registry_check_name(const char *name, struct error *error)
{
    size_t length = strspn(name, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789._-");
    if (isalnum((unsigned char)name[0]) && !name[length] && length <= NAME_LENGTH_MAX)
        return 0;
    (void)error_set(error, EINVAL, "session name", "\"%.100s\" cannot be one", name);
    return error_remedy(error,
                        "Use up to %d letters, digits, '.', '-' and '_', starting with a letter or digit",
                        NAME_LENGTH_MAX);
}

/* To be freed; NULL, with the error set, without a HOME. */
static char *folder_path(struct error *error)
{
    const char *home = options_home();
    if (!home) {
        (void)error_set(error, EINVAL, STEP, "HOME is not set to an absolute path");
        return NULL;
    }
    AUTO_FREE char *root = stored_root(home);
    return path_join(root, "sessions");
}

static int open_folder(bool make, struct error *error)
{
    AUTO_FREE char *path = folder_path(error);
    if (!path)
        return -EINVAL;
    int r = make ? folder_make(AT_FDCWD, path, 0700) : 0;
    if (r == 0)
        r = fd_open(AT_FDCWD, path, O_PATH | O_DIRECTORY, 0, 0);
    return r < 0 ? error_from(error, r, make ? START_STEP : STEP, "%s", path) : r;
}

/* An address holds only 107 bytes, and the state directory's path may be longer. */
static struct sockaddr_un address_within(int folder, const char *name)
{
    struct sockaddr_un address = {AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/%s" SOCKET_SUFFIX, folder, name);
    return address;
}

static int not_running(const char *name, bool died, struct error *error)
{
    (void)error_set(error, ESRCH, STEP, died ? "the session %s has died" : "no session named %s is running",
                    name);
    return error_remedy(error, "Start it with `stile session start %s POLICY`%s", name,
                        died ? "" : ". An idle one ends by itself");
}

bool registry_peer_is_owner(int socket)
{
    struct ucred peer;
    socklen_t size = sizeof peer;
    return getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 && peer.uid == geteuid();
}

int registry_connect(const char *name, struct error *error)
{
    int r = registry_check_name(name, error);
    AUTO_FREE char *path = r < 0 ? NULL : folder_path(error);
    if (!path)
        return -EINVAL;
    struct sockaddr_un address = {AF_UNIX};
    AUTO_CLOSE int folder = -1;
    /* The plain path is quicker, where it fits. */
    if (snprintf(address.sun_path, sizeof address.sun_path, "%s/%s" SOCKET_SUFFIX, path, name) >=
        (int)sizeof address.sun_path) {
        if ((folder = open_folder(false, error)) < 0)
            return folder == -ENOENT ? not_running(name, false, error) : folder;
        address = address_within(folder, name);
    }
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || TEMP_FAILURE_RETRY(connect(fd, (struct sockaddr *)&address, sizeof address)) < 0)
        return errno == ENOENT || errno == ECONNREFUSED
                   ? not_running(name, errno == ECONNREFUSED, error)
                   : error_system(error, STEP, "cannot connect to %s in %s", name, path);
    if (!registry_peer_is_owner(fd))
        return error_set(error, EPERM, STEP, "the session %s in %s belongs to another user", name, path);
    return fd_take(&fd);
}

/* A process's lock and not a descriptor's: no child inherits it, and the kernel names its holder. */
static int lock_record(int folder, const char *name, int flags)
{
    for (int tries = 0; tries < CLAIM_TRIES; tries++) {
        struct stat status;
        AUTO_CLOSE int fd = fd_open(folder, file_name(name, RECORD_SUFFIX).text, O_RDWR | O_NOFOLLOW | flags,
                                    flags & O_CREAT ? 0600 : 0, 0);
        if (fd < 0 || fcntl(fd, F_SETLK, &(struct flock){.l_type = F_WRLCK}) < 0 || fstat(fd, &status) < 0)
            return fd < 0 ? fd : errno == EACCES ? -EAGAIN : -errno;
        /* Its last holder may have removed it. */
        if (status.st_nlink)
            return fd_take(&fd);
    }
    return -EAGAIN;
}

/* The process that holds the record: 0 if it is in a pid namespace out of sight, and -1 if there is none. */
static pid_t holder_of(int record)
{
    struct flock lock = {.l_type = F_WRLCK};
    return fcntl(record, F_GETLK, &lock) < 0 || lock.l_type == F_UNLCK ? -1 : lock.l_pid;
}

int registry_claim(const char *name, struct registration *registration, struct error *error)
{
    *registration = (struct registration){name, -1, -1, -1};
    int r = registry_check_name(name, error);
    if (r < 0 || (r = registration->folder = open_folder(true, error)) < 0)
        return r;
    r = registration->record = lock_record(registration->folder, name, O_CREAT);
    if (r == -EAGAIN) {
        (void)error_set(error, EEXIST, START_STEP, "a session named %s is already running", name);
        return error_remedy(error, "Choose another name, or end it with `stile session stop %s`", name);
    }
    if (r < 0 || ftruncate(registration->record, 0) < 0)
        return error_from(error, r < 0 ? r : -errno, START_STEP, "cannot make its record");
    unlinkat(registration->folder, file_name(name, SOCKET_SUFFIX).text, 0);
    return 0;
}

int registry_publish(struct registration *registration, const json_t *record, struct error *error)
{
    struct sockaddr_un address = address_within(registration->folder, registration->name);
    AUTO_BUF struct buf text = {0};
    json_add_compact(&text, record);
    int fd = registration->listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof address) < 0 ||
        chmod(address.sun_path, 0600) < 0 || listen(fd, SOMAXCONN) < 0)
        return error_system(error, START_STEP, "cannot listen in the state directory");
    int r = fd_write_all(registration->record, text.data, text.length);
    return r < 0 ? error_from(error, r, START_STEP, "cannot write its record") : 0;
}

static bool holds_name(const struct registration *registration)
{
    struct stat status;
    return fstat(registration->record, &status) == 0 && status.st_nlink;
}

bool registry_is_published(const struct registration *registration)
{
    return holds_name(registration) &&
           faccessat(registration->folder, file_name(registration->name, SOCKET_SUFFIX).text, F_OK, 0) == 0;
}

void registry_withdraw(struct registration *registration)
{
    if (holds_name(registration))
        unlinkat(registration->folder, file_name(registration->name, SOCKET_SUFFIX).text, 0);
    shutdown(registration->listener, SHUT_RDWR);
}

void registry_release(struct registration *registration)
{
    registry_withdraw(registration);
    if (holds_name(registration))
        unlinkat(registration->folder, file_name(registration->name, RECORD_SUFFIX).text, 0);
    fd_close(&registration->listener);
    fd_close(&registration->record);
    fd_close(&registration->folder);
}

static void list_names(int folder, struct strv *names)
{
    AUTO_DIR DIR *listing = folder_open(folder, ".");
    for (struct dirent *entry; listing && (entry = folder_next(listing));) {
        if (!text_ends_with(entry->d_name, RECORD_SUFFIX))
            continue;
        AUTO_FREE char *name = xstrndup(entry->d_name, strlen(entry->d_name) - strlen(RECORD_SUFFIX));
        if (registry_check_name(name, &(struct error){0}) == 0)
            strv_add(names, name);
    }
    strv_sort(names);
}

int registry_list(json_t *records, struct error *error)
{
    AUTO_CLOSE int folder = open_folder(false, error);
    if (folder < 0)
        return folder == -ENOENT ? 0 : folder;
    AUTO_STRV struct strv names = {0};
    list_names(folder, &names);
    STRV_FOREACH (name, &names) {
        AUTO_CLOSE int fd = fd_open(folder, file_name(name, RECORD_SUFFIX).text, O_RDONLY | O_NONBLOCK, 0, 0);
        AUTO_BUF struct buf text = {0};
        pid_t pid = holder_of(fd);
        /* One that is still starting has written nothing yet. */
        AUTO_JSON json_t *stored = pid < 0 || fd_read_all(fd, RECORD_SIZE_MAX, &text) < 0
                                       ? NULL
                                       : json_loadb(buf_text(&text), text.length, 0, NULL);
        if (!json_is_object(stored))
            continue;
        json_t *record = json_pack("{ss si}", "name", name, "pid", (int)pid);
        json_object_update_missing(record, stored);
        json_array_append_new(records, record);
    }
    return 0;
}

static void forget_if_dead(int folder, const char *name)
{
    struct registration dead = {name, fcntl(folder, F_DUPFD_CLOEXEC, 0), lock_record(folder, name, 0), -1};
    registry_release(&dead);
}

int registry_find_process(const char *name, struct error *error)
{
    int r = registry_check_name(name, error);
    AUTO_CLOSE int folder = r < 0 ? r : open_folder(false, error);
    if (folder < 0)
        return folder == -ENOENT ? not_running(name, false, error) : folder;
    AUTO_CLOSE int record = fd_open(folder, file_name(name, RECORD_SUFFIX).text, O_RDONLY | O_NONBLOCK, 0, 0);
    pid_t pid = holder_of(record);
    if (pid == 0)
        return error_set(error, ESRCH, STEP, "the session %s runs in another pid namespace: stop it there",
                         name);
    AUTO_CLOSE int process = pid < 0 ? -1 : (int)syscall(SYS_pidfd_open, pid, 0);
    int code = errno;
    /* Had it ended meanwhile, the number could be another process's. */
    if (pid > 0 && holder_of(record) == pid)
        return process < 0 ? error_from(error, -code, STEP, "cannot open process %d", pid)
                           : fd_take(&process);
    forget_if_dead(folder, name);
    return not_running(name, record >= 0, error);
}

void registry_forget_dead(void)
{
    struct error error;
    AUTO_CLOSE int folder = open_folder(false, &error);
    AUTO_STRV struct strv names = {0};
    if (folder >= 0)
        list_names(folder, &names);
    STRV_FOREACH (name, &names)
        forget_if_dead(folder, name);
}
