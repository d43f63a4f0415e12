#include "cli/agent_report.h"

#include "base/alloc.h"
#include "base/path.h"
#include "base/text.h"
#include "model/broker_config.h"
#include "policy/decide.h"
#include "policy/reach.h"
#include "protect/held.h"

#define SHOWN_MAX 8

/* "a, b and 7 more", to be freed. */
static char *shorten(const struct strv *items)
{
    struct buf text = {0};
    for (size_t i = 0; i < items->count && i < SHOWN_MAX; i++)
        buf_format(&text, "%s%s", i ? ", " : "", items->items[i]);
    if (items->count > SHOWN_MAX)
        buf_format(&text, " and %zu more", items->count - SHOWN_MAX);
    return buf_take(&text);
}

static void list_places(const struct policy *policy, const struct strv *models, struct strv *places)
{
    AUTO_JSON json_t *document = policy_credentials(policy, true);
    AUTO_BROKER_CONFIG struct broker_config config = {0};
    strv_add_all(places, models);
    if (policy->network.open)
        strv_add(places, "any public address");
    STRV_FOREACH (host, &policy->network.hosts)
        strv_add_once(places, host);
    STRV_FOREACH (port, &policy->network.host_ports) {
        AUTO_FREE char *place = xformat("localhost:%s", port);
        strv_add_once(places, place);
    }
    if (broker_config_read(document, &config, &(struct error){0}) == 0)
        for (size_t i = 0; i < config.binding_count; i++) {
            const struct binding *one = &config.bindings[i];
            AUTO_FREE char *place = binding_authority(one);
            if (!strv_has(models, place))
                strv_format(places, "%s with %s", place, config.secrets[one->secret].name);
        }
    STRV_FOREACH (target, &policy->credentials.ssh)
        strv_format(places, "%s with your ssh key", target);
}

char *agent_describe_access(const struct policy *policy, const struct strv *models)
{
    AUTO_STRV struct strv roots = {0}, places = {0};
    strv_add_all(&roots, &policy->writable);
    if (!roots.count) {
        strv_add(&roots, policy->workspace);
        strv_add_all(&roots, &policy->add_dirs);
    }
    if (policy_can_give(policy, CAP_NETWORK))
        list_places(policy, models, &places);
    AUTO_FREE char *where = strv_join(&roots, ", "), *reach = strv_join(&places, ", ");
    AUTO_FREE char *refs = strv_join(&policy->credentials.push, ", ");
    AUTO_FREE char *text = xformat("%s %s, and reach %s%s%s%s",
                                   policy_can_give(policy, CAP_WORKSPACE_WRITE) ? "write in" : "only read",
                                   where, places.count ? reach : "nothing", refs[0] ? "; push to " : "", refs,
                                   policy->credentials.sign_commits ? "; sign commits" : "");
    return text_visible(text);
}

void agent_print_summary(const char *name, const struct workspace *workspace, const struct result *result,
                         const struct strv *flags)
{
    AUTO_STRV struct strv held = {0}, names = {0}, notes = {0};
    AUTO_FREE char *changed = shorten(&result->changed), *joined = strv_join(flags, " ");
    if (result->changed.count)
        complain("%s changed %s. `stile changes` shows each step, and `stile undo` takes one back", name,
                 changed);
    else if (result->changed_complete)
        complain("%s changed no file", name);
    held_list(workspace, &held);
    STRV_FOREACH (path, &held)
        strv_add(&names, path_beneath(path, workspace->path) ?: path);
    AUTO_FREE char *waiting = shorten(&names);
    if (held.count)
        complain("held for you: %s. `stile held` shows, applies or drops them", waiting);
    strv_add_all(&notes, &result->notes);
    held_withdraw_notes(&notes);
    STRV_FOREACH (note, &notes)
        complain("note: %s", note);
    if (flags->count)
        complain("to allow next time what was refused, add: %s", joined);
}
