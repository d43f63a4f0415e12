/* stile check: what would be decided, without running anything. */
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/options.h"
#include "policy/decide.h"
#include "shell/syntax.h"
#include "view/base.h"

static const char help[] =
    "Usage: stile check [POLICY] [--json] (-c SCRIPT | --lines FILE | [--] COMMAND [ARG...])\n"
    "\n"
    "Says what stile would decide about a command, and why. Nothing is run.\n"
    "The exit status is 0 whatever the decision.\n"
    "\n"
    "  -c SCRIPT       judge a bash script\n"
    "  --lines FILE    judge each line of FILE (- for standard input); prints JSON lines\n"
    "  --json          print the decision as JSON\n";

static void add_capabilities(struct buf *line, const char *opening, unsigned capabilities)
{
    buf_add_text(line, opening);
    for (unsigned left = capabilities; left; left &= left - 1) {
        buf_add_text(line, left == capabilities ? "\"" : ",\"");
        buf_add_text(line, capability_name(left & -left));
        buf_add_char(line, '"');
    }
}

/* Fixed words are put together by hand: building an object for each line would take longer than deciding. */
static void print_as_json(const struct decision *decision)
{
    AUTO_BUF struct buf line = {0};
    AUTO_JSON json_t *paths = json_texts(&decision->profile.host_paths);
    AUTO_JSON json_t *reason = json_string_nocheck(decision->reason);
    buf_reserve(&line, 512);
    add_capabilities(&line, "\"capabilities\":[", decision->wanted);
    add_capabilities(&line, "],\"granted\":[", decision->profile.capabilities);
    buf_add_text(&line, "],\"host_paths\":");
    json_add_compact(&line, paths);
    buf_add_text(&line, ",\"reason\":");
    json_add_compact(&line, reason);
    printf("{\"class\":\"%s\",\"decision\":\"%s\",\"parsed\":%s,%s}\n", decision->class_name,
           verdict_name(decision->verdict), decision->parsed ? "true" : "false", line.data);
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
    printf("decision  %s\nclass     %s\nreason    %s\n", verdict_name(decision->verdict),
           decision->class_name, decision->reason);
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
    (json ? print_as_json : print_for_people)(&decision);
    decision_free(&decision);
}

/* Keeps no more of a line than it takes to see that it is too large. False at the end of the file. */
static bool read_line(FILE *file, struct buf *line)
{
    int byte;
    size_t length = 0;
    buf_truncate(line, 0);
    char *room = buf_reserve(line, SHELL_SIZE_MAX + 1);
    while ((byte = getc_unlocked(file)) != EOF && byte != '\n')
        if (length <= SHELL_SIZE_MAX)
            room[length++] = (char)byte;
    buf_commit(line, length);
    /* As Windows saves a list. A line that was cut short stays too large. */
    if (length <= SHELL_SIZE_MAX && byte == '\n' && length && room[length - 1] == '\r')
        buf_truncate(line, length - 1);
    if (length <= SHELL_SIZE_MAX && text_after(room, "\xef\xbb\xbf"))
        buf_consume(line, 3);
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
    AUTO(view_free) struct view view = {0};
    view_plan_base((struct base_request){&workspace, NULL, &policy->env, !policy->no_host_caches}, &view);
    view_list_places(&view, &workspace, &visible);
    struct request request = {.script = script,
                              .script_length = script ? strlen(script) : 0,
                              .argv = operands->count ? operands->items : NULL,
                              .directory = workspace.path,
                              .visible = &visible,
                              .exists = path_exists_on_host};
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
