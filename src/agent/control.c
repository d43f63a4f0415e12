#include "agent/control.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/path.h"
#include "helpers/shell/protocol.h"
#include "workspace/stored.h"

#define STEP "allow"
#define PATIENCE_SECONDS 30

/* Returns 1 if an agent is there. */
static int send_to(int folder, const char *name, const struct buf *request, struct error *error)
{
    static const struct timeval patience = {PATIENCE_SECONDS};
    struct sockaddr_un address = {AF_UNIX};
    AUTO_BUF struct buf answer = {0};
    snprintf(address.sun_path, sizeof address.sun_path, "%s/%.32s/" CONTROL_SOCKET_NAME,
             path_of_fd(folder).text, name);
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience) < 0)
        return error_system(error, STEP, "cannot make a socket");
    if (connect(fd, (struct sockaddr *)&address, sizeof address) < 0)
        return errno == ENOENT || errno == ECONNREFUSED ? 0
                                                        : error_system(error, STEP, "cannot reach the agent");
    if (fd_write_all(fd, request->data, request->length + 1) < 0 ||
        fd_read_all(fd, SHELL_MESSAGE_MAX, &answer) < 0 || !answer.length) {
        (void)error_set(error, ETIMEDOUT, STEP, "the agent's stile did not answer");
        return error_remedy(error, "If it is suspended, resume it with fg");
    }
    return answer.data[0] == SHELL_GO ? 1 : error_set(error, EPERM, STEP, "%s", answer.data + 1);
}

int control_send(const struct workspace *workspace, char kind, const char *text, struct error *error)
{
    AUTO_FREE char *path = path_join(workspace->state, STORED_SESSIONS);
    AUTO_DIR DIR *sessions = folder_open(AT_FDCWD, path);
    AUTO_BUF struct buf request = {0};
    int count = 0, failure = 0;
    buf_format(&request, "%c%s", kind, text);
    for (struct dirent *entry; sessions && (entry = folder_next(sessions));) {
        int r = send_to(dirfd(sessions), entry->d_name, &request, error);
        failure = r < 0 ? r : failure;
        count += r > 0;
    }
    if (failure && count)
        return error_remedy(error, "That is one agent's answer. %d more in this workspace did allow it",
                            count);
    return failure ? failure : count;
}
