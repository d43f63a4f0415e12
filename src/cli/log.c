/* `stile log`. A call's intent and outcome share a line when they are near each other in the trail; lines
 * wait in a bounded queue for that, so that the output keeps the order of the intents. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "audit/read.h"
#include "base/alloc.h"
#include "base/path.h"
#include "base/resolve.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/options.h"
#include "workspace/stored.h"

#define EXIT_TAMPERED 1
#define QUEUE_MAX 1024

static const char help[] = "Usage: stile log [POLICY] [--json]\n"
                           "       stile log verify [POLICY] [--json]\n"
                           "\n"
                           "Show the workspace's audit trail, or check that nothing in it was changed.\n"
                           "Both exit with 1 if something was.\n"
                           "\n"
                           "  --json    the records as they are stored, one a line; for verify, one object\n";

struct log_entry {
    json_t *record;
    json_t *partner; /* of an intent, its outcome; of a job's end, the intent */
};

struct queue {
    struct log_entry entries[QUEUE_MAX];
    size_t start, count;
};

static const char *text_of(const json_t *record, const char *field)
{
    return json_string_value(json_object_get(record, field));
}

static bool is_event(const json_t *record, const char *event)
{
    return text_equal(text_of(record, "event"), event);
}

static bool is_job(const json_t *intent)
{
    return json_is_true(json_object_get(json_object_get(intent, "arguments"), "background"));
}

/* Strings bare, and lists with commas. */
static void add_value(struct buf *line, const json_t *value)
{
    size_t index;
    json_t *item;
    if (json_is_string(value))
        buf_add_text(line, json_string_value(value));
    else if (value && !json_is_array(value))
        json_add_compact(line, value);
    json_array_foreach (value, index, item) {
        buf_add_text(line, index ? ", " : "");
        add_value(line, item);
    }
}

static bool is_blank(const json_t *value)
{
    return !value || json_is_null(value) || (json_is_array(value) && !json_array_size(value)) ||
           (json_is_string(value) && !json_string_length(value));
}

static void add_labelled(struct buf *line, const char *label, const json_t *value)
{
    if (is_blank(value))
        return;
    buf_add_text(line, label);
    add_value(line, value);
}

static void add_start(struct buf *line, const json_t *record)
{
    struct tm parts = {0};
    char local[32] = "";
    const char *stamp = text_of(record, "time");
    if (stamp && strptime(stamp, "%Y-%m-%dT%H:%M:%S", &parts)) {
        time_t when = timegm(&parts);
        strftime(local, sizeof local, "%Y-%m-%d %H:%M:%S", localtime_r(&when, &parts));
    }
    buf_format(line, "%5lld  %s  ", json_integer_value(json_object_get(record, "seq")), local);
}

static void add_verdict(struct buf *line, const json_t *outcome)
{
    json_int_t code = json_integer_value(json_object_get(outcome, "exit_code"));
    json_int_t signal = json_integer_value(json_object_get(outcome, "signal"));
    const char *status = text_of(outcome, "status");
    char word[32];
    if (text_equal(status, "ok") && (signal || code))
        snprintf(word, sizeof word, "%s %lld", signal ? "signal" : "exit", signal ? signal : code);
    else
        snprintf(word, sizeof word, "%s", status ? status : "started");
    buf_format(line, "%-10s ", word);
}

static void add_remarks(struct buf *line, const json_t *intent, const json_t *outcome)
{
    AUTO_BUF struct buf remarks = {0};
    add_labelled(&remarks, "; ", json_object_get(intent, "mode"));
    add_labelled(&remarks, "; approval: ", json_object_get(intent, "approval"));
    double wall = json_number_value(json_object_get(outcome, "wall_ms"));
    if (wall >= 1000)
        buf_format(&remarks, "; %.1f s", wall / 1000);
    else if (wall > 0)
        buf_format(&remarks, "; %.0f ms", wall);
    json_int_t changed = json_integer_value(json_object_get(outcome, "changed"));
    if (changed > 0)
        buf_format(&remarks, "; %lld changed", changed);
    add_labelled(&remarks, "; limit: ", json_object_get(outcome, "limit"));
    add_labelled(&remarks, "; waived: ", json_object_get(outcome, "waived"));
    if (remarks.length)
        buf_format(line, "  (%s)", remarks.data + 2);
}

