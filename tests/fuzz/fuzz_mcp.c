/* Any bytes as a client's whole input. The server must end, and write nothing but lines of JSON. */
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "fuzz.h"
#include "mcp/server.h"

static void echo(void *context, const char *tool, const json_t *arguments, const struct caller *caller,
                 struct result *result)
{
    (void)context;
    const struct question question = {tool, "everything", NULL, true};
    if (json_object_get(arguments, "ask") && caller->confirm &&
        caller->confirm(caller->context, &question) >= ANSWER_ONCE)
        abort(); /* No input can know the ticket. */
    result->status = STATUS_OK;
    AUTO_BUF struct buf input = {0};
    if (caller->program && caller->program->input >= 0) {
        if (fd_read_all(caller->program->input, GIB, &input) < 0 ||
            input.length != caller->program->input_length)
            abort();
        caller->program->out.write(caller->program->out.context, input.data, input.length);
    }
    json_add_compact(&result->out, arguments);
    json_add_compact(&result->text, arguments);
}

static void check_lines(const struct buf *output)
{
    for (const char *line = buf_text(output), *end; *line; line = end + 1) {
        if (!(end = strchr(line, '\n')))
            abort();
        AUTO_JSON json_t *message = json_loadb(line, (size_t)(end - line), 0, NULL);
        if (!json_object_get(json_is_array(message) ? json_array_get(message, 0) : message, "jsonrpc"))
            abort();
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_CLOSE int input = memfd_create("input", MFD_CLOEXEC);
    AUTO_CLOSE int output = memfd_create("output", MFD_CLOEXEC);
    AUTO_JSON json_t *tools = json_pack("[{ss}]", "name", "echo");
    AUTO_BUF struct buf written = {0};
    struct error error = {0};
    const struct mcp_options options = {input, output, -1, tools, "", echo, NULL};
    if (fd_write_all(input, data, size) < 0 || lseek(input, 0, SEEK_SET) < 0 ||
        mcp_serve(&options, &error) < 0 || lseek(output, 0, SEEK_SET) < 0 ||
        fd_read_all(output, GIB, &written) < 0)
        abort();
    check_lines(&written);
    return 0;
}
