#include "net/gate/request.h"

#include <string.h>

#define ERRNO_MAX 4095

_Static_assert(sizeof(struct gate_request) == 10 + sizeof(struct host_name), "a request has no padding");

static const struct permitted {
    bool after_ready;
    uint32_t number_max;
    uint16_t detail_max;
    bool may_have_name;
} permitted[REQUEST_KIND_END] = {
    [REQUEST_READY] = {false, 0, 0, false},
    [REQUEST_FAILED] = {false, CONFINE_STEP_COUNT - 1, ERRNO_MAX, false},
    [REQUEST_LOOKUP] = {true, GATE_LOOKUPS_MAX - 1, LOOKUP_TYPE_COUNT - 1, true},
    [REQUEST_ATTEMPT] = {true, UINT32_MAX, UINT16_MAX, false},
    [REQUEST_ENDED] = {true, GATE_CONNECTIONS_MAX - 1, REFUSAL_COUNT - 1, true},
    [REQUEST_FLUSHED] = {true, UINT32_MAX, 1, false},
};

/* The name goes into notes, prompts and the audit trail, so only its one canonical spelling passes. */
static bool has_valid_name(const struct gate_request *request, bool may_have_name)
{
    struct host_name canonical = {""};
    size_t length = strnlen(request->name.text, sizeof request->name.text);
    if (length && !(may_have_name && host_name_parse(request->name.text, length, &canonical)))
        return false;
    return memcmp(&canonical, &request->name, sizeof canonical) == 0;
}

bool gate_request_read(const void *bytes, size_t length, bool ready, struct gate_request *request)
{
    struct gate_request found;
    if (length != sizeof found)
        return false;
    memcpy(&found, bytes, sizeof found);
    if (found.kind < REQUEST_READY || found.kind >= REQUEST_KIND_END)
        return false;
    const struct permitted *rule = &permitted[found.kind];
    if (rule->after_ready != ready || found.number > rule->number_max || found.detail > rule->detail_max ||
        !has_valid_name(&found, rule->may_have_name))
        return false;
    *request = found;
    return true;
}
