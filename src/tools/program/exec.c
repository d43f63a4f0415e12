/* The operation that runs a command. */
#include <errno.h>
#include <string.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/path.h"
#include "base/size.h"
#include "base/text.h"
#include "tools/files/place.h"
#include "tools/program/operations.h"

#define TIMEOUT_PARAMETER "timeout", PARAMETER_NUMBER, .minimum = 0.001, .maximum = 1e9

struct running {
    struct tool_call *call;
    struct process *process;
    uint64_t room;
    bool overflowed;
};

struct stream {
    struct running *running;
    struct sink sink;
};

static void pass_on(void *context, const char *bytes, size_t length)
{
    const struct stream *stream = context;
    struct running *running = stream->running;
    size_t passed = length < running->room ? length : (size_t)running->room;
    running->room -= passed;
    if (passed)
        stream->sink.write(stream->sink.context, bytes, passed);
    if (passed < length && !running->overflowed) {
        running->overflowed = true;
        running->call->host->signal(running->process, SIGKILL, 0);
    }
}

void operation_run(struct tool_call *call, struct command command, bool lasting)
{
    uint64_t limit = (uint64_t)argument_integer(call, "max_output", OUTPUT_DEFAULT);
    struct running running = {call, .room = limit};
    struct stream out = {&running, call->program->out}, err = {&running, call->program->err};
    struct error error = {0};
    bool entered;
    int64_t timeout = (int64_t)(argument_number(call, "timeout", 0) * SECOND);
    command.directory = call->intent->directory;
    command.input = call->program->input;
    command.out = (struct sink){pass_on, &out};
    command.err = command.err.write ? command.err : (struct sink){pass_on, &err};
    if (!place_check_folder(call, command.directory, &entered))
        return;
    if (call->host->start(call, &(struct process_request){command, .lasting = lasting, .timeout = timeout},
                          &running.process, &error) < 0) {
        result_fail(call->result, STATUS_FAILED, &error);
        return;
    }
    call->host->wait(running.process, timeout, call->cancel_fd, NULL, call->result);
    if (!running.overflowed || call->result->status != STATUS_OK)
        return;
    result_refuse(call->result, STATUS_CANCELLED, "the output is longer than max_output, which is %s",
                  size_format(limit).text);
    call->result->limit = LIMIT_OUTPUT;
}

void operation_strings(const struct tool_call *call, const char *name, struct strv *list)
{
    const json_t *strings = json_object_get(call->arguments, name);
    for (size_t i = 0; i < json_array_size(strings); i++)
        strv_add(list, json_string_value(json_array_get(strings, i)));
}

static void run_exec(struct tool_call *call)
{
    AUTO_STRV struct strv argv = {0}, environment = {0};
    operation_strings(call, "argv", &argv);
    operation_strings(call, "env", &environment);
    operation_run(call, (struct command){argv.items, .environment = &environment},
                  argument_boolean(call, "lasting"));
}

void operation_intend_command(const struct tool_call *call, const char *folder, struct tool_intent *intent)
{
    AUTO_FREE char *absolute = tool_path(call, folder ?: ".");
    intent->directory = path_clean("/", absolute);
    intent->command = true;
    intent->request.argv = intent->words.items;
    intent->request.directory = intent->directory;
    if (call->program->input >= 0)
        json_object_set_new(intent->details, "input_bytes",
                            json_integer((json_int_t)call->program->input_length));
}

/* Variables can change what a command does, so it is judged as `env NAME=VALUE COMMAND`. Their values are
 * shown in a question, and are not recorded. */
static int describe_exec(const struct tool_call *call, struct tool_intent *intent, struct error *error)
{
    AUTO_STRV struct strv argv = {0}, environment = {0};
    AUTO_BUF struct buf summary = {0}, preview = {0};
    operation_strings(call, "argv", &argv);
    operation_strings(call, "env", &environment);
    if (!argv.count || !argv.items[0][0])
        return error_set(error, EINVAL, "exec", "\"argv\" must start with a program's name");
    /* `env` would take such a name for a variable or an option, and the next word would be judged. */
    if (environment.count && (strchr(argv.items[0], '=') || argv.items[0][0] == '-'))
        return error_set(error, EINVAL, "exec",
                         "with \"env\", a program's name cannot hold = or start with -");
    if (environment.count)
        strv_add(&intent->words, "env");
    STRV_FOREACH (assignment, &environment) {
        int length = (int)strcspn(assignment, "=");
        if (!length || !assignment[length] || assignment[0] == '-')
            return error_set(error, EINVAL, "exec", "each item of \"env\" must be NAME=VALUE");
        strv_add(&intent->words, assignment);
        buf_format(&summary, "%.*s=... ", length, assignment);
        tool_add_preview(&preview, "", assignment);
    }
    for (size_t i = 0; i < argv.count; i++) {
        buf_add_text(&summary, i ? " " : "");
        text_add_quoted(&summary, argv.items[i]);
    }
    strv_add_all(&intent->words, &argv);
    intent->summary = buf_take(&summary);
    intent->preview = preview.length ? buf_take(&preview) : NULL;
    operation_intend_command(call, argument_string(call, "cwd"), intent);
    return tool_intend_capabilities(call, intent, error);
}

const struct tool exec_operation = {
    "exec",
    .parameters =
        (const struct parameter[]){
            {"argv", PARAMETER_STRINGS, .required = true, .maximum = WORDS_MAX},
            {"cwd", PATH_PARAMETER},
            {"env", PARAMETER_STRINGS, .maximum = WORDS_MAX, .content = true},
            {TIMEOUT_PARAMETER},
            {OUTPUT_PARAMETER},
            {"capabilities", PARAMETER_STRINGS},
            {"lasting", PARAMETER_BOOLEAN},
            {0},
        },
    .describe = describe_exec,
    .run = run_exec,
};
