/* The script is never rewritten. The startup file comes as bash's standard input, in a file in memory.
 *
 * Variables are listed at the end of that same file, which no other call can reach. That happens before each
 * command that follows one which may have changed them. An EXIT trap alone would do, but bash would then no
 * longer exec its last command, which turns a signal into an exit code; so there is one only if that command
 * is the shell's own. */
#include "tools/terminal/startup.h"

#include "base/alloc.h"
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/text.h"
#include "workspace/environment.h"

#define REPORT_MAX (32 * MIB)
#define DESCRIPTOR_FIRST 213
#define DESCRIPTOR_LAST 249

#define ON_EXIT "trap '{ __stile_list; } 2>/dev/null' EXIT\n"
/* The trap's last argument gives $_ its value back. A function may set anything, and may come last. */
#define VARIABLES                                                                                           \
    "__stile_list() { { command -p env -0 && builtin printf '\\0'; } >&\"$__stile_fd\" || :; }\n"           \
    "__stile_own() { builtin declare -F -- \"${1%% *}\" >/dev/null; }\n"                                    \
    "__stile_step() { local -; set +aeu; local __stile_name=${__stile_last%%[+=]*}\n"                       \
    "  case $__stile_last in\n"                                                                             \
    "  export*|unset*|declare*|typeset*|source*|.\\ *|eval*|builtin*) __stile_list;;\n"                     \
    "  *) if __stile_own \"$__stile_last\" || [[ $__stile_last == *=* && $__stile_name != *[!A-Za-z0-9_]* " \
    "&&\n"                                                                                                  \
    "    -v $__stile_name && ${!__stile_name@a} == *x* ]]; then __stile_list; fi;;\n"                       \
    "  esac\n"                                                                                              \
    "  ! __stile_own \"$1\" || [[ $(trap -p EXIT) ]] || " ON_EXIT "  __stile_last=$1; }\n"                  \
    "__stile_last=; __stile_list\n"
#define ON_EACH "trap '{ __stile_step \"$BASH_COMMAND\" \"$_\"; } 2>/dev/null' DEBUG\n"
/* A virtual environment's own is a function, which the shell that activated it took along. */
#define DEACTIVATE                                                                                  \
    "deactivate() { PATH=:$PATH:; PATH=${PATH/:\"$VIRTUAL_ENV/bin\":/:}; PATH=${PATH:1:-1}; unset " \
    "VIRTUAL_ENV{,_PROMPT}; }\n"

/* One that the script does not name, and far from those that bash hands out or people choose. */
static int find_unused_descriptor(const char *script)
{
    int number = DESCRIPTOR_FIRST;
    for (; number < DESCRIPTOR_LAST; number++) {
        AUTO_FREE char *digits = xformat("%d", number);
        if (!strstr(script, digits))
            break;
    }
    return number;
}

int startup_open(const struct startup_request *request, struct strv *environment)
{
    AUTO_BUF struct buf text = {0};
    bool exports = request->exports.any;
    int own = find_unused_descriptor(request->script);
    if (exports)
        buf_format(&text, "__stile_fd=%d; exec %d<&0\n", own, own);
    buf_add_text(&text, "exec </dev/null; unset BASH_ENV\n");
    if (!(request->tracker && tracker_begin(request->tracker, request->script, &text)) && !exports)
        return -ENOENT;
    if (exports && environment_get(environment, "VIRTUAL_ENV"))
        buf_add_text(&text, DEACTIVATE);
    if (request->operators) {
        buf_add_text(&text, "export BASH_ENV=");
        text_add_quoted(&text, request->operators);
        buf_add_text(&text, "; [[ ! -e $BASH_ENV ]] || . \"$BASH_ENV\"\n");
    }
    if (exports)
        buf_format(&text, "%s%s%s", VARIABLES, request->exports.last ? ON_EXIT : "", ON_EACH);
    /* bash opens it anew, perhaps as another user. */
    AUTO_CLOSE int fd = memfd_create("startup", MFD_CLOEXEC);
    if (fd < 0 || fchmod(fd, 0444) < 0 || fcntl(fd, F_SETFL, O_APPEND) < 0)
        return -errno;
    int failure = fd_write_all(fd, text.data, text.length);
    strv_add(environment, "BASH_ENV=/dev/stdin");
    return failure ?: fd_take(&fd);
}

bool startup_read_report(int input, struct buf *report)
{
    if (lseek(input, 0, SEEK_SET) < 0 || fd_read_all(input, REPORT_MAX, report) < 0)
        return false;
    const char *last = strstr(buf_text(report), ON_EACH);
    buf_consume(report, last ? (size_t)(last - report->data) + strlen(ON_EACH) : report->length);
    return true;
}
