/* The script is never rewritten, and gets no EXIT trap: bash would then no longer exec its last command,
 * which turns a signal into an exit code, and the script's own trap would replace ours. Instead bash reads a
 * startup file, from a pipe on its standard input, that wraps cd, pushd and popd in functions. After each
 * move of the main shell they write the new folder to the exchange folder.
 *
 * Other calls can write there too, with fewer rights perhaps. So each report is a new file, made under
 * noclobber: a link that was planted in its place can never make this shell overwrite something. */
#include "tools/terminal/directory.h"

#include <errno.h>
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
    "exec </dev/null; unset BASH_ENV\n"                                                                      \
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

static void add_startup(struct buf *text, const char *name, const char *startup)
{
    static const char *const movers[] = {"cd", "pushd", "popd"};
    buf_format(text, STARTUP_FORMAT, name);
    for (size_t i = 0; i < COUNT(movers); i++)
        buf_format(text, WRAPPER_FORMAT, movers[i], movers[i]);
    if (startup) {
        buf_add_text(text, "export BASH_ENV=");
        text_add_quoted(text, startup);
        buf_add_text(text, "; [[ ! -e $BASH_ENV ]] || . \"$BASH_ENV\"\n");
    }
}

int tracker_begin(struct tracker *tracker, const char *script, const char *startup, struct strv *environment)
{
    tracker->input = -1;
    if (!may_move(script))
        return 0;
    uint64_t unique;
    randombytes_buf(&unique, sizeof unique);
    snprintf(tracker->name, sizeof tracker->name, ".cd-%016" PRIx64, unique);
    AUTO_BUF struct buf text = {0};
    add_startup(&text, tracker->name, startup);

    int ends[2];
    if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0)
        return -errno;
    AUTO_CLOSE int reader = ends[0];
    AUTO_CLOSE int writer = ends[1];
    /* bash opens the pipe anew, perhaps as another user. */
    int failure = fchmod(reader, 0444) < 0 ? -errno : fd_write_all(writer, text.data, text.length);
    if (failure)
        return failure;
    strv_add(environment, "BASH_ENV=/dev/stdin");
    tracker->input = fd_take(&reader);
    return 0;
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
    for (unsigned number = 1; tracker->input >= 0; number++) {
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
