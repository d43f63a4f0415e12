#include "tools/helper.h"

#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/size.h"
#include "base/text.h"

#define CONVERT_MEMORY (512 * MIB)
#define CONVERTED_MAX (96 * MIB)
#define REMARKS_MAX (2 * KIB)

struct collector {
    struct buf *into;
    size_t limit;
    bool overflowed;
};

struct timed_call timed_call_start(struct tool_call *call, double seconds)
{
    return (struct timed_call){call, clock_now() + (int64_t)(seconds * SECOND), seconds};
}

static void collect(void *context, const char *bytes, size_t length)
{
    struct collector *collector = context;
    size_t room = collector->limit - collector->into->length;
    collector->overflowed |= length > room;
    buf_add(collector->into, bytes, length < room ? length : room);
}

static void explain(const struct timed_call *timed, const struct helper_step *step,
                    const struct result *ended, const struct strv *remarks)
{
    struct result *result = timed->call->result;
    result->limit = ended->limit;
    if (ended->status == STATUS_TIMEOUT)
        result_refuse(result, STATUS_TIMEOUT, "%s did not finish within the call's %g s", step->name,
                      timed->seconds);
    else if (ended->status != STATUS_OK)
        result_refuse(result, ended->status, "%s",
                      ended->reason ? ended->reason : status_name(ended->status));
    else if (text_equal(ended->limit, "memory"))
        result_refuse(result, STATUS_FAILED, "%s needs more than %s of memory", step->name,
                      size_format(step->memory).text);
    else if (ended->signal)
        result_refuse(result, STATUS_FAILED, "%s crashed: %s", step->name, strsignal(ended->signal));
    else if (ended->exit_code)
        result_refuse(result, STATUS_FAILED, "%s failed: %s", step->name,
                      remarks->count ? remarks->items[remarks->count - 1] : "its helper gave no reason");
    else
        result_refuse(result, STATUS_FAILED, "%s gave more than %s", step->name,
                      size_format(step->output_limit).text);
}

bool helper_step_run(const struct timed_call *timed, const struct helper_step *step, struct buf *output,
                     struct strv *remarks)
{
    struct tool_call *call = timed->call;
    AUTO_BUF struct buf complaints = {0};
    struct collector out = {output, step->output_limit}, err = {&complaints, REMARKS_MAX};
    struct process_request request = {
        .command = {step->argv, .directory = "/", .environment = step->environment, .input = step->input,
                    .out = {collect, &out}, .err = {collect, &err}},
        .view = PROCESS_HELPER,
        .memory = step->memory,
    };
    struct process *process;
    struct error error;
    if (call->host->start(call, &request, &process, &error) < 0) {
        result_fail(call->result, STATUS_FAILED, &error);
        return false;
    }
    AUTO(result_free) struct result ended = {0};
    int64_t left = timed->deadline - clock_now();
    call->host->wait(process, left > 0 ? left : 1, call->cancel_fd, NULL, &ended);
    STRV_FOREACH (name, &ended.enforced)
        strv_add_once(&call->result->enforced, name);
    STRV_FOREACH (name, &ended.waived)
        strv_add_once(&call->result->waived, name);
    AUTO_STRV struct strv lines = {0};
    strv_split(&lines, buf_text(&complaints), '\n');
    STRV_FOREACH (line, &lines)
        strv_add_owned(remarks, text_visible(line));
    if (ended.status == STATUS_OK && !ended.signal && !ended.exit_code && !out.overflowed)
        return true;
    explain(timed, step, &ended, remarks);
    return false;
}

const char *web_string(const json_t *object, const char *name)
{
    const char *text = json_string_value(json_object_get(object, name));
    return text ? text : "";
}

bool helper_convert(const struct timed_call *timed, struct helper_step step, const struct buf *bytes,
                    struct buf *output, struct strv *remarks)
{
    AUTO_CLOSE int input = memfd_create("document", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (input < 0 || fd_write_all(input, bytes->data, bytes->length) < 0 || fd_seal(input) < 0) {
        result_refuse(timed->call->result, STATUS_FAILED, "cannot hold the document in memory: %m");
        return false;
    }
    step.input = input;
    step.memory = CONVERT_MEMORY;
    step.output_limit = CONVERTED_MAX;
    return helper_step_run(timed, &step, output, remarks);
}
