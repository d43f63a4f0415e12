#include <stdio.h>

#include "base/alloc.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/options.h"

static const char help[] =
    "Usage: stile doctor [POLICY] [--json]\n"
    "\n"
    "Runs the real sandbox, and reports each protection with the fix for what is missing.\n"
    "Exits with 0 if commands can run under this policy, and otherwise with 1.\n"
    "\n"
    "  --json                       Print one object\n";

struct findings {
    struct health_report report;
    json_t *checks; /* NULL: print each as it comes */
    bool failed;
};

static void add(struct health_report *report, const char *name, enum health health, const char *detail,
                const char *remedy)
{
    static const char *const words[] = {
        [HEALTH_OK] = "ok", [HEALTH_NOTICE] = "notice", [HEALTH_FAILED] = "failed"};
    struct findings *findings = (struct findings *)report;
    findings->failed = findings->failed || health == HEALTH_FAILED;
    remedy = remedy && remedy[0] ? remedy : NULL;
    if (findings->checks) {
        json_array_append_new(findings->checks,
                              json_pack("{ss ss so so}", "name", name, "status", words[health], "detail",
                                        json_text(detail), "remedy", json_text(remedy)));
        return;
    }
    AUTO_FREE char *shown = text_visible(detail);
    AUTO_FREE char *fix = remedy ? text_visible(remedy) : NULL;
    printf("%-7s %-18s %s\n", words[health], name, shown);
    if (fix)
        printf("%-26s fix: %s\n", "", fix);
}

int command_doctor(int argc, char **argv)
{
    bool json = false;
    const struct own_option own[] = {{"--json", .set = &json}, {0}};
    AUTO(policy_free) struct policy policy = {0};
    AUTO_STRV struct strv operands = {0};
    int status = options_parse(&(struct options){help, own, true}, argc, argv, &policy, &operands);
    if (status != OPTIONS_CONTINUE)
        return status;
    if (operands.count)
        return complain("doctor takes no argument such as %s", operands.items[0]);
    struct findings findings = {{add}, json ? json_array() : NULL};
    session_diagnose(&policy, &findings.report);
    if (!json) {
        printf("\n%s\n", findings.failed ? "stile will refuse to run commands until this is fixed."
                                         : "stile can confine commands here.");
        return findings.failed;
    }
    AUTO_JSON json_t *object = json_pack("{sb so}", "ok", !findings.failed, "checks", findings.checks);
    return print_json(object) ? EXIT_REFUSED : findings.failed;
}
