/* What the broker sends to the supervisor. The texts of one that passes are safe to show. */
#include "fuzz.h"

#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "net/broker/request.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const struct broker_config config = {.secret_count = 1, .binding_count = 2, .target_count = 3};
    AUTO_FREE struct broker_request *request = xalloc(sizeof *request);
    size = size < sizeof *request ? size : sizeof *request;
    if (size)
        memcpy(request, data, size);
    if (!broker_request_is_valid(request, size, &config))
        return 0;
    AUTO_FREE char *both = xformat("%s%s", request->text, request->more);
    if (strpbrk(both, "\n\x1b\x7f") || !utf8_valid(both, strlen(both)))
        abort();
    return 0;
}
