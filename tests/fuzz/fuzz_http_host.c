/* A client's HTTP requests. How the stream is cut must not change what is found. */
#include "fuzz.h"

#include <stdlib.h>

#include "net/gate/confined/http.h"

static enum claim read_in_steps(const uint8_t *data, size_t size, size_t step)
{
    const struct host_name expected = {"a.test"};
    struct host_name found;
    struct http_reader reader = {0};
    enum claim claim = CLAIM_PENDING;
    for (size_t at = 0; at < size && claim == CLAIM_PENDING; at += step)
        claim = http_read(&reader, data + at, size - at < step ? size - at : step, &expected, &found);
    return claim;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (read_in_steps(data, size, size) != read_in_steps(data, size, 1 + size % 5))
        abort();
    return 0;
}
