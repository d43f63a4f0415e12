/* The input is a script, and then a shell's report of its variables. */
#include <stdlib.h>
#include <string.h>

#include "fuzz.h"
#include "tools/state.h"
#include "tools/terminal/exports.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_BUF struct buf input = {0};
    AUTO_STRV struct strv kept = {0};
    buf_add(&input, data, size);
    struct tool_state state = {0};
    struct result result = {0};
    struct tool_call call = {
        .result = &result, .state = &state, .policy = &(struct policy){0}, .profile = &(struct profile){0}};
    variables_init(&state.variables);
    variables_take(&call, &input);
    variables_list(&state.variables, &kept);
    STRV_FOREACH (change, &kept)
        if (change[0] == '=' || !change[0] || strncmp(change, "BASH_ENV=", strlen("BASH_ENV=")) == 0)
            abort();
    struct exports found = exports_find(buf_text(&input), &kept);
    if (!found.any && (found.last || found.outright))
        abort();
    variables_free(&state.variables);
    result_free(&result);
    return 0;
}
