/* The operations that read and write a file's bytes. */
#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/size.h"
#include "tools/files/save.h"
#include "tools/program/operations.h"

static void refuse_length(const struct tool_path *place, uint64_t limit)
{
    result_refuse(place->call->result, STATUS_CANCELLED, "%s is longer than max_output, which is %s",
                  place->given, size_format(limit).text);
    place->call->result->limit = LIMIT_OUTPUT;
}

static void send_file(const struct tool_path *place, int fd)
{
    struct tool_call *call = place->call;
    uint64_t limit = (uint64_t)argument_integer(call, "max_output", OUTPUT_DEFAULT), sent = 0;
    char bytes[64 * KIB];
    for (ssize_t got; (got = TEMP_FAILURE_RETRY(read(fd, bytes, sizeof bytes)));) {
        if (got < 0) {
            place_refuse(place, -errno, false);
        } else if ((uint64_t)place->status.st_size > limit || (sent += (uint64_t)got) > limit) {
            refuse_length(place, limit);
        } else if (tool_cancelled(call)) {
            result_refuse(call->result, STATUS_CANCELLED, "the call was cancelled");
        } else {
            call->program->out.write(call->program->out.context, bytes, (size_t)got);
            continue;
        }
        return;
    }
    call->result->status = STATUS_OK;
}

static void run_read(struct tool_call *call)
{
    AUTO_PLACE struct tool_path place = {0};
    if (!place_find(call, argument_string(call, "path"), true, &place))
        return;
    if (place.exists && !S_ISREG(place.status.st_mode)) {
        result_refuse(call->result, STATUS_INVALID, "%s is %s, not a regular file", place.given,
                      place_kind(&place));
        place_name_error(call, S_ISDIR(place.status.st_mode) ? EISDIR : EINVAL);
        return;
    }
    AUTO_CLOSE int fd = place_open(&place);
    if (fd < 0) {
        place_refuse(&place, fd, false);
        return;
    }
    send_file(&place, fd);
}

static int describe_read(const struct tool_call *call, struct tool_intent *intent, struct error *error)
{
    (void)error;
    tool_intend_path(call, "read", argument_string(call, "path"), CAP_FILESYSTEM_READ, intent);
    return 0;
}

static void run_write(struct tool_call *call)
{
    size_t length = call->program->input_length;
    char *bytes = length ? mmap(NULL, length, PROT_READ, MAP_PRIVATE, call->program->input, 0) : "";
    if (bytes == MAP_FAILED) {
        result_refuse(call->result, STATUS_FAILED, "there is no memory for the content");
        return;
    }
    if (tool_save(call, argument_string(call, "path"), bytes, length))
        call->result->status = STATUS_OK;
    if (length)
        munmap(bytes, length);
}

static int describe_write(const struct tool_call *call, struct tool_intent *intent, struct error *error)
{
    (void)error;
    tool_intend_path(call, "write", argument_string(call, "path"), CAP_WORKSPACE_WRITE, intent);
    json_object_set_new(intent->details, "input_bytes",
                        json_integer((json_int_t)call->program->input_length));
    return 0;
}

const struct tool read_operation = {
    "read",
    .parameters =
        (const struct parameter[]){{"path", PATH_PARAMETER, .required = true}, {OUTPUT_PARAMETER}, {0}},
    .describe = describe_read,
    .run = run_read,
};

const struct tool write_operation = {
    "write",
    .parameters = (const struct parameter[]){{"path", PATH_PARAMETER, .required = true}, {0}},
    .describe = describe_write,
    .run = run_write,
};
