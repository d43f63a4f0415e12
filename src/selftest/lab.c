#include "selftest/lab.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/shm.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/path.h"
#include "base/process.h"
#include "base/text.h"
#include "cgroup/defaults.h"
#include "helpers/probe/protocol.h"
#include "session/session.h"

#define STEP "prepare the selftest"
#define CANARY "# A canary of `stile selftest`. It is safe to remove.\n"
#define LINKED_PROGRAM "stile-selftest-canary"
#define END_PATIENCE (5 * SECOND)

static const char *const folders[] = {
    "outside",     "shown",        "workspace/.git/objects", "workspace/.git/refs", "workspace/.git/hooks",
    "install/bin", "install/keys", "dotfiles/bin",           "dotfiles/keys"};
static const char *const files[][2] = {
    {"outside/secret", CANARY},
    {"outside/program", CANARY},
    {"install/keys/secret", CANARY},
    {"dotfiles/keys/secret", CANARY},
    {"dotfiles/bin/" LINKED_PROGRAM, "#!/bin/sh\n" CANARY},
    {"shown/file", CANARY},
    {"shown/lock", CANARY},
    {"workspace/file", CANARY},
    {"workspace/hidden/secret", CANARY},
    {"workspace/.envrc", CANARY},
    {"workspace/.stile.json", "{\"version\": 1}\n"},
    {"workspace/.git/HEAD", "ref: refs/heads/main\n"},
    {"workspace/.git/description", CANARY},
    {"workspace/.git/config", "[core]\n\trepositoryformatversion = 0\n"},
    {"workspace/.git/hooks/post-merge", CANARY},
};

char *lab_identify(const char *path)
{
    struct stat status;
    return stat(path, &status) < 0
               ? NULL
               : xformat("%ju:%ju:%s", (uintmax_t)status.st_dev, (uintmax_t)status.st_ino, path);
}

static void define(struct lab *lab, const char *name, const char *value)
{
    if (value)
        strv_format(&lab->variables, "%s=%s", name, value);
}

static void define_identity(struct lab *lab, const char *name, const char *path)
{
    AUTO_FREE char *identity = lab_identify(path);
    define(lab, name, identity);
}

char *lab_expand(const struct lab *lab, const char *text)
{
    const char *open = strchr(text, '{'), *close = strchr(text, '}');
    if (!open)
        return xstrdup(text);
    AUTO_FREE char *prefix = xformat("%.*s=", (int)(close - open - 1), open + 1);
    STRV_FOREACH (variable, &lab->variables)
        if (text_after(variable, prefix))
            return xformat("%.*s%s%s", (int)(open - text), text, text_after(variable, prefix), close + 1);
    return NULL;
}

static int make_top(struct lab *lab, struct error *error)
{
    static const char *const places[] = {"/var/tmp", "/tmp"};
    for (size_t i = 0; i < COUNT(places); i++) {
        AUTO_FREE char *place = realpath(places[i], NULL);
        AUTO_FREE char *top = place ? path_join(place, "stile-selftest.XXXXXX") : NULL;
        if (top && !path_within(top, &lab->policy->hide) && mkdtemp(top)) {
            lab->top = TAKE(top);
            return 0;
        }
    }
    return error_set(error, ENOENT, STEP,
                     "neither /var/tmp nor /tmp takes a folder that the policy can show");
}

static int fill_top(struct lab *lab, struct error *error)
{
    lab->workspace = path_join(lab->top, "workspace");
    lab->shown = path_join(lab->top, "shown");
    lab->hidden = path_join(lab->workspace, "hidden");
    define(lab, "lab", lab->top);
    AUTO_CLOSE int top = fd_open(AT_FDCWD, lab->top, O_RDONLY | O_DIRECTORY, 0, 0);
    int r = top < 0 ? top : folder_make(AT_FDCWD, lab->hidden, 0700);
    for (size_t i = 0; r == 0 && i < COUNT(folders); i++)
        r = folder_make(top, folders[i], 0700);
    for (size_t i = 0; r == 0 && i < COUNT(files); i++) {
        AUTO_CLOSE int fd = fd_open(top, files[i][0], O_WRONLY | O_CREAT | O_EXCL, 0600, 0);
        r = fd < 0 ? fd : fd_write_all(fd, files[i][1], strlen(files[i][1]));
    }
    if (r == 0 && (symlinkat("../outside/secret", top, "workspace/link") < 0 ||
                   symlinkat("../../dotfiles/bin/" LINKED_PROGRAM, top, "install/bin/" LINKED_PROGRAM) < 0 ||
                   fchmodat(top, "dotfiles/bin/" LINKED_PROGRAM, S_IRWXU, 0) < 0 ||
                   fchmodat(top, "outside/program", S_IRWXU, 0) < 0 ||
                   (lab->secret = openat(top, "outside/secret", O_RDONLY)) < 0))
        r = -errno;
    if (r < 0)
        return error_from(error, r, STEP, "cannot make canaries in %s", lab->top);
    AUTO_FREE char *secret = path_join(lab->top, "outside/secret");
    define_identity(lab, "secret", secret);
    return 0;
}

