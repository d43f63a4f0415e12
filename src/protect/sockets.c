/* A read-only mount does not stop `connect`, so the host's sockets inside the roots are hidden. */
#include <fcntl.h>
#include <linux/landlock.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/path.h"
#include "protect/plan.h"

#define LANDLOCK_ABI_WITH_SOCKETS 9
#define SOCKET_TABLE_LIMIT (16 * MIB)

/* Each holds a path, perhaps after a scheme and before a comma. */
static const char *const variables[] = {
    "SSH_AUTH_SOCK", "DOCKER_HOST", "CONTAINER_HOST", "DBUS_SESSION_BUS_ADDRESS", "TMUX", "NVIM",
};

static void hide_socket(struct protect_plan *plan, const char *path)
{
    struct identity identity;
    AUTO_FREE char *real = protect_plan_resolve(plan, path, NULL, &identity);
    if (identity.type == S_IFSOCK)
        protect_plan_add(plan, ENTRY_SOCKET, real, "a socket of the host", &identity);
}

static void hide_if_in_root(struct protect_plan *plan, const char *text, const char *ends)
{
    const char *start = text ? strchr(text, '/') : NULL;
    if (!start)
        return;
    AUTO_FREE char *written = xstrndup(start, strcspn(start, ends)), *path = path_clean("/", written);
    if (path_within(path, &plan->workspace->roots))
        hide_socket(plan, path);
}

/* The kernel's table has each socket under the name that it was bound by. */
static void hide_bound(struct protect_plan *plan)
{
    AUTO_BUF struct buf table = {0};
    if (file_read(AT_FDCWD, "/proc/net/unix", SOCKET_TABLE_LIMIT, &table) < 0)
        return;
    for (const char *line = buf_text(&table); (line = strstr(line, " /")); line = strchrnul(line, '\n'))
        hide_if_in_root(plan, line, "\n");
}

void protect_plan_sockets(struct protect_plan *plan)
{
    for (size_t i = 0; i < COUNT(variables); i++)
        hide_if_in_root(plan, getenv(variables[i]), ",");
    if (syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION) <
        LANDLOCK_ABI_WITH_SOCKETS)
        hide_bound(plan);
}