static void add_call(struct buf *line, const json_t *intent, const json_t *outcome)
{
    const json_t *summary = json_object_get(intent, "summary");
    add_verdict(line, outcome);
    add_value(line, is_blank(summary) ? json_object_get(intent, "tool") : summary);
    if (is_job(intent))
        buf_add_text(line, " &");
    add_remarks(line, intent, outcome);
}

/* `start` is the intent that started the job, or NULL if that lies too far back. */
static void add_job_end(struct buf *line, const json_t *end, const json_t *start)
{
    add_verdict(line, end);
    buf_add_text(line, "end of a job");
    add_labelled(line, ": ", json_object_get(start, "summary"));
    add_remarks(line, NULL, end);
}

static void add_event(struct buf *line, json_t *record)
{
    static const char *const shown_apart[] = {"version", "seq",  "time", "session", "event",
                                              "call",    "prev", "mac",  NULL};
    const char *key;
    json_t *value;
    buf_format(line, "%-10s", text_of(record, "event") ? text_of(record, "event") : "");
    json_object_foreach (record, key, value)
        if (!is_blank(value) && !text_matches_any(key, shown_apart)) {
            buf_format(line, " %s=", key);
            add_value(line, value);
        }
}

static void print_visible(const struct buf *line)
{
    AUTO_FREE char *visible = text_visible(buf_text(line));
    puts(visible);
}

static void print_oldest(struct queue *queue)
{
    AUTO_JSON json_t *record = queue->entries[queue->start].record;
    AUTO_JSON json_t *partner = queue->entries[queue->start].partner;
    AUTO_BUF struct buf line = {0};
    queue->start = (queue->start + 1) % QUEUE_MAX;
    queue->count--;
    add_start(&line, record);
    int indent = (int)line.length;
    const json_t *outcome = is_event(record, "job_ended") ? record : partner;
    if (is_event(record, "intent"))
        add_call(&line, record, outcome);
    else if (is_event(record, "job_ended"))
        add_job_end(&line, record, partner);
    else
        add_event(&line, record);
    print_visible(&line);
    if (!is_blank(json_object_get(outcome, "reason"))) {
        buf_truncate(&line, 0);
        buf_format(&line, "%*s%-10s ", indent, "", "");
        add_value(&line, json_object_get(outcome, "reason"));
        print_visible(&line);
    }
}

static struct log_entry *find_intent(struct queue *queue, const json_t *outcome)
{
    for (size_t i = queue->count; i--;) {
        struct log_entry *entry = &queue->entries[(queue->start + i) % QUEUE_MAX];
        if (is_event(entry->record, "intent") &&
            json_equal(json_object_get(entry->record, "call"), json_object_get(outcome, "call")) &&
            text_equal(text_of(entry->record, "session"), text_of(outcome, "session")))
            return entry;
    }
    return NULL;
}

static void take_pleasantly(void *context, const char *line, size_t length, bool authentic)
{
    struct queue *queue = context;
    json_t *record = authentic ? json_loadb(line, length, 0, NULL) : NULL;
    if (!record)
        record = json_pack("{ss so}", "event", "UNVERIFIED", "line", json_bytes(line, length - 1));
    struct log_entry *intent =
        is_event(record, "outcome") || is_event(record, "job_ended") ? find_intent(queue, record) : NULL;
    if (intent && !intent->partner && is_event(record, "outcome")) {
        intent->partner = record;
        return;
    }
    json_t *start = intent && is_event(record, "job_ended") ? json_incref(intent->record) : NULL;
    if (queue->count == QUEUE_MAX)
        print_oldest(queue);
    queue->entries[(queue->start + queue->count++) % QUEUE_MAX] = (struct log_entry){record, start};
}

