/* The operations that move a tree as tar. */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/path.h"
#include "base/resolve.h"
#include "base/text.h"
#include "tools/files/place.h"
#include "tools/program/operations.h"
#include "tools/terminal/capture.h"

#define TAR_BLOCK 512

/* As root, tar counts on a capability that no command has to fill a read-only folder, so those are made
 * first. The block after the archive is no header: tar meets it only if the archive has no end mark. */
static const char unpack_script[] =
    "mkdir -p \"$0\" && cd -P \"$0\" || exit\n"
    "[ $UID != 0 ] || tar -tv --numeric-owner -f /dev/stdin 2>/dev/null | grep -E '^d.(-|.-)' |\n"
    "    while read -r _ _ _ _ _ name; do [[ /$name = */../* ]] || printf './%b\\0' \"$name\"; done | xargs "
    "-0r mkdir -p\n"
    "{ cat; printf %0512d 1; } 2>/dev/null | tar -x -p -f - --no-same-owner";

/* tar runs in the call's sandbox, so an archive can do no more than a command. */
static void run_tar(struct tool_call *call, const struct strv *words, bool mediated)
{
    struct result *result = call->result;
    AUTO_CAPTURE struct capture said = {.limit = 4 * KIB, .clean = true};
    AUTO_BUF struct buf complaint = {0};
    operation_run(call, (struct command){words->items, .err = capture_sink(&said)}, mediated);
    capture_take(&said, &complaint);
    if (result->status == STATUS_OK && result->exit_code)
        result_refuse(result, STATUS_INVALID, "%s", complaint.length ? complaint.data : "tar did not finish");
}

/* A hidden file would be stored as empty, and unpacking that elsewhere would wipe the real one. */
static bool exclude_hidden(struct tool_call *call, struct strv *words)
{
    AUTO_PLACE struct tool_path place = {0};
    if (!place_find(call, call->intent->directory, true, &place))
        return false;
    STRV_FOREACH (hidden, &call->workspace->hidden) {
        const char *beneath = path_beneath(hidden, place.path);
        if (beneath && beneath[0])
            strv_format(words, "--exclude=./%s", beneath);
    }
    return true;
}

static void run_pack(struct tool_call *call)
{
    AUTO_STRV struct strv words = {0};
    strv_add_all(&words, &call->intent->words);
    if (call->workspace->hidden.count && !exclude_hidden(call, &words))
        return;
    strv_add(&words, ".");
    run_tar(call, &words, false);
}

/* Without the mediator, tar could not replace a protected file, even with the same content. */
static void run_unpack(struct tool_call *call)
{
    const struct strv *words = &call->intent->words;
    AUTO_DIR DIR *folder = folder_open(AT_FDCWD, words->items[words->count - 1]);
    run_tar(call, words, folder && folder_next(folder));
}

/* tar follows no link, and so meets the file under its real name. */
static void exclude_behind_links(const char *path, struct tool_intent *intent)
{
    AUTO_FREE char *parent = path_parent(path);
    AUTO_FREE char *folder = resolve_path(parent, true, NULL),
                   *top = resolve_path(intent->directory, true, NULL);
    AUTO_FREE char *real = folder && top ? path_join(folder, path_name(path)) : NULL;
    const char *inner = real ? path_beneath(real, top) : NULL;
    if (inner && inner[0] && !text_equal(inner, path_beneath(path, intent->directory)))
        strv_format(&intent->words, "--exclude=./%s", inner);
}

static int describe_pack(const struct tool_call *call, struct tool_intent *intent, struct error *error)
{
    const char *path = argument_string(call, "path") ?: ".";
    AUTO_STRV struct strv excluded = {0};
    operation_strings(call, "exclude", &excluded);
    strv_split(&intent->words, "tar -c -f - --anchored --no-wildcards --no-unquote", ' ');
    intent->summary = xformat("pack %s", path);
    operation_intend_command(call, path, intent);
    STRV_FOREACH (one, &excluded) {
        AUTO_FREE char *written = path_clean(intent->directory, one);
        AUTO_FREE char *absolute = workspace_from_alias(call->workspace, written);
        const char *beneath = path_beneath(absolute, intent->directory);
        if (!beneath || !beneath[0])
            return error_set(error, EINVAL, "pack", "\"exclude\" has %s, which is not beneath %s", one, path);
        strv_format(&intent->words, "--exclude=./%s", beneath);
        exclude_behind_links(absolute, intent);
    }
    /* The words are stile's own, so this is judged as a read of the folder. */
    intent->request.argv = NULL;
    intent->request.path = intent->directory;
    intent->request.capabilities = CAP_FILESYSTEM_READ;
    return 0;
}

/* So that most archives that are cut off are refused before anything is written. */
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
    strv_split(&intent->words, "bash -c", ' ');
    strv_add(&intent->words, unpack_script);
    strv_add(&intent->words, path);
    intent->summary = xformat("unpack %s", argument_string(call, "path") ?: ".");
    operation_intend_command(call, NULL, intent);
    /* As an unknown program is: an archive may hold anything, a repository too. */
    static char *const unknown[] = {"/unpack", NULL};
    intent->request.argv = policy_can_give(call->policy, CAP_WORKSPACE_WRITE) ? unknown : NULL;
    intent->request.capabilities = CAP_WORKSPACE_WRITE;
    return tool_intend_capabilities(call, intent, error);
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
    .run = run_pack,
};

const struct tool unpack_operation = {
    "unpack",
    .parameters =
        (const struct parameter[]){{"path", PATH_PARAMETER}, {"capabilities", PARAMETER_STRINGS}, {0}},
    .describe = describe_unpack,
    .run = run_unpack,
};
