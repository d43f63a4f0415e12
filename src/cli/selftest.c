#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/options.h"
#include "cli/stop.h"
#include "selftest/selftest.h"

static const char help[] =
    "Usage: stile selftest [POLICY] [--json]\n"
    "\n"
    "Tries each of stile's promises from inside the sandbox, against canaries that it makes and removes.\n"
    "Exits with 1 if any promise fails, and otherwise with 0.\n"
    "\n"
    "  --json                       Print one object\n";

static const char *const words[STANDING_COUNT] = {[STANDING_FAILED] = "failed",
                                                  [STANDING_HELD] = "held",
                                                  [STANDING_WAIVED] = "waived",
                                                  [STANDING_UNPROVEN] = "unproven"};

static size_t count(const struct selftest *report, enum standing standing)
{
    size_t total = 0;
    for (size_t i = 0; i < report->count; i++)
        total += report->findings[i].standing == standing;
    return total;
}

static int print_object(const struct selftest *report)
{
    json_t *probes = json_array();
    for (size_t i = 0; i < report->count; i++) {
        const struct finding *finding = &report->findings[i];
        json_array_append_new(
            probes, json_pack("{ss so ss so so}", "name", finding->name, "promise",
                              json_text(finding->promise), "status", words[finding->standing], "detail",
                              json_text(finding->detail), "control", json_text(finding->control)));
    }
    AUTO_JSON json_t *object = json_pack("{sb so so}", "ok", !count(report, STANDING_FAILED), "probes",
                                         probes, "notes", json_texts(&report->notes));
    return print_json(object);
}

static int print_table(const struct selftest *report)
{
    static const char row[] = "%-8s %-24s %-45s %s\n";
    printf(row, "RESULT", "PROBE", "A COMMAND CANNOT", "SEEN");
    for (size_t i = 0; i < report->count; i++) {
        const struct finding *finding = &report->findings[i];
        bool repeated = i && finding->standing == STANDING_FAILED &&
                        text_after(finding->detail, "not tried") &&
                        text_equal(finding->detail, finding[-1].detail);
        AUTO_FREE char *promise = text_visible(finding->promise);
        AUTO_FREE char *detail = text_visible(repeated ? "not tried, as above" : finding->detail);
        printf(row, words[finding->standing], finding->name, promise, detail);
    }
    printf("\n%zu held, %zu failed, %zu waived, %zu unproven\n", count(report, STANDING_HELD),
           count(report, STANDING_FAILED), count(report, STANDING_WAIVED), count(report, STANDING_UNPROVEN));
    if (fflush(stdout) != 0)
        return complain("cannot write the table: %s", strerror(errno));
    STRV_FOREACH (note, &report->notes)
        complain("note: %s", note);
    return 0;
}

int command_selftest(int argc, char **argv)
{
    bool json = false;
    const struct own_option own[] = {{"--json", .set = &json}, {0}};
    AUTO(policy_free) struct policy policy = {0};
    int status = options_parse(&(struct options){help, own, true}, argc, argv, &policy, NULL);
    if (status != OPTIONS_CONTINUE)
        return status;

    AUTO(selftest_free) struct selftest report = {0};
    struct error error;
    int signal = 0;
    AUTO_CLOSE int stop = stop_watch(&error);
    int r = stop < 0 ? stop : selftest_run(&policy, stop, &report, &signal, &error);
    if (r == -EINTR)
        return stop_status(stop, 128 + signal);
    if (r < 0)
        return complain_error(&error);
    if (json ? print_object(&report) : print_table(&report))
        return EXIT_REFUSED;
    return count(&report, STANDING_FAILED) != 0;
}