static void take_as_json(void *context, const char *line, size_t length, bool authentic)
{
    if (authentic)
        fwrite(line, 1, length, context);
}

static int print_verdict(const struct audit_verdict *verdict, bool json)
{
    bool intact = json_array_size(verdict->faults) == 0;
    if (json) {
        AUTO_JSON json_t *object =
            json_pack("{sb sI sI sI ss* sb sO}", "intact", intact, "records", (json_int_t)verdict->records,
                      "first", (json_int_t)verdict->first, "last", (json_int_t)verdict->last, "mac",
                      verdict->records ? verdict->mac.digits : NULL, "unfinished", verdict->unfinished,
                      "faults", verdict->faults);
        return print_json(object);
    }
    size_t index;
    json_t *fault;
    json_array_foreach (verdict->faults, index, fault)
        printf("FAILED: %s\n", text_of(fault, "message"));
    if (intact && verdict->records)
        printf("intact: records %" PRIu64 " to %" PRIu64 ", last MAC %s\n", verdict->first, verdict->last,
               verdict->mac.digits);
    else if (intact)
        puts("intact: this workspace has no records");
    if (verdict->unfinished)
        puts("note: a writer was interrupted in mid-line; the next one will drop the fragment and say so");
    return 0;
}

static int show(const char *state, bool verify, bool json)
{
    AUTO_FREE struct queue *queue = xalloc(sizeof *queue);
    struct audit_reader reader = {take_pleasantly, queue};
    if (json)
        reader = (struct audit_reader){take_as_json, stdout};
    struct audit_verdict verdict;
    struct error error;
    int r = audit_read(state, verify ? NULL : &reader, &verdict, &error);
    while (queue->count)
        print_oldest(queue);
    if (r < 0)
        return complain_error(&error);
    AUTO_JSON json_t *faults = verdict.faults;
    if (verify && print_verdict(&verdict, json) != 0)
        return EXIT_REFUSED;
    if (fflush(stdout) != 0 || ferror(stdout))
        return errno == EPIPE ? EXIT_REFUSED : complain("cannot write to standard output: %m");
    if (!verify && json_array_size(faults))
        complain("the trail is not intact: %s", text_of(json_array_get(faults, 0), "message"));
    else if (!verify && !json && !verdict.records)
        puts("This workspace has no records yet.");
    return json_array_size(faults) ? EXIT_TAMPERED : 0;
}

/* A trail outlives its workspace. */
static char *find_orphaned_state(const struct policy *policy)
{
    AUTO_FREE char *path = resolve_path(policy->workspace, true, NULL);
    if (!path || access(path, F_OK) == 0)
        return NULL;
    AUTO_FREE char *root = stored_root(policy->home), *name = origin_folder_name(path);
    AUTO_FREE char *folder = path_join(root, name);
    return access(folder, F_OK) == 0 ? TAKE(folder) : NULL;
}

int command_log(int argc, char **argv)
{
    bool json = false;
    const struct own_option own[] = {{"--json", .set = &json}, {0}};
    AUTO(policy_free) struct policy policy = {0};
    AUTO_STRV struct strv operands = {0};
    int status = options_parse(&(struct options){help, own, .mixed = true}, argc, argv, &policy, &operands);
    if (status != OPTIONS_CONTINUE)
        return status;
    bool verify = operands.count && text_equal(operands.items[0], "verify");
    if (operands.count > verify)
        return complain("log: unexpected '%s'; use 'stile log' or 'stile log verify'",
                        operands.items[verify]);
    AUTO_FREE char *orphan = find_orphaned_state(&policy);
    if (orphan)
        return show(orphan, verify, json);
    struct workspace workspace;
    struct error error;
    if (open_workspace(&policy, &workspace, &error) < 0)
        return complain_error(&error);
    status = show(workspace.state, verify, json);
    workspace_close(&workspace);
    return status;
}
