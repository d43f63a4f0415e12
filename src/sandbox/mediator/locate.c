/* A path is turned into text without symlinks, and that text is opened from its served place, following none.
 * So whatever the command renames or passes meanwhile, the rules judge the place that is written, and it is
 * in the view. */
#include "sandbox/mediator/request.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/path.h"
#include "base/resolve.h"
#include "base/text.h"
#include "sandbox/emulation/state.h"

struct search {
    const struct request *request;
    struct operand *operand;
    bool follow;
};

static int open_folder(const struct request *request, const char *path)
{
    return root_open(request->settings->root, path, O_PATH | O_DIRECTORY);
}

/* What follows the command's name for its own folder in /proc, or NULL. */
static const char *within_self(const char *path)
{
    const char *inner = path_beneath(path, "/proc/self");
    return inner ? inner : path_beneath(path, "/proc/thread-self");
}

char *operand_unmirror(const struct request *request, char *path)
{
    const struct view_entry *mirror = request->settings->places->mirror;
    AUTO_FREE char *mirrored = mirror && path_beneath(path, mirror->path) ? path : NULL;
    return mirrored ? xformat("%s%s", mirror->source, path + strlen(mirror->path)) : path;
}

/* A link in /proc leads to the open file itself, whatever its text says. */
static int follow_open_file(const struct search *search, int dir, const char *name, bool last,
                            const char *target)
{
    struct stat status;
    if (target[0] != '/')
        return LET_PASS;
    if (!text_ends_with(target, UNNAMED_SUFFIX) || fstatat(dir, name, &status, 0) < 0 || status.st_nlink)
        return 0;
    AUTO_CLOSE int file = last ? fd_open(dir, name, O_PATH, 0, 0) : -1;
    if (file < 0 || fstat(file, &status) < 0 || status.st_nlink || !S_ISREG(status.st_mode))
        return LET_PASS;
    search->operand->unnamed = fd_take(&file);
    search->operand->path = operand_unmirror(search->request, xstrdup(target));
    search->operand->place = served_place_find(search->request->places, search->operand->path);
    return -EALREADY;
}

static int look(void *context, const struct walk_step *step, char **target)
{
    const struct search *search = context;
    const char *own = within_self(step->path);
    if ((step->last && !search->follow) || (own && !own[0]))
        return 0;
    AUTO_FREE char *outside = own ? xformat("/proc/%d/%s", search->request->thread, own) : NULL;
    AUTO_CLOSE int folder = own ? AT_FDCWD : open_folder(search->request, step->folder);
    if (!own && folder < 0)
        return LET_PASS;
    const char *name = own ? outside : step->name;
    if (!(*target = resolve_read_link(folder, name)))
        return errno == EINVAL || (errno == ENOENT && step->last) ? 0 : LET_PASS;
    return path_beneath(step->path, "/proc") ? follow_open_file(search, folder, name, step->last, *target)
                                             : 0;
}

int operand_open_parent(const struct request *request, struct operand *operand)
{
    AUTO_FREE char *folder = path_parent(operand->path);
    const struct served_place *place = served_place_find(request->places, operand->path);
    bool is_inside = place && path_beneath(folder, place->path);
    if (place)
        operand->parent = served_place_open(place, is_inside ? folder : place->path, O_PATH | O_DIRECTORY, 0);
    operand->place = operand->parent < 0 ? NULL : place;
    operand->name = xstrdup(operand->place && !is_inside ? "." : path_name(operand->path));
    if (!place || operand->parent == -EXDEV)
        operand->parent = open_folder(request, folder);
    return operand->parent < 0 ? operand->parent : 0;
}

char *operand_start(const struct request *request, const struct operand *operand)
{
    if (operand->written[0] == '/')
        return xstrdup("/");
    AUTO_FREE char *base = thread_read_start(request, operand->dir);
    if (!base || base[0] != '/')
        return NULL;
    if (text_ends_with(base, UNNAMED_SUFFIX)) {
        /* A folder that was removed can still be left. */
        if (!path_beneath(operand->written, ".."))
            return NULL;
        base[strlen(base) - strlen(UNNAMED_SUFFIX)] = '\0';
    }
    return request->emulation ? map_name(request->emulation->map, base) : TAKE(base);
}

/* What the path is if it has no symlink, to be freed, or NULL. */
static char *spell_out(const struct request *request, const struct operand *operand)
{
    AUTO_FREE char *base = strstr(operand->written, "..") ? NULL : operand_start(request, operand);
    return base ? operand_unmirror(request, path_clean(base, operand->written)) : NULL;
}

bool operand_assume_folder(const struct request *request, struct operand *operand, const char *folder)
{
    AUTO_FREE char *path = spell_out(request, operand);
    if (!path || !path_is_child(path, folder) || !text_equal(path_name(path), path_name(operand->written)))
        return false;
    operand->place = served_place_find(request->places, path);
    operand->path = TAKE(path);
    operand->is_assumed = true;
    return true;
}

/* Most paths have no symlink and no "..". */
static bool locate_plain(const struct request *request, struct operand *operand, bool follow)
{
    if (!(operand->path = spell_out(request, operand)))
        return false;
    AUTO_FREE char *target = NULL;
    if (operand_open_parent(request, operand) == 0 &&
        !(follow && (target = resolve_read_link(operand->parent, operand->name))))
        return true;
    operand_free(operand);
    return false;
}

int operand_locate(const struct request *request, struct operand *operand, bool follow)
{
    const char *written = operand->written;
    size_t length = strlen(written);
    while (length > 1 && written[length - 1] == '/')
        length--;
    operand->must_be_folder = written[length] == '/';
    AUTO_FREE char *bare = xstrndup(written, length);
    /* No call makes or removes these. */
    if (text_equal(path_name(bare), ".") || text_equal(path_name(bare), "..")) {
        if (!follow || request_creates(request, operand))
            return LET_PASS;
        operand->must_be_folder = true;
    }
    if (length && locate_plain(request, operand, follow))
        return 0;
    AUTO_FREE char *start = thread_name_start(operand->dir), *reached = NULL;
    AUTO_FREE char *whole =
        bare[0] == '/' ? xstrdup(bare) : xformat("/proc/self/%s%s%s", start, length ? "/" : "", bare);
    int r = path_walk(&(struct path_walk){look, &(struct search){request, operand, follow}}, whole, &reached);
    if (r < 0)
        return r == -EALREADY ? 0 : LET_PASS;
    operand->path = operand_unmirror(request, TAKE(reached));
    return operand_open_parent(request, operand) < 0 ? LET_PASS : 0;
}

void operand_free(struct operand *operand)
{
    free(TAKE(operand->path));
    free(TAKE(operand->name));
    fd_close(&operand->parent);
    fd_close(&operand->unnamed);
    operand->is_assumed = false;
}
