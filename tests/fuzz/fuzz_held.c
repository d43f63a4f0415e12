/* The record of a held edit, and how it is shown. */
#include <assert.h>
#include <string.h>

#include "base/text.h"
#include "fuzz.h"
#include "session/review.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_BUF struct buf record = {0}, shown = {0};
    struct review review = {0};
    buf_add(&record, data, size);
    if (!(review.path = held_decode(&record, &review.host, &review.edit)))
        return 0;
    assert(review.path[0] == '/' && !strstr(review.path, "/../"));
    assert(review.host.bytes.length + review.edit.bytes.length < size);
    review_describe(&shown, &(struct workspace){.path = "/project"}, &review);
    assert(utf8_valid(shown.data, shown.length));
    for (size_t i = 0; i < shown.length; i++)
        assert((unsigned char)shown.data[i] >= ' ' || shown.data[i] == '\n' || shown.data[i] == '\t');
    free(review.path);
    held_version_free(&review.host);
    held_version_free(&review.edit);
    return 0;
}
