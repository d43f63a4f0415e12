#include "protect/endpoints.h"

#include <fcntl.h>
#include <string.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/nofollow.h"
#include "base/path.h"
#include "base/resolve.h"
#include "protect/survey.h"

#define SOCKET_TABLE_LIMIT (16 * MIB)

/* Each holds a path, perhaps after a scheme and before a comma. */
static const char *const variables[] = {
    "SSH_AUTH_SOCK", "DOCKER_HOST", "CONTAINER_HOST", "DBUS_SESSION_BUS_ADDRESS", "TMUX", "NVIM",
};

/* One that the operator named with --read is meant to be seen. */
static void add_socket(struct endpoints *endpoints, const char *text, const char *ends)
{
    const struct workspace *workspace = endpoints->workspace;
    const char *start = text ? strchr(text, '/') : NULL;
    if (!start)
        return;
    struct identity identity;
    AUTO_FREE char *written = xstrndup(start, strcspn(start, ends)), *path = path_clean("/", written);
    AUTO_FREE char *real = resolve_path(path, false, NULL);
    if (real && (path_within(real, &workspace->roots) || path_within(real, &workspace->read)) &&
        !strv_has(&workspace->read, real) && identity_read(AT_FDCWD, real, &identity) == 0 &&
        identity.type == S_IFSOCK)
        strv_add_once(&endpoints->paths, real);
}

/* The kernel's table has each socket under the name that it was bound by. */
static void add_bound_sockets(struct endpoints *endpoints)
{
    AUTO_BUF struct buf table = {0};
    if (file_read(AT_FDCWD, "/proc/net/unix", SOCKET_TABLE_LIMIT, &table) < 0)
        return;
    for (const char *line = buf_text(&table); (line = strstr(line, " /")); line = strchrnul(line, '\n'))
        add_socket(endpoints, line, "\n");
}

static bool is_writable(const struct endpoints *endpoints, const char *path)
{
    return endpoints->write && path_within(path, &endpoints->workspace->writable);
}

static void add_pipe(void *context, const char *folder, const struct dirent *entry)
{
    struct endpoints *endpoints = context;
    /* The kernel's table does not say where a socket with a relative name is. */
    bool wanted = entry->d_type == DT_FIFO || (entry->d_type == DT_SOCK && endpoints->find_sockets);
    AUTO_FREE char *path = wanted ? path_join(folder, entry->d_name) : NULL;
    if (path && !is_writable(endpoints, path) && !strv_has(&endpoints->workspace->read, path))
        strv_add_once(&endpoints->paths, path);
}

/* 0 if a folder changed so lately that the next change might leave its time as it is. */
static uint64_t stamp_of(const struct strv *folders, int64_t settled)
{
    uint64_t stamp = 1;
    STRV_FOREACH (folder, folders) {
        struct identity identity;
        if (identity_read(AT_FDCWD, folder, &identity) < 0 || identity.changed >= settled)
            return 0;
        stamp = stamp * 31 + (uint64_t)identity.changed;
    }
    return stamp;
}

static void add_pipes(struct endpoints *endpoints)
{
    struct survey survey = {PIPE_SEARCH_FOLDERS, PIPE_SEARCH_ENTRIES, .visit = add_pipe,
                            .context = endpoints};
    STRV_FOREACH (root, &endpoints->workspace->roots)
        if (!is_writable(endpoints, root))
            survey_run(&survey, root);
    STRV_FOREACH (path, &endpoints->workspace->read)
        survey_run(&survey, path);
    endpoints->searched = survey.listed;
}

static void search(struct endpoints *endpoints)
{
    for (size_t i = 0; i < COUNT(variables); i++)
        add_socket(endpoints, getenv(variables[i]), ",");
    if (endpoints->find_sockets)
        add_bound_sockets(endpoints);
    if (endpoints->find_pipes)
        add_pipes(endpoints);
}

void endpoints_find(const struct protection_request *request, struct endpoints *endpoints)
{
    int64_t now = clock_of_files();
    *endpoints =
        (struct endpoints){request->workspace, request->write,
                           request->runs_command && !request->sockets_are_held, request->runs_command};
    search(endpoints);
    if (request->kept)
        endpoints->stamp = stamp_of(&endpoints->searched, now);
}

bool endpoints_are_current(const struct endpoints *endpoints)
{
    bool same_folders = endpoints->stamp && endpoints->stamp == stamp_of(&endpoints->searched, INT64_MAX);
    AUTO(endpoints_free)
    struct endpoints now = {endpoints->workspace, endpoints->write, endpoints->find_sockets,
                            endpoints->find_pipes && !same_folders};
    search(&now);
    /* Only new endpoints are looked for here. One that was removed is noticed through its entry in the
     * plan. */
    STRV_FOREACH (path, &now.paths)
        if (!strv_has(&endpoints->paths, path))
            return false;
    return true;
}

void endpoints_free(struct endpoints *endpoints)
{
    strv_free(&endpoints->paths);
    strv_free(&endpoints->searched);
}
