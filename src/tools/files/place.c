#include "tools/files/place.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/path.h"
#include "base/resolve.h"
#include "base/text.h"
#include "tools/files/spelling.h"
#include "tools/state.h"

/* How many parts of one path may be spelled otherwise. */
#define TWINS_MAX 16

int place_open_path(const struct tool_path *place, const char *path, int flags)
{
    return root_open(place->root, path, flags);
}

/* Fills `status` and `exists`, and for a link `target`, unless that is NULL. */
static int look(struct tool_path *place, const char *path, char **target)
{
    AUTO_CLOSE int fd = place_open_path(place, path, O_PATH | O_NOFOLLOW);
    place->exists = fd >= 0;
    if (fd < 0)
        return fd == -ENOENT ? 0 : fd;
    if (fstat(fd, &place->status) < 0)
        return -errno;
    return target && S_ISLNK(place->status.st_mode) && !(*target = resolve_read_link(fd, "")) ? -errno : 0;
}

struct tool_path_walk {
    struct tool_path *place;
    bool follow_last;
    unsigned links;
};

static int look_in_view(void *context, const struct walk_step *step, char **target)
{
    struct tool_path_walk *resolution = context;
    struct tool_path *place = resolution->place;
    /* After a link, the walk goes on from a folder. */
    if (place->exists && !S_ISDIR(place->status.st_mode) && !S_ISLNK(place->status.st_mode))
        return -ENOTDIR;
    if (!place->exists && text_equal(step->name, ".."))
        return -ENOENT;
    int r = look(place, step->path, step->last && !resolution->follow_last ? NULL : target);
    /* ELOOP is how a link that appeared meanwhile shows, so a loop needs a code of its own. */
    return *target && ++resolution->links > LINKS_MAX ? -EMLINK : r;
}

static int resolve(struct tool_path *place, const char *absolute, bool follow_last)
{
    place->path = path_clean("/", absolute);
    /* Most paths have no link and no "..", and take one lookup. */
    int failure = strstr(absolute, "/..") ? -ELOOP : look(place, place->path, NULL);
    if (failure == -ELOOP || (!failure && place->exists && S_ISLNK(place->status.st_mode) && follow_last)) {
        free(place->path);
        place->exists = true;
        place->status.st_mode = S_IFDIR;
        failure = path_walk(&(struct path_walk){look_in_view, &(struct tool_path_walk){place, follow_last}},
                            absolute, &place->path);
        if (!failure && text_equal(place->path, "/"))
            failure = look(place, "/", NULL);
    }
    if (!failure && text_ends_with(absolute, "/") && place->exists && !S_ISDIR(place->status.st_mode))
        return -ENOTDIR;
    return failure;
}

/* The first part of a missing path that is not there, as an offset into it. */
static size_t find_missing(const struct tool_path *place)
{
    size_t start = (size_t)(path_name(place->path) - place->path);
    for (;;) {
        AUTO_FREE char *folder = xstrndup(place->path, start);
        AUTO_CLOSE int fd = place_open_path(place, folder, O_PATH);
        if (fd != -ENOENT || start == 1)
            return start;
        for (start--; place->path[start - 1] != '/';)
            start--;
    }
}

/* The missing path with another spelling of that part, to be freed; NULL if there is none. */
static char *find_twin(const struct tool_path *place, enum likeness *best)
{
    size_t start = find_missing(place);
    const char *rest = strchrnul(place->path + start, '/');
    AUTO_FREE char *above = xstrndup(place->path, start), *twin = NULL,
                   *written = xstrndup(place->path + start, (size_t)(rest - place->path) - start);
    AUTO_CLOSE int fd = place_open_path(place, above, O_PATH | O_DIRECTORY);
    AUTO_DIR DIR *folder = fd < 0 ? NULL : folder_open(fd, ".");
    *best = UNLIKE;
    for (struct dirent *entry; folder && (entry = folder_next(folder));) {
        enum likeness likeness = spelling_compare(written, entry->d_name);
        if (likeness <= *best)
            continue;
        *best = likeness;
        free(twin);
        twin = xformat("%s%s%s", above, entry->d_name, rest);
    }
    return TAKE(twin);
}

/* With each character outside ASCII as its number, so that the difference shows. To be freed. */
static char *spell_out(const char *path)
{
    struct buf text = {0};
    for (size_t left = strlen(path), size; left; path += size, left -= size) {
        uint32_t code = 0;
        if ((size = utf8_decode(path, left, &code)) > 1)
            buf_format(&text, "\\u{%x}", code);
        else
            text_add_visible(&text, path, size = 1);
    }
    return buf_take(&text);
}

/* A tool that only reads takes the file that looks the same. A write or a command is only told of it. */
static int respell(struct tool_path *place, bool follow_last)
{
    struct tool_call *call = place->call;
    bool reads = !call->intent->command && !(call->intent->request.capabilities & CAP_WORKSPACE_WRITE);
    for (int failure, parts = 0; !place->exists && parts < TWINS_MAX; parts++) {
        enum likeness likeness;
        AUTO_FREE char *twin = find_twin(place, &likeness);
        if (!twin)
            break;
        AUTO_FREE char *shown = text_visible(tool_short_path(call, twin)),
                       *codes = spell_out(tool_short_path(call, twin));
        if (likeness == ALIKE)
            strv_format(&call->result->notes, "%s %s (%s), which looks the same but has other characters",
                        reads ? "the path was taken to mean" : "the path is not", shown, codes);
        if (likeness == ALIKE && !reads)
            break;
        free(place->path);
        if ((failure = resolve(place, twin, follow_last)))
            return failure;
    }
    return 0;
}

