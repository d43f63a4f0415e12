/* The operations that run a command: exec, and tar for a tree. */
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/path.h"
#include "base/size.h"
#include "base/text.h"
#include "tools/files/place.h"
#include "tools/program/operations.h"
#include "tools/terminal/capture.h"

#define WORDS_MAX 30000
#define TAR_BLOCK 512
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

static void run_command(struct tool_call *call, struct command command)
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
    if (call->host->start(call,
                          &(struct process_request){command, .lasting = argument_boolean(call, "lasting"),
                                                    .timeout = timeout},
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

static void add_strings(const struct tool_call *call, const char *name, struct strv *list)
{
    const json_t *strings = json_object_get(call->arguments, name);
    for (size_t i = 0; i < json_array_size(strings); i++)
        strv_add(list, json_string_value(json_array_get(strings, i)));
}

static void run_exec(struct tool_call *call)
{
    AUTO_STRV struct strv argv = {0}, environment = {0};
    add_strings(call, "argv", &argv);
    add_strings(call, "env", &environment);
    run_command(call, (struct command){argv.items, .environment = &environment});
}

static void intend_command(const struct tool_call *call, const char *folder, struct tool_intent *intent)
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
    add_strings(call, "argv", &argv);
    add_strings(call, "env", &environment);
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
    intend_command(call, argument_string(call, "cwd"), intent);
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

/* tar runs in the call's sandbox, so an archive can do no more than a command. */
static void run_tar(struct tool_call *call)
{
    struct result *result = call->result;
    AUTO_CAPTURE struct capture said = {.limit = 4 * KIB, .clean = true};
    AUTO_BUF struct buf complaint = {0};
    run_command(call, (struct command){call->intent->words.items, .err = capture_sink(&said)});
    capture_take(&said, &complaint);
    if (result->status == STATUS_OK && result->exit_code)
        result_refuse(result, STATUS_INVALID, "%s", complaint.length ? complaint.data : "tar did not finish");
}

static int describe_pack(const struct tool_call *call, struct tool_intent *intent, struct error *error)
{
    const char *path = argument_string(call, "path") ?: ".";
    AUTO_STRV struct strv excluded = {0};
    add_strings(call, "exclude", &excluded);
    strv_split(&intent->words, "tar -c -f - --anchored --no-wildcards --no-unquote", ' ');
    intent->summary = xformat("pack %s", path);
    intend_command(call, path, intent);
    STRV_FOREACH (one, &excluded) {
        AUTO_FREE char *written = path_clean(intent->directory, one);
        AUTO_FREE char *absolute = workspace_from_alias(call->workspace, written);
        const char *beneath = path_beneath(absolute, intent->directory);
        if (!beneath || !beneath[0])
            return error_set(error, EINVAL, "pack", "\"exclude\" has %s, which is not beneath %s", one, path);
        strv_format(&intent->words, "--exclude=./%s", beneath);
    }
    strv_add(&intent->words, ".");
    /* The words are stile's own, so this is judged as a read of the folder. */
    intent->request.argv = NULL;
    intent->request.path = intent->directory;
    intent->request.capabilities = CAP_FILESYSTEM_READ;
    return 0;
}

/* tar accepts an archive that stops between two files. */
static bool has_end_mark(const struct program_streams *program)
{
    static const char zeros[TAR_BLOCK];
    char last[TAR_BLOCK];
    return program->input_length % TAR_BLOCK == 0 &&
           pread(program->input, last, sizeof last, (off_t)program->input_length - TAR_BLOCK) == TAR_BLOCK &&
           memcmp(last, zeros, sizeof last) == 0;
}

static int describe_unpack(const struct tool_call *call, struct tool_intent *intent, struct error *error)
{
    if (!call->program->input_length)
        return error_set(error, EINVAL, "unpack", "the archive is empty");
    if (!has_end_mark(call->program))
        return error_set(error, EINVAL, "unpack", "the archive is cut off, or is not uncompressed tar");
    AUTO_FREE char *path = tool_path(call, argument_string(call, "path") ?: ".");
    strv_split(&intent->words, "sh -c", ' ');
    strv_add(&intent->words, "mkdir -p \"$0\" && cd -P \"$0\" && exec tar -x -p -f - --no-same-owner");
    strv_add(&intent->words, path);
    intent->summary = xformat("unpack %s", argument_string(call, "path") ?: ".");
    intend_command(call, NULL, intent);
    /* As an unknown program is: an archive may hold anything, a repository too. */
    static char *const unknown[] = {"/unpack", NULL};
    intent->request.argv = unknown;
    intent->request.capabilities = CAP_WORKSPACE_WRITE;
    return 0;
}

const struct tool pack_operation = {
    "pack",
    .parameters =
        (const struct parameter[]){
            {"path", PATH_PARAMETER},
            {"exclude", PARAMETER_STRINGS, .maximum = WORDS_MAX},
            {OUTPUT_PARAMETER},
            {0},
        },
    .describe = describe_pack,
    .run = run_tar,
};

const struct tool unpack_operation = {
    "unpack",
    .parameters = (const struct parameter[]){{"path", PATH_PARAMETER}, {0}},
    .describe = describe_unpack,
    .run = run_tar,
};
