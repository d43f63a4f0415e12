/* From the path that a command wrote to an open file. The path is turned into text without symlinks, and that
 * text is opened through the map, following none. So whatever the command renames or passes meanwhile, what
 * is opened is in the view, at the path that is judged. */
#include "sandbox/emulation/state.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/path.h"
#include "base/resolve.h"
#include "base/text.h"

struct search {
    struct request *request;
    struct operand *operand;
    bool follow;
};

static bool is_open_file(const char *path)
{
    const char *rest = text_after(path, "/proc/");
    return rest && isdigit((unsigned char)rest[0]);
}

/* The mediator would read these two as its own. */
static char *name_self(const struct request *request, const char *path)
{
    bool is_thread = text_equal(path, "/proc/thread-self");
    if (!is_thread && !text_equal(path, "/proc/self"))
        return NULL;
    return is_thread ? xformat("%d/task/%d", thread_process(request), request->thread)
                     : xformat("%d", thread_process(request));
}

char *operand_read_link(const struct request *request, const struct operand *operand, int pin)
{
    char *self = name_self(request, operand->path);
    AUTO_FREE char *target = self ? NULL : resolve_read_link(pin, "");
    if (!self && !target && errno == ENOENT)
        errno = EINVAL;
    return self
               ?: target && target[0] == '/' && is_open_file(operand->path)
                  ? map_name(request->emulation->map, target)
                  : TAKE(target);
}

/* A command can get an O_PATH descriptor for any file of the host's. So one that has lost its name counts
 * only if the view showed it. */
static int take_unnamed(const struct search *search, int *pin, char *real, bool has_other_name)
{
    enum trapped_action action = search->request->call->action;
    struct operand *operand = search->operand;
    struct map_spot spot;
    struct map *map = search->request->emulation->map;
    bool is_shared = text_after(real, "anon_inode:") ||
                     (real[0] != '/' && !text_after(real, "pipe:") && !text_after(real, "socket:"));
    operand->access = is_shared ? ACCESS_CONTENT : ACCESS_ALL;
    if (real[0] == '/' && !text_after(real, "/memfd:")) {
        real[strlen(real) - strlen(UNNAMED_SUFFIX)] = '\0';
        if (map_was_hidden(map, real))
            return -ENOENT;
        operand->path = map_name(map, real);
        AUTO_FREE char *shown =
            map_find(map, operand->path, &spot) < 0 ? NULL : path_clean(spot.entry->real, spot.rest);
        if (!shown || spot.entry->kind >= MAP_DEVICE || !text_equal(shown, real)) {
            free(TAKE(operand->path));
            return -ENOENT;
        }
        operand->entry = spot.entry;
        /* The other name may be a protected one. */
        bool changes_content = action <= TRAP_TRUNCATE || action == TRAP_LINK;
        operand->access =
            spot.entry->is_writable && !(has_other_name && changes_content) ? ACCESS_ALL : ACCESS_READ;
    }
    operand->path = operand->path ?: xstrdup("/proc");
    operand->unnamed = fd_take(pin);
    return -EALREADY;
}

/* A link in a process's folder leads to the open file itself, whatever its text says. */
static int follow_open_file(struct search *search, const struct walk_step *step, char **target)
{
    struct stat status;
    enum operand_access ignored;
    AUTO_CLOSE int folder =
        proc_pin(search->request, path_beneath(step->folder, "/proc"), O_DIRECTORY, &ignored);
    AUTO_CLOSE int pin = folder < 0 ? folder : fd_open(folder, step->name, O_PATH, 0, 0);
    AUTO_FREE char *real =
        pin < 0 || fstat(pin, &status) < 0 ? NULL : resolve_read_link(AT_FDCWD, path_of_fd(pin).text);
    if (!real)
        return pin < 0 ? pin : -errno;
    struct stat named;
    if (real[0] != '/' ||
        (text_ends_with(real, UNNAMED_SUFFIX) && (lstat(real, &named) < 0 || named.st_ino != status.st_ino)))
        return step->last                ? take_unnamed(search, &pin, real, status.st_nlink)
               : S_ISDIR(status.st_mode) ? -ENOENT
                                         : -ENOTDIR;
    /* The file may itself be a symlink. */
    search->follow &= !step->last;
    *target = text_equal(real, "/dev/ptmx") ? xstrdup("/dev/pts/ptmx")
                                            : map_name(search->request->emulation->map, real);
    return 0;
}

static int look_in_proc(struct search *search, const struct walk_step *step, const char *rest, char **target)
{
    enum operand_access ignored;
    if ((*target = name_self(search->request, step->path)))
        return 0;
    AUTO_CLOSE int pin = proc_pin(search->request, rest, O_NOFOLLOW, &ignored);
    if (pin < 0 || !(*target = resolve_read_link(pin, "")) || !is_open_file(step->path))
        return pin < 0 && !step->last ? pin : 0;
    free(TAKE(*target));
    return follow_open_file(search, step, target);
}