bool place_find(struct tool_call *call, const char *given, bool follow_last, struct tool_path *place)
{
    struct error error = {0};
    *place = (struct tool_path){.call = call, .given = given};
    if (call->host->enter_view(call, &place->root, &error) < 0) {
        result_fail(call->result, STATUS_FAILED, &error);
        return false;
    }
    place->entered = true;
    AUTO_FREE char *absolute = tool_path(call, given);
    int failure = resolve(place, absolute, follow_last);
    if (!failure && !call->program)
        failure = respell(place, follow_last);
    /* A hidden path exists in the view, but empty. Refuse it, so that it is not taken for an empty file. */
    if (!failure && (path_within(place->path, &call->workspace->hidden) ||
                     path_beneath(place->path, call->workspace->state_root)))
        failure = -EACCES;
    return failure ? place_refuse(place, failure, false) : true;
}

bool place_check_folder(struct tool_call *call, const char *folder, bool *entered)
{
    struct stat status;
    *entered = false;
    if (text_equal(folder, call->workspace->path))
        return true;
    /* Roots are the same inside as outside, so a plain folder there needs no view. */
    AUTO_FREE char *real = path_within(folder, &call->workspace->roots) ? realpath(folder, NULL) : NULL;
    if (real && text_equal(real, folder) && !path_within(real, &call->workspace->hidden) &&
        stat(real, &status) == 0 && S_ISDIR(status.st_mode) && (status.st_mode & S_IXUSR))
        return true;

    AUTO_PLACE struct tool_path place = {0};
    bool found = place_find(call, folder, true, &place);
    *entered = place.entered;
    if (!found)
        return false;
    AUTO_CLOSE int found_folder = place_open_path(&place, place.path, O_PATH | O_DIRECTORY);
    AUTO_CLOSE int fd = found_folder < 0 ? found_folder : fd_open(found_folder, ".", O_PATH, 0, 0);
    return fd >= 0 || place_refuse(&place, fd, false);
}

int place_open(struct tool_path *place)
{
    AUTO_CLOSE int fd = place_open_path(place, place->path, O_RDONLY | O_NONBLOCK | O_NOCTTY);
    if (fd < 0)
        return fd;
    if (fstat(fd, &place->status) < 0)
        return -errno;
    return S_ISREG(place->status.st_mode) ? fd_take(&fd) : -ESTALE;
}

static const struct {
    int code;
    enum status status;
    bool explainable; /* whether the view may be the cause */
    const char *text; /* NULL: the system's own words */
} failures[] = {
    {ENOENT, STATUS_NOT_FOUND, true, "no such file or folder"},
    {ENOTDIR, STATUS_NOT_FOUND, false, "a part of the path is not a folder"},
    {EACCES, STATUS_DENIED, true, "its permissions, or those of its folder, do not allow this"},
    {EPERM, STATUS_DENIED, true, NULL},
    {EROFS, STATUS_DENIED, true, "it is read-only here"},
    {EBUSY, STATUS_DENIED, true, "it is a mount point, which cannot be replaced or removed"},
    {EMLINK, STATUS_INVALID, false, "its symbolic links form a loop"},
    {ENAMETOOLONG, STATUS_INVALID, false, NULL},
    {ELOOP, STATUS_FAILED, false, "the path changed during the call; try again"},
    {ESTALE, STATUS_FAILED, false, "the file changed during the call; read it and try again"},
    {0, STATUS_FAILED, false, NULL},
};

/* Adds a note if the terminal is in another directory, since a model often writes paths relative to that. */
static void note_other_directory(const struct tool_path *place)
{
    struct tool_call *call = place->call;
    AUTO_FREE char *directory = directory_get(&call->state->directory);
    if (!strchr("/~", place->given[0]) && !text_equal(directory, call->workspace->path))
        strv_format(&call->result->notes,
                    "a relative path starts at the workspace, %s, not at the terminal's "
                    "working directory",
                    call->workspace->path);
}

bool place_refuse(const struct tool_path *place, int negative, bool write)
{
    struct tool_call *call = place->call;
    size_t i = 0;
    while (failures[i].code && failures[i].code != -negative)
        i++;
    AUTO_FREE char *why = failures[i].explainable ? call->host->explain_path(call, place->path, write) : NULL;
    const char *text = failures[i].text ? failures[i].text : strerror(-negative);
    if (why && text_after(why, place->given))
        result_refuse(call->result, STATUS_DENIED, "%s", why);
    else
        result_refuse(call->result, why ? STATUS_DENIED : failures[i].status, "%s: %s%s", place->given,
                      why ? why : text, write && !why ? "; nothing was changed" : "");
    if (negative == -ENOENT && !why && !call->program)
        note_other_directory(place);
    /* To a program, what the view does not show is refused, whether or not it is there. */
    place_name_error(call, why ? EACCES : negative == -EMLINK ? ELOOP : -negative);
    return false;
}

void place_name_error(struct tool_call *call, int code)
{
    if (call->program)
        result_set(call->result, "errno", json_string(strerrorname_np(code)));
}

void place_step_out(struct tool_path *place)
{
    if (place->entered)
        place->call->host->leave_view(place->call);
    place->entered = false;
}

void place_leave(struct tool_path *place)
{
    place_step_out(place);
    free(TAKE(place->path));
}

const char *place_kind(const struct tool_path *place)
{
    static const struct {
        mode_t type;
        const char *name;
    } kinds[] = {
        {S_IFDIR, "a folder"},  {S_IFLNK, "a symbolic link"},    {S_IFIFO, "a named pipe"},
        {S_IFSOCK, "a socket"}, {S_IFCHR, "a character device"}, {S_IFBLK, "a block device"},
    };
    for (size_t i = 0; i < COUNT(kinds); i++)
        if ((place->status.st_mode & S_IFMT) == kinds[i].type)
            return kinds[i].name;
    return "a file";
}
