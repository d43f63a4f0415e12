/* The parser, the classifier, the decision and the scan of script files, on any bytes. */
#include "fuzz.h"

#include <stdlib.h>
#include <string.h>

#include "policy/decide.h"
#include "policy/rules.h"
#include "shell/contents.h"
#include "shell/script_text.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *denied[] = {"git", "push", "-f", NULL}, *places[] = {"/ws", NULL};
    struct rule rules[] = {{RULE_DENY, {denied, 3}, NULL}, {RULE_ALLOW, {denied, 1}, NULL}};
    struct policy policy = {.mode = MODE_ASK,
                            .workspace = "/ws",
                            .home = "/home/dev",
                            .network.open = true,
                            .rules = &(struct rules){rules, COUNT(rules)}};
    struct request request = {.script = size ? (const char *)data : "",
                              .script_length = size,
                              .directory = "/ws",
                              .visible = &(struct strv){places, 1}};
    struct decision decision;
    decide(&policy, &request, &decision);
    unsigned effects = decision.profile.capabilities & (CAP_WORKSPACE_WRITE | CAP_GIT_WRITE | CAP_NETWORK);
    if (strcmp(decision.class_name, "read_only") == 0 && (effects || !decision.parsed))
        abort();
    if (decision.verdict == VERDICT_DENY && decision.profile.capabilities)
        abort();
    if (!decision.reason[0] || strpbrk(decision.reason, "\n\r\033"))
        abort();
    decision_free(&decision);
    char *script = strndup(request.script, size);
    if (script)
        free(shell_without_contents(script));
    char *copy = strndup(request.script, size);
    struct script_text whole = {0}, tasks = {0};
    script_text_scan(script, &whole);
    script_text_scan_tasks(copy, &(struct strv){denied, 3}, &tasks);
    if (script &&
        ((tasks.checks_out && !whole.checks_out) || (tasks.installs_hooks && !whole.installs_hooks)))
        abort();
    free(copy);
    free(script);
    return 0;
}
