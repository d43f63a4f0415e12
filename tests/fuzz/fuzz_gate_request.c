/* Any message that a gate can send to the supervisor. */
#include "fuzz.h"

#include <stdlib.h>
#include <string.h>

#include "net/gate/request.h"

/* What the supervisor's handlers rely on, stated without the reader's table. */
static bool is_safe(const struct gate_request *request, bool ready)
{
    const char *name = request->name.text;
    if (!memchr(name, 0, sizeof request->name.text) ||
        name[strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789-_.")])
        return false;
    switch (request->kind) {
    case REQUEST_READY:
        return !ready;
    case REQUEST_FAILED:
        return !ready && request->number < CONFINE_STEP_COUNT;
    case REQUEST_LOOKUP:
        return ready && request->number < GATE_LOOKUPS_MAX && request->detail < LOOKUP_TYPE_COUNT;
    case REQUEST_ENDED:
        return ready && request->number < GATE_CONNECTIONS_MAX && request->detail < REFUSAL_COUNT;
    case REQUEST_ATTEMPT:
    case REQUEST_FLUSHED:
        return ready && !name[0];
    default:
        return false;
    }
}

static void check(const uint8_t *data, size_t size)
{
    struct gate_request request;
    for (int ready = 0; ready < 2; ready++)
        if (gate_request_read(data, size, ready, &request) &&
            (size != sizeof request || !is_safe(&request, ready)))
            abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    /* Only one length is read at all, so a shorter input is also tried with zeros added. */
    uint8_t padded[sizeof(struct gate_request)] = {0};
    check(data, size);
    if (size < sizeof padded) {
        memcpy(padded, data, size);
        check(padded, sizeof padded);
    }
    return 0;
}
