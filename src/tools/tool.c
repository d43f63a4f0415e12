#include "tools/tool.h"

#include <poll.h>
#include <string.h>

#include "base/alloc.h"
#include "base/path.h"
#include "base/text.h"

#define PREVIEW_MAX (4 * KIB)

const char *argument_string(const struct tool_call *call, const char *name)
{
    return json_string_value(json_object_get(call->arguments, name));
}

double argument_number(const struct tool_call *call, const char *name, double fallback)
{
    const json_t *value = json_object_get(call->arguments, name);
    if (json_is_string(value))
        return strtod(json_string_value(value), NULL);
    return json_is_number(value) ? json_number_value(value) : fallback;
}

int64_t argument_integer(const struct tool_call *call, const char *name, int64_t fallback)
{
    return (int64_t)argument_number(call, name, (double)fallback);
}

bool argument_boolean(const struct tool_call *call, const char *name)
{
    return json_is_true(json_object_get(call->arguments, name));
}

char *tool_path(const struct tool_call *call, const char *path)
{
    const char *in_home = text_equal(path, "~") ? "" : text_after(path, "~/");
    if (in_home && call->workspace->home)
        return xformat("%s/%s", call->workspace->home, in_home);
    return path[0] == '/' ? workspace_from_alias(call->workspace, path)
                          : path_join(call->workspace->path, path);
}

const char *tool_short_path(const struct tool_call *call, const char *path)
{
    const char *beneath = path_beneath(path, call->workspace->path);
    return !beneath || beneath[0] == '~' ? path : beneath[0] ? beneath : ".";
}

void tool_intend_path(const struct tool_call *call, const char *verb, const char *path, unsigned capabilities,
                      struct tool_intent *intent)
{
    AUTO_FREE char *absolute = tool_path(call, path);
    intent->path = path_clean("/", absolute);
    intent->summary = xformat("%s %s", verb, path);
    intent->request.path = intent->path;
    intent->request.directory = call->workspace->path;
    intent->request.capabilities |= capabilities;
}

int tool_intend_capabilities(const struct tool_call *call, struct tool_intent *intent, struct error *error)
{
    const json_t *names = json_object_get(call->arguments, "capabilities");
    for (size_t i = 0; i < json_array_size(names); i++) {
        unsigned capability = 0;
        int failure = capability_parse(json_string_value(json_array_get(names, i)), &capability, error);
        if (failure < 0)
            return failure;
        intent->request.capabilities |= capability;
    }
    return 0;
}

void tool_add_preview(struct buf *preview, const char *prefix, const char *text)
{
    size_t limit = preview->length + PREVIEW_MAX;
    while (*text && preview->length < limit) {
        size_t length = strcspn(text, "\n");
        if (length > PREVIEW_MAX)
            length = utf8_boundary(text, PREVIEW_MAX);
        buf_format(preview, "%s%.*s\n", prefix, (int)length, text);
        text += length + (text[length] == '\n');
    }
    if (*text)
        buf_format(preview, "[%zu more bytes are not shown]\n", strlen(text));
}

bool tool_cancelled(const struct tool_call *call)
{
    struct pollfd cancel = {call->cancel_fd, POLLIN, 0};
    return call->cancel_fd >= 0 && poll(&cancel, 1, 0) > 0;
}
