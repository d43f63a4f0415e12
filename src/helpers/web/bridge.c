#include "helpers/web/bridge.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/fd.h"
#include "tools/web/relay.h"

static void *carry(void *context)
{
    struct bridge *bridge = context;
    AUTO_CLOSE int client = accept4(bridge->listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    shutdown(bridge->listener, SHUT_RDWR);
    if (client >= 0)
        web_relay(client, bridge->stream, -1);
    return NULL;
}

int bridge_open(struct bridge *bridge, int stream)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    socklen_t length = sizeof address;
    *bridge = (struct bridge){.listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0), .stream = stream};
    /* Binding without a name has the kernel choose one. */
    bool listens = bridge->listener >= 0 &&
                   bind(bridge->listener, (struct sockaddr *)&address, sizeof address.sun_family) == 0 &&
                   getsockname(bridge->listener, (struct sockaddr *)&address, &length) == 0 &&
                   listen(bridge->listener, 1) == 0;
    memcpy(bridge->name, address.sun_path + 1, sizeof bridge->name - 1);
    int r = listens ? -pthread_create(&bridge->thread, NULL, carry, bridge) : -errno;
    bridge->open = r == 0;
    if (!bridge->open) {
        fd_close(&bridge->listener);
        fd_close(&bridge->stream);
    }
    return r;
}

void bridge_close(struct bridge *bridge)
{
    if (!bridge->open)
        return;
    shutdown(bridge->listener, SHUT_RDWR);
    shutdown(bridge->stream, SHUT_RDWR);
    pthread_join(bridge->thread, NULL);
    fd_close(&bridge->listener);
    fd_close(&bridge->stream);
    bridge->open = false;
}
