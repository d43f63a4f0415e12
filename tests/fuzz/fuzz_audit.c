/* The input is added to a good trail's segment. That must never pass for a record, or stop the writer. */
#include "fuzz.h"

#include <fcntl.h>
#include <string.h>

#include "audit/audit.h"
#include "audit/read.h"
#include "base/alloc.h"
#include "base/fd.h"
#include "base/file.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char state[] = "/tmp/stile-fuzz.XXXXXX";
    struct audit *audit;
    struct audit_verdict verdict;
    struct error error;
    if (!mkdtemp(state) || audit_open(state, 0, &audit, &error) < 0 ||
        audit_append(audit, "a", NULL, &error) < 0)
        abort();
    AUTO_FREE char *path = xformat("%s/" CHAIN_FOLDER "/%s", state, segment_name(1).text);
    AUTO_CLOSE int segment = open(path, O_WRONLY | O_APPEND | O_CLOEXEC);
    if (fd_write_all(segment, data, size) < 0 || audit_append(audit, "b", NULL, &error) < 0 ||
        audit_read(state, NULL, &verdict, &error) < 0)
        abort();
    bool has_line = memchr(data, '\n', size);
    if (has_line != (json_array_size(verdict.faults) > 0) || verdict.records != (size && !has_line ? 3 : 2))
        abort();
    json_decref(verdict.faults);
    audit_close(audit);
    return tree_remove(AT_FDCWD, state) < 0 ? -1 : 0;
}
