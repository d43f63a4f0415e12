/* The startup file wraps cd, pushd and popd in functions. After each move of the main shell they write the
 * new folder to the exchange folder.
 *
 * Other calls can write there too, with fewer rights perhaps. So each report is a new file, made under
 * noclobber: a link that was planted in its place can never make this shell overwrite something. */
#include "tools/terminal/directory.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <linux/openat2.h>
#include <sodium.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/path.h"
#include "base/text.h"
#include "tools/host.h"

/* A failed cd is repeated in a subshell, so that its error message has the script's own line number. */
#define STARTUP_FORMAT                                                                                       \
    "__stile_move() {\n"                                                                                     \
    "  if builtin \"$@\" 2>/dev/null; then\n"                                                                \
    "    ((BASH_SUBSHELL)) || { local -; set -C +a\n"                                                        \
    "      builtin printf '%%s\\0' \"$PWD\" 2>/dev/null >" TOOL_EXCHANGE_FOLDER                              \
    "/%s.$((++__stile_moves)) || :; }\n"                                                                     \
    "    return 0\n"                                                                                         \
    "  fi\n"                                                                                                 \
    "  local complaint status=1\n"                                                                           \
    "  complaint=$(builtin \"$@\" 2>&1) || status=$?\n"                                                      \
    "  builtin printf '%%s\\n' \"${BASH_SOURCE[2]:-$0}: line ${BASH_LINENO[1]}: ${complaint#*: line *: }\" " \
    ">&2\n"                                                                                                  \
    "  return $status\n"                                                                                     \
    "}\n"                                                                                                    \
    "__stile_moves=0\n"
#define WRAPPER_FORMAT "%s() { { local -; set +xT; } 2>/dev/null; __stile_move %s \"$@\" || return; }\n"

void directory_init(struct directory *directory, const char *path)
{
    pthread_mutex_init(&directory->lock, NULL);
    directory->path = xstrdup(path);
}

char *directory_get(struct directory *directory)
{
    pthread_mutex_lock(&directory->lock);
    char *path = xstrdup(directory->path);
    pthread_mutex_unlock(&directory->lock);
    return path;
}

void directory_set(struct directory *directory, const char *path)
{
    pthread_mutex_lock(&directory->lock);
    free(directory->path);
    directory->path = xstrdup(path);
    pthread_mutex_unlock(&directory->lock);
}

void directory_free(struct directory *directory)
{
    free(directory->path);
    pthread_mutex_destroy(&directory->lock);
}

/* Whether the script could change directory. Most cannot, and then the directory need not be tracked. */
static bool may_move(const char *script)
{
    static const char *const words[] = {"cd", "pushd", "popd", "source", "eval", ". ", ".\t"};
    for (size_t i = 0; i < COUNT(words); i++)
        if (strstr(script, words[i]))
            return true;
    return false;
}

bool tracker_begin(struct tracker *tracker, const char *script, struct buf *startup)
{
    static const char *const movers[] = {"cd", "pushd", "popd"};
    if (!may_move(script))
        return false;
    uint64_t unique;
    randombytes_buf(&unique, sizeof unique);
    snprintf(tracker->name, sizeof tracker->name, ".cd-%016" PRIx64, unique);
    buf_format(startup, STARTUP_FORMAT, tracker->name);
    for (size_t i = 0; i < COUNT(movers); i++)
        buf_format(startup, WRAPPER_FORMAT, movers[i], movers[i]);
    return true;
}

static char *read_report(int fd)
{
    char path[PATH_MAX];
    ssize_t length = fd < 0 ? 0 : read(fd, path, sizeof path);
    return length > 0 && path[0] == '/' && path[length - 1] == '\0' ? path_clean("/", path) : NULL;
}

char *tracker_end(const struct tracker *tracker, int exchange_folder)
{
    AUTO_CLOSE int last = -1;
    for (unsigned number = 1; tracker->name[0]; number++) {
        char name[48];
        snprintf(name, sizeof name, "%s.%u", tracker->name, number);
        int fd = fd_open(exchange_folder, name, O_RDONLY | O_NONBLOCK, 0, RESOLVE_NO_SYMLINKS);
        if (fd < 0)
            break;
        fd_close(&last);
        last = fd;
        unlinkat(exchange_folder, name, 0);
    }
    return read_report(last);
}