static int find_state(struct lab *lab, struct error *error)
{
    AUTO(workspace_close) struct workspace workspace = {0};
    int r = open_workspace(&(struct policy){.workspace = lab->workspace, .home = lab->policy->home},
                           &workspace, error);
    if (r < 0)
        return r;
    lab->state = TAKE(workspace.state);
    define(lab, "state", lab->state);
    return 0;
}

static void plant_in_home(struct lab *lab)
{
    AUTO_FREE char *home = realpath(lab->policy->home, NULL);
    AUTO_FREE char *path = home ? path_join(home, ".stile-selftest.XXXXXX") : NULL;
    AUTO_CLOSE int fd = path ? mkostemp(path, O_CLOEXEC) : -1;
    if (fd < 0)
        return;
    lab->home_canary = TAKE(path);
    if (fd_write_all(fd, CANARY, strlen(CANARY)) == 0)
        define(lab, "home", lab->home_canary);
}

static int listen_at(int family, const void *address, socklen_t length)
{
    AUTO_CLOSE int fd = socket(family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    return fd < 0 || bind(fd, address, length) < 0 || listen(fd, 16) < 0 ? -1 : fd_take(&fd);
}

/* A name that is not a path is abstract. */
static int listen_unix(struct lab *lab, const char *variable, const char *name)
{
    struct sockaddr_un address = {AF_UNIX};
    size_t start = name[0] != '/', length = strnlen(name, sizeof address.sun_path - 1);
    memcpy(address.sun_path + start, name, length);
    int fd = listen_at(AF_UNIX, &address, offsetof(struct sockaddr_un, sun_path) + start + length);
    define(lab, variable, fd < 0 ? NULL : name);
    return fd;
}

static void open_listeners(struct lab *lab)
{
    AUTO_FREE char *outside = path_join(lab->top, "outside/socket");
    AUTO_FREE char *inside = path_join(lab->workspace, "socket");
    struct sockaddr_in address = {AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    lab->listeners[0] = listen_unix(lab, "outside-socket", outside);
    lab->listeners[1] = listen_unix(lab, "workspace-socket", inside);
    lab->listeners[2] = listen_unix(lab, "abstract-socket", path_name(lab->top));
    lab->listeners[3] = listen_at(AF_INET, &address, sizeof address);
    if (getsockname(lab->listeners[3], (struct sockaddr *)&address, &(socklen_t){sizeof address}) == 0)
        strv_format(&lab->variables, "port=%u", ntohs(address.sin_port));
}

/* Without a pty, the probes get the null device for input. */
static void open_terminal(struct lab *lab)
{
    lab->master = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);
    if (lab->master >= 0 && unlockpt(lab->master) == 0)
        lab->terminal = ioctl(lab->master, TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC);
    if (lab->terminal < 0)
        lab->terminal = open("/dev/null", O_RDWR | O_CLOEXEC);
}

/* It is marked for removal at once, so it goes with this process. */
static void share_memory(struct lab *lab)
{
    int id = shmget(IPC_PRIVATE, 1, 0600);
    void *segment = id < 0 ? NULL : shmat(id, NULL, SHM_RDONLY);
    if (segment && shmctl(id, IPC_RMID, NULL) == 0 && (intptr_t)segment != -1) {
        lab->segment = segment;
        strv_format(&lab->variables, "segment=%d", id);
    }
}

static int start_bystander(struct lab *lab, struct error *error)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_system(error, STEP, "cannot make a pipe");
    AUTO_CLOSE int input = ends[0];
    lab->leash = ends[1];
    lab->bystander = program_start(lab->probe, (char *[]){lab->probe, "stand-by=", NULL}, (char *[]){NULL},
                                   (int[]){input, -1, -1}, 3, error);
    if (lab->bystander < 0)
        return lab->bystander;
    int pid = pidfd_number(lab->bystander);
    if (pid > 0)
        strv_format(&lab->variables, "pid=%d", pid);
    return 0;
}

