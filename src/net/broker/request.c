#include "net/broker/request.h"

/* The length of the text, or `room` if it is not printable or not ended. */
static size_t measure(const char *text, size_t room)
{
    size_t length = 0;
    while (length < room && text[length] >= ' ' && text[length] <= '~')
        length++;
    return length < room && !text[length] ? length : room;
}

bool broker_request_is_valid(const struct broker_request *request, size_t length,
                             const struct broker_config *config)
{
    size_t start = offsetof(struct broker_request, text);
    if (length <= start || length > start + sizeof request->text ||
        measure(request->text, length - start) != length - start - 1 ||
        measure(request->more, sizeof request->more) == sizeof request->more)
        return false;
    switch (request->kind) {
    case BROKER_KEPT:
    case BROKER_UNFIT:
        return request->index < config->secret_count;
    case BROKER_REQUEST:
        return request->index < config->binding_count;
    case BROKER_LOGIN:
        return request->index < config->target_count;
    case BROKER_REFUSED:
    case BROKER_FAILED:
    case BROKER_MASKED:
        return request->index < config->binding_count || request->index == NO_BINDING;
    default:
        return request->kind == BROKER_SIGN || request->kind == BROKER_FLUSHED;
    }
}
