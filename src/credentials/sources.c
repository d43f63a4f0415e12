#include "credentials/sources.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/path.h"
#include "base/text.h"
#include "credentials/host_command.h"
#include "workspace/workspace.h"

#define STEP "read secret"
/* A shorter value may be in another variable by chance. */
#define DISTINCT_LENGTH 12

char *source_describe(const struct secret *secret)
{
    AUTO_FREE char *shown = text_visible(secret->source.items[0]);
    return xformat("the %s %s",
                   source_is_variable(secret)    ? "variable"
                   : secret->kind == SOURCE_FILE ? "file"
                                                 : "output of",
                   shown);
}

static void find_holders(const struct secret *secret, const char *value, struct strv *names)
{
    strv_add_once(names, secret->source.items[0]);
    for (char **variable = environ; value && strlen(value) >= DISTINCT_LENGTH && *variable; variable++) {
        const char *equals = strchr(*variable, '=');
        if (equals && strstr(equals + 1, value))
            strv_add_owned(names, xstrndup(*variable, (size_t)(equals - *variable)));
    }
}

/* The text lies where the process was started with it, and /proc/PID/environ shows it there. */
static void wipe(const char *name)
{
    for (char **variable = environ; *variable; variable++) {
        char *rest = (char *)text_after(*variable, name);
        if (rest && *rest == '=')
            explicit_bzero(rest + 1, strlen(rest + 1));
    }
    unsetenv(name);
}

static int refuse_passed(const struct strv *passed, const struct strv *names, struct error *error)
{
    STRV_FOREACH (entry, passed) {
        AUTO_FREE char *name = xstrndup(entry, strcspn(entry, "="));
        if (!strv_has(names, name))
            continue;
        (void)error_set(error, EINVAL, STEP, "--env would pass %s, which holds a secret", name);
        return error_remedy(error, "Leave --env %s out. --secret %s@HOST sets it to a placeholder", name,
                            name);
    }
    return 0;
}

int sources_take_variables(const struct broker_config *config, const struct strv *passed, int *values,
                           struct error *error)
{
    AUTO_STRV struct strv names = {0};
    int r = 0;
    for (size_t i = 0; i < config->secret_count; i++) {
        const struct secret *secret = &config->secrets[i];
        const char *value = source_is_variable(secret) ? getenv(secret->source.items[0]) : NULL;
        values[i] = value ? memfd_create("secret", MFD_CLOEXEC) : -1;
        if (value && (values[i] < 0 || fd_write_all(values[i], value, strlen(value)) < 0))
            r = error_system(error, STEP, "cannot hand %s over", secret->name);
        if (source_is_variable(secret))
            find_holders(secret, value, &names);
    }
    STRV_FOREACH (name, &names)
        wipe(name);
    for (size_t i = 0; i < config->secret_count; i++)
        strv_add(&names, config->secrets[i].name);
    return r < 0 ? r : refuse_passed(passed, &names, error);
}

static int open_file(const struct secret *secret, const struct strv *roots, struct error *error)
{
    const char *path = secret->source.items[0];
    AUTO_FREE char *reachable = workspace_reaches(roots, path), *shown = text_visible(path);
    struct stat status;
    if (reachable) {
        (void)error_set(error, EPERM, STEP, "the file of %s, %s, could be changed by a command", secret->name,
                        shown);
        return error_remedy(error, "Keep it outside the workspace and every --add-dir");
    }
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
    if (fd < 0 || fstat(fd, &status) < 0)
        return error_system(error, STEP, "cannot open the file of %s, %s", secret->name, shown);
    if (!S_ISREG(status.st_mode))
        return error_set(error, EINVAL, STEP, "the file of %s, %s, is not a regular file", secret->name,
                         shown);
    return fd_take(&fd);
}

int source_open(const struct secret *secret, const struct strv *roots, int cancel_fd, struct error *error)
{
    if (secret->kind == SOURCE_FILE)
        return open_file(secret, roots, error);
    AUTO_CLOSE int output = -1;
    struct error inner;
    int status = host_command_run(&secret->source, roots, cancel_fd, &output, &inner);
    if (status == 0)
        return fd_take(&output);
    if (status < 0) {
        (void)error_set(error, inner.code, STEP, "the command for %s failed: %s", secret->name, inner.cause);
        return error_remedy(error, "%s", inner.remedy);
    }
    AUTO_FREE char *shown = text_visible(path_name(secret->source.items[0]));
    (void)error_set(error, EIO, STEP, "the command for %s failed: %s ended with status %d", secret->name,
                    shown, status);
    return error_remedy(error, "%s", secret->advice ?: "Run it yourself to see why");
}
