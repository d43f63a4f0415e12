#include "net/connect.h"

#include <errno.h>
#include <poll.h>
#include <string.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/text.h"
#include "net/dial.h"

/* Returns 0 when the descriptor is ready or `wake` has come, and an error when the request is over. */
static int wait_for(const struct connect_request *request, int fd, short events, int64_t wake,
                    struct error *error)
{
    struct pollfd fds[] = {{.fd = fd, .events = events}, {.fd = request->cancel_fd, .events = POLLIN}};
    if (!wake || (request->deadline && request->deadline < wake))
        wake = request->deadline;
    if (poll(fds, COUNT(fds), clock_poll_timeout(wake)) < 0 && errno != EINTR)
        return error_system(error, "connect", "cannot wait for %s", request->host);
    if (fds[1].revents)
        return error_set(error, ECANCELED, "connect", "the call was cancelled");
    if (request->deadline && clock_now() >= request->deadline)
        return error_set(error, ETIMEDOUT, "connect", "%s was not reached in time", request->host);
    return 0;
}

int net_connect(const struct net_config *config, const struct connect_request *request,
                struct address_text *peer, struct error *error)
{
    struct host_name name;
    struct address literal;
    bool is_name = host_name_parse(request->host, strlen(request->host), &name);
    if (!is_name && !address_parse(request->host, &literal)) {
        AUTO_FREE char *shown = text_visible(request->host);
        return error_set(error, EINVAL, "connect", "'%s' is neither a host name nor an address", shown);
    }
    const char *host = is_name ? name.text : request->host;
    AUTO(lookup_release) struct lookup *lookup = NULL;
    AUTO(dial_free) struct dial dial = {.fd = -1};

    int result = lookup_start(host, config->proxy.host, &lookup, error);
    while (result == 0 && !lookup_result(lookup))
        result = wait_for(request, lookup_fd(lookup), POLLIN, 0, error);
    if (result == 0)
        result = dial_plan(&dial, config, host, request->port, lookup_result(lookup), error);
    while (result == 0 && (result = dial_advance(&dial, error)) == -EINPROGRESS)
        result = wait_for(request, dial.fd, dial.events, dial.deadline, error);
    if (result < 0)
        return result;
    *peer = dial_peer(&dial);
    return fd_take(&dial.fd);
}
