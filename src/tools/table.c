#include "tools/table.h"

#include "base/alloc.h"
#include "base/text.h"
#include "tools/builtin.h"
#include "tools/schema.h"
#include "tools/web/web.h"

static const struct tool *const tools[] = {
    &read_file_tool, &search_files_tool, &patch_tool, &write_file_tool, &delete_file_tool,
    &move_file_tool, &terminal_tool,     &job_tool,   &fetch_url_tool,  &search_internet_tool,
};

/* Why the policy does not offer the tool, or NULL if it does. */
static const char *why_absent(const struct tool *tool, const struct policy *policy)
{
    bool research = policy->surface == SURFACE_RESEARCH;
    if (tool->offer == OFFER_CODING && research)
        return "it is not on the research surface; the operator can use --surface coding";
    if (tool->offer == OFFER_WEB && policy->network.off)
        return "--no-network turns off the web tools";
    if (tool->offer == OFFER_WEB && !research && !policy->web)
        return "it is not on the coding surface; the operator can add --web or use --surface research";
    if (tool == &search_internet_tool && !policy->search.provider)
        return "the policy sets no search.provider; `stile doctor` says how to";
    return NULL;
}

const struct tool *tool_find(const struct policy *policy, const char *name, struct result *result)
{
    AUTO_STRV struct strv offered = {0};
    for (size_t i = 0; i < COUNT(tools); i++) {
        if (!text_equal(tools[i]->name, name))
            continue;
        const char *why = why_absent(tools[i], policy);
        if (why)
            result_refuse(result, STATUS_DENIED, "this session has no %s: %s", name, why);
        return why ? NULL : tools[i];
    }
    for (size_t i = 0; i < COUNT(tools); i++)
        if (!why_absent(tools[i], policy))
            strv_add(&offered, tools[i]->name);
    AUTO_FREE char *shown = text_visible(name);
    AUTO_FREE char *names = strv_join(&offered, ", ");
    result_refuse(result, STATUS_INVALID, "unknown tool \"%.64s\"; the tools are %s", shown, names);
    return NULL;
}

int tool_validate(const struct tool *tool, const json_t *arguments, struct error *error)
{
    return schema_validate(tool, arguments, error);
}

int tool_describe(const struct tool *tool, const struct tool_call *call, struct tool_intent *intent,
                  struct error *error)
{
    *intent = (struct tool_intent){.details = schema_metadata(tool, call->arguments)};
    int described = tool->describe(call, intent, error);
    if (described < 0)
        tool_intent_free(intent);
    return described;
}

void tool_intent_free(struct tool_intent *intent)
{
    free(intent->directory);
    free(intent->path);
    strv_free(&intent->words);
    free(intent->summary);
    free(intent->preview);
    json_decref(intent->details);
    *intent = (struct tool_intent){0};
}

void tool_run(const struct tool *tool, const struct tool_intent *intent, struct tool_call *call)
{
    call->intent = intent;
    tool->run(call);
}

json_t *tool_list(const struct policy *policy)
{
    json_t *list = json_array();
    for (size_t i = 0; i < COUNT(tools); i++) {
        const struct tool *tool = tools[i];
        if (why_absent(tool, policy))
            continue;
        json_t *annotations =
            json_pack("{sb sb sb sb}", "readOnlyHint", tool->read_only, "destructiveHint", tool->destructive,
                      "idempotentHint", tool->idempotent, "openWorldHint", tool->open_world);
        json_array_append_new(list, json_pack("{ss ss ss so so}", "name", tool->name, "title", tool->title,
                                              "description", tool->description, "inputSchema",
                                              schema_json(tool), "annotations", annotations));
    }
    return list;
}
