/* The input and output of an operation (see keeper.h). */
#include <sodium.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "mcp/internal.h"
#include "mcp/keeper.h"

#define INPUT_MAX (1024 * MIB)
#define NO_ROOM "there is no room for the input"

void upload_free(struct upload *upload)
{
    if (upload->length)
        close(upload->fd);
    *upload = (struct upload){0};
}

static const char *append(struct upload *upload, const json_t *data)
{
    size_t length = json_string_length(data);
    AUTO_FREE unsigned char *bytes = xalloc(length + 1);
    if (!json_is_string(data) || sodium_base642bin(bytes, length, json_string_value(data), length, NULL,
                                                   &length, NULL, sodium_base64_VARIANT_ORIGINAL) < 0)
        return "the input is not base64";
    if (upload->length + length > INPUT_MAX)
        return "the input is longer than 1 GiB";
    if (!length)
        return NULL;
    if (!upload->length && (upload->fd = memfd_create("input", MFD_CLOEXEC | MFD_ALLOW_SEALING)) < 0)
        return NO_ROOM;
    upload->length += length;
    return fd_write_all(upload->fd, bytes, length) < 0 ? NO_ROOM : NULL;
}

void upload_add(struct upload *upload, const json_t *data)
{
    const char *fault = upload->fault ?: append(upload, data);
    if (fault)
        upload_free(upload);
    upload->fault = fault;
}

struct output {
    struct mcp_call *call;
    int number;
};

static void send_output(void *context, const char *bytes, size_t length)
{
    const struct output *output = context;
    size_t size = sodium_base64_encoded_len(length, sodium_base64_VARIANT_ORIGINAL);
    AUTO_FREE char *data = sodium_bin2base64(xalloc(size), size, (const unsigned char *)bytes, length,
                                             sodium_base64_VARIANT_ORIGINAL);
    wire_send(output->call->server,
              wire_message(NULL, KEEPER_OUTPUT,
                           json_pack("{so si so}", "call", json_copy(output->call->route.id), "stream",
                                     output->number, "data", json_stringn_nocheck(data, size - 1))));
}

void streams_run(struct mcp_call *call, struct caller caller, struct result *result)
{
    const struct mcp_options *options = call->server->options;
    const struct upload *input = &call->input;
    struct output out = {call, STDOUT_FILENO}, err = {call, STDERR_FILENO};
    caller.program = &(struct program_streams){
        input->length ? input->fd : -1, input->length, {send_output, &out}, {send_output, &err}};
    if (input->fault || (input->length && fd_seal(input->fd) < 0))
        result_refuse(result, STATUS_INVALID, "%s", input->fault ?: NO_ROOM);
    else
        options->call(options->context, json_string_value(call->tool), call->arguments, &caller, result);
}
