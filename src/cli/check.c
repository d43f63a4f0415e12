/* stile check: what would be decided, without running anything. */
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/options.h"
#include "policy/decide.h"
#include "shell/syntax.h"
#include "workspace/view.h"

static const char help[] =
    "Usage: stile check [POLICY] [--json] (-c SCRIPT | --lines FILE | [--] COMMAND [ARG...])\n"
    "\n"
    "Says what stile would decide about a command, and why. Nothing is run.\n"
    "The exit status is 0 whatever the decision.\n"
    "\n"
    "  -c SCRIPT       judge a bash script\n"
    "  --lines FILE    judge each line of FILE (- for standard input); prints JSON lines\n"
    "  --json          print the decision as JSON\n";

static const char *const verdicts[] = {
    [VERDICT_DENY] = "deny", [VERDICT_ASK] = "ask", [VERDICT_ALLOW] = "allow"};

static bool exists(const char *path)
{
    return access(path, F_OK) == 0;
}

static json_t *capabilities_json(unsigned capabilities)
{
    AUTO_STRV struct strv names = {0};
    capability_list(capabilities, &names);
    return json_texts(&names);
}

static json_t *decision_json(const struct decision *decision)
{
    json_t *object = json_object();
    json_object_set_new_nocheck(object, "class", json_string_nocheck(decision->class_name));
    json_object_set_new_nocheck(object, "decision", json_string_nocheck(verdicts[decision->verdict]));
    json_object_set_new_nocheck(object, "capabilities", capabilities_json(decision->wanted));
    json_object_set_new_nocheck(object, "granted", capabilities_json(decision->profile.capabilities));
    json_object_set_new_nocheck(object, "host_paths", json_texts(&decision->profile.host_paths));
    json_object_set_new_nocheck(object, "parsed", json_boolean(decision->parsed));
    json_object_set_new_nocheck(object, "reason", json_text(decision->reason));
    return object;
}

static void print_capabilities(const char *label, unsigned capabilities)
{
    AUTO_STRV struct strv names = {0};
    capability_list(capabilities, &names);
    AUTO_FREE char *joined = strv_join(&names, ", ");
    if (capabilities)
        printf("%-10s%s\n", label, joined);
}

static void print_for_people(const struct decision *decision)
{
    printf("decision  %s\nclass     %s\nreason    %s\n", verdicts[decision->verdict], decision->class_name,
           decision->reason);
    print_capabilities("wants", decision->wanted);
    print_capabilities("gets", decision->profile.capabilities & ~decision->to_confirm);
    print_capabilities("asks for", decision->to_confirm);
    STRV_FOREACH (path, &decision->profile.host_paths) {
        AUTO_FREE char *shown = text_visible(path);
        printf("outside   %s\n", shown);
    }
}

static void check_one(const struct policy *policy, const struct request *request, bool json)
{
    struct decision decision;
    decide(policy, request, &decision);
    if (json) {
        AUTO_JSON json_t *object = decision_json(&decision);
        AUTO_BUF struct buf line = {0};
        json_add_compact(&line, object);
        puts(buf_text(&line));
    } else {
        print_for_people(&decision);
    }
    decision_free(&decision);
}

/* Keeps no more of a line than it takes to see that it is too large. False at the end of the file. */
static bool read_line(FILE *file, struct buf *line)
{
    int byte;
    buf_truncate(line, 0);
    while ((byte = getc_unlocked(file)) != EOF && byte != '\n')
        if (line->length <= SHELL_SIZE_MAX)
            buf_add_char(line, (char)byte);
    return byte != EOF || line->length;
}

static int check_lines(const struct policy *policy, struct request *request, const char *path)
{
    FILE *file = strcmp(path, "-") == 0 ? stdin : fopen(path, "re");
    if (!file)
        return complain("cannot read %s: %s", path, strerror(errno));
    /* Whoever feeds it line by line waits for each answer. */
    bool interactive = ftello(file) < 0;
    AUTO_BUF struct buf line = {0};
    while (!ferror(stdout) && read_line(file, &line)) {
        request->script = buf_text(&line);
        request->script_length = line.length;
        check_one(policy, request, true);
        if (interactive)
            fflush(stdout);
    }
    int status = ferror(file) ? complain("cannot read %s: %s", path, strerror(errno)) : 0;
    if (file != stdin)
        fclose(file);
    return status;
}

static int check(const struct policy *policy, const char *script, const char *lines,
                 const struct strv *operands, bool json)
{
    if ((script != NULL) + (lines != NULL) + (operands->count > 0) != 1)
        return complain(
            "check needs exactly one of -c SCRIPT, --lines FILE and a command; see stile check --help");
    struct workspace workspace = {0};
    struct error error = {0};
    if (open_workspace(policy, &workspace, &error) < 0)
        return complain_error(&error);
    AUTO_STRV struct strv visible = {0};
    view_visible_places(&workspace, &visible);
    struct request request = {.script = script,
                              .script_length = script ? strlen(script) : 0,
                              .argv = operands->count ? operands->items : NULL,
                              .directory = workspace.path,
                              .visible = &visible,
                              .exists = exists};
    int status = 0;
    if (lines)
        status = check_lines(policy, &request, lines);
    else
        check_one(policy, &request, json);
    workspace_close(&workspace);
    if (fflush(stdout) != 0 || ferror(stdout))
        return complain("cannot write to standard output: %s", strerror(errno));
    return status;
}

int command_check(int argc, char **argv)
{
    const char *script = NULL, *lines = NULL;
    bool json = false;
    const struct own_option own[] = {
        {"-c", NULL, &script}, {"--lines", NULL, &lines}, {"--json", &json}, {0}};
    AUTO(policy_free) struct policy policy = {0};
    AUTO_STRV struct strv operands = {0};
    int status = options_parse(&(struct options){help, own, false}, argc, argv, &policy, &operands);
    return status == OPTIONS_CONTINUE ? check(&policy, script, lines, &operands, json) : status;
}
