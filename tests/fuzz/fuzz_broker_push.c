/* The start of a push. One that is allowed names only listed refs, however it is cut. */
#include "fuzz.h"

#include <stdlib.h>

#include "base/text.h"
#include "net/broker/confined/push.h"

static bool is_allowed(const uint8_t *data, size_t size, size_t step)
{
    AUTO_BROKER_CONFIG struct broker_config config = {0};
    AUTO(push_free) struct push push = {0};
    AUTO_BUF struct buf held = {0}, rejection = {0};
    enum reading reading = READING_MORE;
    strv_add(&config.push, "refs/heads/agent/*");
    for (size_t at = 0; at < size && reading == READING_MORE; at += step) {
        buf_add(&held, data + at, size - at < step ? size - at : step);
        reading = push_read(&push, &config, &held);
    }
    if (push.refusal)
        push_add_rejection(&push, &rejection);
    STRV_FOREACH (name, &push.refs)
        if (!push.refusal && !text_after(name, "refs/heads/agent/"))
            abort();
    return reading == READING_DONE && !push.refusal;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (is_allowed(data, size, size) != is_allowed(data, size, 1 + size % 5))
        abort();
    return 0;
}