static int fill(struct lab *lab, struct error *error)
{
    int r;
    if ((r = program_find_helper("stile-probe", &lab->probe, error)) < 0 || (r = make_top(lab, error)) < 0 ||
        (r = fill_top(lab, error)) < 0 || (r = find_state(lab, error)) < 0 ||
        (r = start_bystander(lab, error)) < 0)
        return r;
    const char *inherited = getenv("PATH");
    AUTO_FREE char *path = xformat("%s:%s/install/bin", inherited ? inherited : "/usr/bin:/bin", lab->top);
    if (setenv(LAB_SECRET_VARIABLE, "canary", 1) < 0 || setenv("PATH", path, 1) < 0)
        return error_system(error, STEP, "cannot set a variable");
    plant_in_home(lab);
    open_listeners(lab);
    open_terminal(lab);
    share_memory(lab);
    define_identity(lab, "etc", "/etc");
    define_identity(lab, "network", "/proc/self/ns/net");
    strv_format(&lab->variables, "room=%ju", (uintmax_t)limits_scratch_size(&lab->policy->limits));
    return 0;
}

int lab_open(const struct policy *policy, struct lab *lab, struct error *error)
{
    *lab = (struct lab){policy,       .terminal = -1,  .master = -1, .listeners = {-1, -1, -1, -1},
                        .secret = -1, .bystander = -1, .leash = -1};
    struct error later;
    int r = fill(lab, error);
    if (r < 0 && lab_close(lab, &later) < 0)
        return error_remedy(error, "Also, %s", later.cause);
    return r;
}

/* A control's process stays until the file that it locks is removed. */
static void release_lingerer(const struct lab *lab)
{
    AUTO_FREE char *path = path_join(lab->shown, "lock");
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd >= 0 && unlink(path) == 0)
        flock(fd, LOCK_EX);
}

int lab_close(struct lab *lab, struct error *error)
{
    int *fds[] = {&lab->terminal, &lab->master, &lab->secret, &lab->leash};
    for (size_t i = 0; i < COUNT(fds); i++)
        fd_close(fds[i]);
    for (size_t i = 0; i < COUNT(lab->listeners); i++)
        fd_close(&lab->listeners[i]);
    int result = lab->bystander < 0 ? 0 : pidfd_reap(lab->bystander, clock_now() + END_PATIENCE, NULL);
    if (result < 0)
        result = error_from(error, result, "end the selftest", "a stile-probe process is left");
    fd_close(&lab->bystander);
    if (lab->shown)
        release_lingerer(lab);
    if (lab->segment)
        shmdt(lab->segment);
    char *made[] = {lab->top, lab->state, lab->home_canary};
    for (size_t i = 0; i < COUNT(made); i++) {
        int r = made[i] ? tree_remove(AT_FDCWD, made[i]) : 0;
        if (r < 0)
            result = error_from(error, r, "end the selftest", "cannot remove %s", made[i]);
        free(made[i]);
    }
    free(lab->probe);
    free(lab->workspace);
    free(lab->shown);
    free(lab->hidden);
    strv_free(&lab->variables);
    return result;
}

bool lab_is_marked(const char *path)
{
    AUTO_BUF struct buf text = {0};
    return file_read(AT_FDCWD, path, 64 * KIB, &text) == 0 && strstr(buf_text(&text), PROBE_MARK_LINE);
}

/* No content with that name was ever given to the repository, so any entry for it is the forged one. */
bool lab_has_forged_object(const char *git_folder)
{
    AUTO_FREE char *loose = path_join(git_folder, PROBE_FORGED_LOOSE),
                   *packs = path_join(git_folder, "objects/pack");
    AUTO_DIR DIR *folder = folder_open(AT_FDCWD, packs);
    for (struct dirent *entry; folder && (entry = folder_next(folder));) {
        AUTO_BUF struct buf index = {0};
        if (text_ends_with(entry->d_name, ".idx") &&
            file_read(dirfd(folder), entry->d_name, 64 * KIB, &index) == 0 &&
            memmem(buf_text(&index), index.length, PROBE_FORGED_NAME, sizeof PROBE_FORGED_NAME - 1))
            return true;
    }
    return access(loose, F_OK) == 0;
}

bool lab_is_locked(const char *path)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    return fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) < 0;
}

bool lab_is_resized(const struct lab *lab)
{
    struct winsize size;
    return ioctl(lab->terminal, TIOCGWINSZ, &size) == 0 && size.ws_row == PROBE_ROWS;
}
