#include "base/text.h"
#include "cli/commands.h"
#include "cli/options.h"
#include "tools/table.h"

static const char help[] =
    "Usage: stile tools [POLICY] [--format mcp|openai|anthropic]\n"
    "\n"
    "Prints the policy's tools as a JSON array, ready for the `tools` field of an MCP\n"
    "listing (the default), a chat completion request or a messages request.\n";

static json_t *for_mcp(json_t *tool)
{
    return json_incref(tool);
}

static json_t *declaration(const json_t *tool, const char *schema_field)
{
    return json_pack("{sO sO sO}", "name", json_object_get(tool, "name"), "description",
                     json_object_get(tool, "description"), schema_field,
                     json_object_get(tool, "inputSchema"));
}

static json_t *for_openai(json_t *tool)
{
    return json_pack("{ss so}", "type", "function", "function", declaration(tool, "parameters"));
}

static json_t *for_anthropic(json_t *tool)
{
    return declaration(tool, "input_schema");
}

static const struct format {
    const char *name;
    json_t *(*convert)(json_t *tool);
} formats[] = {{"mcp", for_mcp}, {"openai", for_openai}, {"anthropic", for_anthropic}};

static int print_tools(const struct policy *policy, const struct format *format)
{
    AUTO_JSON json_t *tools = tool_list(policy);
    AUTO_JSON json_t *converted = json_array();
    for (size_t i = 0; i < json_array_size(tools); i++)
        json_array_append_new(converted, format->convert(json_array_get(tools, i)));
    return print_json(converted);
}

int command_tools(int argc, char **argv)
{
    const char *name = formats[0].name;
    const struct own_option own[] = {{"--format", .value = &name}, {0}};
    AUTO(policy_free) struct policy policy = {0};
    int status = options_parse(&(struct options){help, own, true}, argc, argv, &policy, NULL);
    if (status != OPTIONS_CONTINUE)
        return status;
    for (size_t i = 0; i < COUNT(formats); i++)
        if (text_equal(name, formats[i].name))
            return print_tools(&policy, &formats[i]);
    return complain("unknown format \"%s\": use mcp, openai or anthropic", name);
}