static int check_folder(struct map *map, const char *path)
{
    struct map_spot spot;
    struct stat status;
    return !map_link(map, path) && map_find(map, path, &spot) == 0 && spot.entry->kind <= MAP_TEXT &&
                   fstatat(spot.entry->dir, spot.inner, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
                   !S_ISDIR(status.st_mode)
               ? -ENOTDIR
               : 0;
}

static int look(void *context, const struct walk_step *step, char **target)
{
    struct search *search = context;
    struct map *map = search->request->emulation->map;
    struct map_spot spot;
    if (text_equal(step->name, ".."))
        return check_folder(map, step->folder);
    if ((step->last && !search->follow) || text_equal(step->name, "."))
        return 0;
    const char *known = map_link(map, step->path);
    if (known) {
        *target = known[0] ? xstrdup(known) : NULL;
        return 0;
    }
    int r = map_find(map, step->path, &spot);
    if (r < 0 || spot.entry->kind == MAP_TERMINALS)
        return r;
    if (spot.entry->kind == MAP_PROC)
        return look_in_proc(search, step, spot.rest, target);
    errno = ENOENT;
    if (!spot.is_void && (*target = resolve_read_link(spot.entry->dir, spot.inner)))
        return 0;
    return errno == EINVAL || (errno == ENOENT && step->last) ? 0 : -errno;
}

static int reopen(int pin, int flags)
{
    AUTO_CLOSE int owned = pin;
    return pin < 0 || flags & O_PATH ? fd_take(&owned)
                                     : fd_open(AT_FDCWD, path_of_fd(pin).text, flags & ~O_NOFOLLOW, 0, 0);
}

static int pin_special(struct request *request, struct operand *operand, const struct map_spot *spot,
                       int flags)
{
    if (spot->entry->kind == MAP_PROC)
        return proc_pin(request, spot->rest, flags, &operand->access);
    if (spot->entry->kind == MAP_TERMINALS)
        return terminal_pin(request, spot->rest, &operand->access);
    operand->access = ACCESS_CONTENT;
    return request->call->action == TRAP_OPEN && !(request->flags & O_PATH) &&
                   text_equal(operand->path, "/dev/tty")
               ? terminal_pin_controlling(request)
               : map_open(spot, O_PATH | (flags & O_DIRECTORY));
}

static int open_found(struct request *request, struct operand *operand, int flags)
{
    struct map *map = request->emulation->map;
    struct map_spot spot;
    int r = map_find(map, operand->path, &spot);
    if (r < 0) {
        free(TAKE(operand->path));
        return r;
    }
    operand->entry = spot.entry;
    operand->access = spot.entry->is_writable ? ACCESS_ALL : ACCESS_READ;
    operand->is_fixed = spot.is_entry || (spot.holds_entries && spot.entry->is_own);
    operand->is_pinned = spot.holds_entries;
    if (spot.entry->kind >= MAP_DEVICE)
        return reopen(pin_special(request, operand, &spot, flags), flags);
    if (!(flags & O_PATH))
        map_fill(map, &spot);
    return map_open(&spot, flags);
}

/* Most paths have no symlink. -ELOOP for the others. */
static int reach_plain(struct request *request, struct operand *operand, int flags)
{
    AUTO_FREE char *base = operand->written[0] && path_climbs_only_at_start(operand->written)
                               ? operand_start(request, operand)
                               : NULL;
    operand->path = base ? path_clean(base, operand->written) : NULL;
    int fd = base ? open_found(request, operand, flags) : -ELOOP;
    if (fd == -ELOOP)
        free(TAKE(operand->path));
    return fd;
}

static int reach_by_walking(struct request *request, struct operand *operand, const char *bare, bool follow,
                            int flags)
{
    AUTO_FREE char *start = thread_name_start(operand->dir), *reached = NULL;
    /* So that a folder that was removed can still be opened. */
    bare += text_equal(bare, ".");
    if (bare[0] != '/' &&
        faccessat(thread_folder(request), start, F_OK, AT_SYMLINK_NOFOLLOW | AT_EACCESS) < 0)
        return -EBADF;
    AUTO_FREE char *whole =
        bare[0] == '/' ? xstrdup(bare)
                       : xformat("/proc/%d/%s%s%s", request->thread, start, bare[0] ? "/" : "", bare);
    AUTO_FREE char *own = xformat("/proc/%d%s", request->thread, operand->dir == AT_FDCWD ? "" : "/fd");
    struct search search = {request, operand, follow};
    int r = path_walk(&(struct path_walk){look, &search, &(struct strv){&own, 1}}, whole, &reached);
    if (r == -EALREADY)
        return reopen(fcntl(operand->unnamed, F_DUPFD_CLOEXEC, 0), flags);
    if (r < 0)
        return r;
    operand->path = TAKE(reached);
    return open_found(request, operand, flags | (search.follow ? 0 : O_NOFOLLOW));
}

/* The path without its final slashes, to be freed. */
static char *strip(struct operand *operand)
{
    size_t length = strlen(operand->written);
    while (length > 1 && operand->written[length - 1] == '/')
        length--;
    operand->must_be_folder = operand->written[length] == '/';
    return xstrndup(operand->written, length);
}

static bool ends_in_dots(const char *bare)
{
    return text_equal(path_name(bare), ".") || text_equal(path_name(bare), "..");
}

static int reach(struct request *request, struct operand *operand, const char *bare, bool follow, int flags)
{
    if (!bare[0] && !request_names_descriptor(request, operand))
        return -ENOENT;
    follow |= !bare[0] || ends_in_dots(bare);
    flags = (flags & ~O_NOFOLLOW) | (follow ? 0 : O_NOFOLLOW) | (ends_in_dots(bare) ? O_DIRECTORY : 0);
    int fd = reach_plain(request, operand, flags);
    if (fd == -ELOOP)
        fd = reach_by_walking(request, operand, bare, follow, flags);
    if (follow || !operand->path || !operand->entry || !operand->entry->is_always_followed)
        return fd;
    fd_close(&fd);
    free(TAKE(operand->path));
    return reach(request, operand, bare, true, flags);
}

int operand_reach(struct request *request, struct operand *operand, bool follow, int flags)
{
    AUTO_FREE char *bare = strip(operand);
    return reach(request, operand, bare, follow || operand->must_be_folder,
                 flags | (operand->must_be_folder ? O_DIRECTORY : 0));
}

int request_check_hidden(const struct request *request)
{
    struct emulation *emulation = request->emulation;
    unsigned before = emulation->hidden_moves;
    return (emulation->hidden_moves = map_follow_hidden(emulation->map)) == before ? 0 : TRY_LATER;
}

static bool will_drop_content(const struct request *request, const struct operand *operand, int pin)
{
    struct stat status;
    if (operand->must_be_folder || request->call->action == TRAP_UNLINK)
        return !operand->must_be_folder && !request->flags;
    return request->call->action == TRAP_OPEN &&
           (request->flags & (O_TRUNC | O_EXCL | O_DIRECTORY)) == O_TRUNC && fstat(pin, &status) == 0 &&
           status.st_mode & S_IWUSR;
}

int operand_reach_parent(struct request *request, struct operand *operand, bool follow)
{
    struct map *map = request->emulation->map;
    struct map_spot spot;
    AUTO_FREE char *bare = strip(operand);
    AUTO_CLOSE int pin = reach(request, operand, bare, follow, O_PATH);
    if (operand->unnamed >= 0 || !operand->path || (pin < 0 && (pin != -ENOENT || ends_in_dots(bare))))
        return pin < 0 ? pin : 0;
    if (operand->entry->kind >= MAP_DEVICE) {
        operand->unnamed = pin < 0 ? -1 : fd_take(&pin);
        return operand->unnamed < 0 ? -ENOENT : 0;
    }
    if (operand->entry->is_lower && (pin >= 0 || request_creates(request, operand))) {
        int r = map_copy_up(map, operand->path, !will_drop_content(request, operand, pin));
        if (r < 0)
            return r == -EFBIG
                       ? emulation_refuse(
                             request, EROFS,
                             "a call that may not write cannot change a large file in HOME, even for itself")
                       : r;
        fd_close(&pin);
        pin = open_found(request, operand, O_PATH | O_NOFOLLOW);
    }
    if (request->call->action == TRAP_UNLINK && request->flags & AT_REMOVEDIR && ends_in_dots(bare))
        return text_equal(path_name(bare), ".") ? -EINVAL : -ENOTEMPTY;
    operand->is_fixed |= ends_in_dots(bare);
    if (!operand->path)
        return pin;
    AUTO_FREE char *above = path_parent(operand->path);
    int r = map_find(map, operand->path, &spot);
    if (r == 0 && spot.is_void) {
        operand->name = xstrdup(path_name(operand->path));
        operand->parent = root_open(request->settings->root, above, O_PATH | O_DIRECTORY);
    } else if (r == 0) {
        operand->parent = map_open_parent(&spot, O_PATH, &operand->name);
    }
    return r < 0 ? r : operand->parent < 0 ? operand->parent : request_check_hidden(request);
}
