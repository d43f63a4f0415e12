#include "credentials/host_command.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/process.h"
#include "base/text.h"
#include "view/script.h"
#include "workspace/workspace.h"

#define STEP "run a command on the host"
#define SIGNAL_STATUS_BASE 128
/* What ends a path in a shell script, an option or a list. */
#define PATH_ENDS " \t\r\n:;,=&|<>()'\"`"

/* The text with the home directory written out, as a shell would read it. To be freed. */
static char *expand_home(const char *text)
{
    static const char *const spellings[] = {"~/", "$HOME/", "${HOME}/", "$HOME\"/", "${HOME}\"/"};
    const char *home = getenv("HOME");
    struct buf expanded = {0};
    while (*text) {
        const char *rest = NULL;
        for (size_t i = 0; home && !rest && i < COUNT(spellings); i++)
            rest = text_after(text, spellings[i]);
        if (rest)
            buf_format(&expanded, "%s/", home);
        else
            buf_add_char(&expanded, *text);
        text = rest ? rest : text + 1;
    }
    return buf_take(&expanded);
}

/* The first path in the text that leads into the roots, to be freed, or NULL. */
static char *find_written(const char *text, const struct strv *roots)
{
    char *found = text[0] == '/' ? workspace_reaches(roots, text) : NULL;
    for (const char *at = text; !found && (at = strchr(at, '/'));) {
        AUTO_FREE char *path = xstrndup(at, strcspn(at, PATH_ENDS));
        found = workspace_reaches(roots, path);
        at += strlen(path);
    }
    /* A root's own name may hold one of those letters. */
    STRV_FOREACH (root, roots) {
        const char *at = strstr(text, root);
        if (!found && at && at[strlen(root)] == '/')
            found = xstrdup(root);
    }
    return found;
}

static char *find_reachable(const char *text, const struct strv *roots)
{
    AUTO_FREE char *expanded = expand_home(text);
    return find_written(text, roots) ?: text_equal(text, expanded) ? NULL : find_written(expanded, roots);
}

static void build_environment(const struct strv *roots, struct strv *environment)
{
    for (char **variable = environ; *variable; variable++) {
        const char *search = text_after(*variable, "PATH=");
        AUTO_FREE char *reachable = search ? NULL : find_reachable(*variable, roots);
        if (!search && !reachable)
            strv_add(environment, *variable);
        AUTO_STRV struct strv folders = {0}, kept = {0};
        strv_split(&folders, search ? search : "", ':');
        STRV_FOREACH (folder, &folders) {
            AUTO_FREE char *inside = folder[0] == '/' ? workspace_reaches(roots, folder) : xstrdup(folder);
            if (!inside)
                strv_add(&kept, folder);
        }
        AUTO_FREE char *joined = strv_join(&kept, ":");
        if (kept.count)
            strv_format(environment, "PATH=%s", joined);
    }
}

static int find_program(const struct strv *words, const struct strv *roots, char **path, struct error *error)
{
    const char *name = words->items[0];
    if (strchr(name, '/') && name[0] != '/')
        return error_set(error, EINVAL, STEP, "%s is a relative path; give its name alone, or its whole path",
                         name);
    if (!(*path = name[0] == '/' ? xstrdup(name) : program_find(name, roots)))
        return error_set(error, ENOENT, STEP, "there is no %s on PATH, outside the workspace", name);
    AUTO_FREE char *script = script_read(*path);
    AUTO_FREE char *interpreter = xstrndup(script ? script : "", script ? strcspn(script, "\n") : 0);
    AUTO_FREE char *reachable = find_reachable(interpreter, roots);
    STRV_FOREACH (word, words)
        reachable = reachable ? reachable : find_reachable(word, roots);
    if (!reachable)
        return 0;
    (void)error_set(error, EPERM, STEP, "%s depends on %s, which a command could change", name, reachable);
    return error_remedy(error, "Keep it outside the workspace and every --add-dir");
}

int host_command_run(const struct strv *words, const struct strv *roots, int cancel_fd, int *output,
                     struct error *error)
{
    AUTO_FREE char *path = NULL;
    AUTO_STRV struct strv environment = {0};
    int r = find_program(words, roots, &path, error);
    if (r < 0)
        return r;
    build_environment(roots, &environment);
    AUTO_CLOSE int printed = memfd_create("output", MFD_CLOEXEC);
    if (printed < 0)
        return error_system(error, STEP, "cannot make a file for its output");
    int pidfd =
        program_start_in("/", path, words->items, environment.items ? environment.items : (char *[]){NULL},
                         (int[]){-1, printed, -1}, 3, error);
    if (pidfd < 0)
        return pidfd;
    struct pollfd ready[] = {{pidfd, POLLIN}, {cancel_fd, POLLIN}};
    int64_t deadline = clock_now() + HOST_COMMAND_SECONDS * SECOND;
    TEMP_FAILURE_RETRY(poll(ready, COUNT(ready), clock_poll_timeout(deadline)));
    /* It leads a process group, whose number stays its own until it is reaped. */
    int pid = ready[0].revents ? 0 : pidfd_number(pidfd);
    if (pid > 1)
        kill(-pid, SIGKILL);
    siginfo_t how = {0};
    if (!pidfd_kill(&pidfd, &how) || !ready[0].revents)
        return error_set(error, ETIMEDOUT, STEP, "%s did not end within %d s", words->items[0],
                         HOST_COMMAND_SECONDS);
    *output = fd_take(&printed);
    return how.si_code == CLD_EXITED ? how.si_status : SIGNAL_STATUS_BASE + how.si_status;
}
