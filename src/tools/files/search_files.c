#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <string.h>
#include <sys/eventfd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/path.h"
#include "base/text.h"
#include "tools/builtin.h"
#include "tools/files/place.h"
#include "tools/files/ripgrep.h"

#define SEARCH_TIME (60 * SECOND)
#define DEFAULT_RESULTS 100
#define NOT_FOUND_EXIT 127

struct file_search {
    struct tool_call *call;
    char *directory; /* where ripgrep runs */
    char *file;      /* the one file to search there, or NULL */
    char *name_glob;
    struct strv argv;
    struct page page;
    int full; /* readable once the page is */
};

static void search_free(struct file_search *search)
{
    free(search->directory);
    free(search->file);
    free(search->name_glob);
    strv_free(&search->argv);
    page_free(&search->page);
    fd_close(&search->full);
}

static const char *path_argument(const struct tool_call *call)
{
    const char *path = argument_string(call, "path");
    return path && path[0] ? path : ".";
}

static bool wants_files(const struct tool_call *call)
{
    return text_equal(argument_string(call, "target"), "files");
}

static bool locate(struct file_search *search)
{
    AUTO_PLACE struct tool_path place = {0};
    if (!place_find(search->call, path_argument(search->call), true, &place))
        return false;
    if (!place.exists)
        return place_refuse(&place, -ENOENT, false);
    bool folder = S_ISDIR(place.status.st_mode);
    if (!folder && !S_ISREG(place.status.st_mode)) {
        result_refuse(search->call->result, STATUS_INVALID, "%s is %s, and cannot be searched", place.given,
                      place_kind(&place));
        return false;
    }
    AUTO_CLOSE int readable = place_open_path(&place, place.path, O_RDONLY | O_NONBLOCK | O_NOCTTY);
    if (readable < 0)
        return place_refuse(&place, readable, false);
    search->directory = folder ? xstrdup(place.path) : path_parent(place.path);
    search->file = folder ? NULL : xformat("./%s", path_name(place.path));
    const char *prefix = tool_short_path(search->call, search->directory);
    search->page.prefix = text_equal(prefix, ".") ? "" : prefix;
    return true;
}

static void add_glob(struct file_search *search, const char *glob)
{
    /* A glob is relative to the searched folder, but is often written from the workspace. */
    const char *rest =
        search->page.prefix[0] ? path_beneath(glob, search->page.prefix) : text_after(glob, "./");
    if (rest && rest[0]) {
        strv_format(&search->argv, "--glob=/%s", rest);
        return;
    }
    const char *name = text_after(glob, "**/");
    name = name ? name : glob;
    /* --glob would bring back what the ignore files leave out; a type does not, but matches names alone. */
    if (!name[0] || strpbrk(name, "/:") || name[0] == '!') {
        strv_format(&search->argv, "--glob=%s", glob);
    } else {
        strv_format(&search->argv, "--type-add=wanted:%s", name);
        strv_add(&search->argv, "--type=wanted");
    }
}

static void build_arguments(struct file_search *search)
{
    const struct tool_call *call = search->call;
    struct strv *argv = &search->argv;
    const char *pattern = argument_string(call, "pattern"), *glob = argument_string(call, "glob");
    /* Sorted, so that pages follow each other. */
    strv_split(argv, "rg --no-config --debug --hidden --sort=path", ' ');
    if (argument_boolean(call, "include_ignored"))
        strv_add(argv, "--no-ignore");
    if (glob && glob[0])
        add_glob(search, glob);
    if (search->page.files) {
        strv_split(argv, "--files --null", ' ');
        search->name_glob =
            strpbrk(pattern, "*?[{/") ? xstrdup(pattern) : xformat("*%s%s", pattern, pattern[0] ? "*" : "");
        if (glob && glob[0])
            search->page.name_glob = search->name_glob;
        else
            add_glob(search, search->name_glob);
    } else {
        strv_split(argv, "--json --line-number --crlf", ' ');
        strv_format(argv, "--context=%" PRId64, search->page.context);
        strv_format(argv, "--regexp=%s", pattern);
    }
    strv_add(argv, "--glob=!.git");
    strv_add(argv, search->file ? search->file : "./");
}

static void take_output(void *context, const char *bytes, size_t length)
{
    struct file_search *search = context;
    page_write(&search->page, bytes, length);
    if (search->page.more)
        eventfd_write(search->full, 1);
}

static void take_diagnostics(void *context, const char *bytes, size_t length)
{
    page_write_diagnostics(context, bytes, length);
}

static bool stop(struct watch *watch, short events)
{
    (void)watch;
    (void)events;
    return false;
}

static void note_skipped(const char *what, const struct skipped *skipped, const char *remedy,
                         struct strv *notes)
{
    AUTO_FREE char *names = strv_join(&skipped->names, ", ");
    if (skipped->count > SKIPPED_NAMED)
        strv_format(notes, "%s: %s and %zu more%s", what, names, skipped->count - SKIPPED_NAMED, remedy);
    else if (skipped->count)
        strv_format(notes, "%s: %s%s", what, names, remedy);
}

/* A model takes the path of a file for its glob, and a part of one for a part of a name. */
static void note_glob(const struct file_search *search, bool found)
{
    const char *pattern = search->page.files ? argument_string(search->call, "pattern") : "";
    const char *glob = argument_string(search->call, "glob") ?: "";
    if ((strstr(pattern, "]/") && !strstr(pattern, "\\]/")) || (strstr(glob, "]/") && !strstr(glob, "\\]/")))
        strv_add(&search->call->result->notes,
                 "in a glob, [id] stands for one of its letters; for a folder of that name, write \\[id\\]");
    else if (!found && strchr(pattern, '/') && !strchr(pattern, '*'))
        strv_add(&search->call->result->notes, "a pattern with / must match a whole path; add * for the rest "
                                               "of a name, or ** for a folder's content");
}

static void report(const struct file_search *search)
{
    const struct page *page = &search->page;
    struct result *result = search->call->result;
    struct buf *text = &result->text;
    int64_t end = page->skipped + page->shown;
    buf_add(text, page->text.data, page->text.length);
    if (page->more)
        buf_format(text, "[results %" PRId64 "-%" PRId64 "; continue with offset=%" PRId64, page->skipped + 1,
                   end, end);
    else if (result->status != STATUS_OK)
        buf_add_text(text, "[the search did not finish");
    else if (!end)
        buf_add_text(text, page->files ? "[no files match this glob" : "[no matches");
    else
        buf_format(text, "[%s%" PRId64 " result%s in all", page->shown ? "" : "offset is past the end: ", end,
                   end == 1 ? "" : "s");
    if (!search->file)
        buf_format(text, "; skipped: %s%s.git and symbolic links",
                   argument_boolean(search->call, "include_ignored") ? "" : "ignored files, ",
                   page->files ? "" : "binary files, ");
    buf_add_char(text, ']');
    note_skipped("skipped by .gitignore and the like", &page->ignored, "; include_ignored searches them",
                 &result->notes);
    note_glob(search, end);
    note_skipped("could not be read", &page->errors, "", &result->notes);
    result_set(result, "results", json_integer(page->shown));
    result_set(result, "next_offset", page->more ? json_integer(end) : json_null());
}

/* ripgrep's own advice is about flags, which a caller cannot pass. */
static void refuse_pattern(const struct file_search *search, const char *complaint)
{
    struct result *result = search->call->result;
    const char *advice = strstr(complaint, "\n\nConsider ");
    result_refuse(result, STATUS_INVALID, "ripgrep refused the search: %.*s",
                  (int)(advice ? (size_t)(advice - complaint) : strlen(complaint)), complaint);
    if (!search->page.files && strstr(complaint, "regex"))
        strv_add(&result->notes,
                 "the pattern is a regular expression for one line, without look-around or "
                 "back-references: escape ( [ { * + ? with \\, or set target to \"files\" to find names");
}

/* ripgrep exits with 1 if nothing matched, and with 2 after any error, even one unreadable file. */
static void judge(const struct file_search *search)
{
    const struct page *page = &search->page;
    struct result *result = search->call->result;
    const char *complaint = buf_text(&page->complaint);
    bool filtered_out = text_after(complaint, "No files were searched") != NULL;
    if (page->more && (result->status == STATUS_OK || result->status == STATUS_CANCELLED) &&
        !tool_cancelled(search->call)) {
        result->status = STATUS_OK;
        free(TAKE(result->reason));
    } else if (result->status == STATUS_TIMEOUT) {
        result_refuse(result, STATUS_TIMEOUT, "the search took more than %lld s; narrow it with path or glob",
                      SEARCH_TIME / SECOND);
    } else if (result->status != STATUS_OK) {
        return;
    } else if (result->exit_code == NOT_FOUND_EXIT) {
        result_refuse(result, STATUS_FAILED,
                      "search_files needs rg on PATH; the operator can install ripgrep");
    } else if (result->signal || result->exit_code > 2) {
        result_refuse(result, STATUS_FAILED,
                      "ripgrep did not finish; narrow the search with path or glob. %s", complaint);
    } else if (result->exit_code == 2 && !page->searched && !page->errors.count && !filtered_out) {
        refuse_pattern(search, complaint);
    }
}

static void run(struct tool_call *call)
{
    AUTO(search_free)
    struct file_search search = {
        .call = call,
        .page = {.files = wants_files(call),
                 .offset = argument_integer(call, "offset", 0),
                 .limit = argument_integer(call, "limit", DEFAULT_RESULTS),
                 .context = argument_integer(call, "context", 0)},
        /* If the eventfd cannot be made, ripgrep is not stopped early, and the result is the same. */
        .full = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
    };
    if (!locate(&search))
        return;
    build_arguments(&search);
    struct process_request request = {.command = {.argv = search.argv.items,
                                                  .directory = search.directory,
                                                  .input = -1,
                                                  .out = {take_output, &search},
                                                  .err = {take_diagnostics, &search.page}}};
    struct process *process;
    struct error error = {0};
    struct result *result = call->result;
    if (call->host->start(call, &request, &process, &error) < 0) {
        result_fail(result, STATUS_FAILED, &error);
        return;
    }
    call->host->wait(process, SEARCH_TIME, call->cancel_fd, &(struct watch){search.full, POLLIN, stop},
                     result);
    judge(&search);
    /* ripgrep's exit code is left out: the answer already tells whether anything matched. */
    result->ran = false;
    if (result->status == STATUS_OK || search.page.shown)
        report(&search);
}

static int describe(const struct tool_call *call, struct tool_intent *intent, struct error *error)
{
    if (!wants_files(call) && !argument_string(call, "pattern")[0])
        return error_set(error, EINVAL, "search_files", "\"pattern\" must not be empty");
    tool_intend_path(call, "search_files", path_argument(call), CAP_FILESYSTEM_READ, intent);
    AUTO_FREE char *place = intent->summary;
    intent->summary = xformat("%s for %s", place, argument_string(call, "pattern"));
    return 0;
}

static const char *const targets[] = {"content", "files", NULL};

static const struct parameter parameters[] = {
    {"pattern", PARAMETER_STRING,
     "For content, a regular expression in ripgrep's syntax; (?i) ignores case. For files, a "
     "glob such as *.c or src/**/*.{c,h}, or a part of a name.",
     .required = true, .maximum = 16 * KIB},
    {"target", PARAMETER_STRING, "Search in the files (content, the default) or for their names (files).",
     .choices = targets},
    {"path", PARAMETER_STRING, "The folder or file to search. Default: the workspace.", .maximum = 4095},
    {"glob", PARAMETER_STRING,
     "Only files that match this glob, such as *.py; with ! first, only those that do not.", .maximum = 4095},
    {"context", PARAMETER_INTEGER, "Lines to show before and after each match.", .maximum = 50},
    {"offset", PARAMETER_INTEGER, "Results to skip.", .maximum = 1e15},
    {"limit", PARAMETER_INTEGER, "The most results to show. Default: 100.", .minimum = 1, .maximum = 1e15},
    {"include_ignored", PARAMETER_BOOLEAN, "Also search what .gitignore and the like leave out."},
    {0},
};

const struct tool search_files_tool = {
    .name = "search_files",
    .title = "Search files",
    .description =
        "Finds lines that match a regular expression, as PATH:LINE:TEXT, or lists files by name. Results "
        "are sorted by path and come in pages. Hidden files are searched, and the answer says what was "
        "skipped.",
    .offer = OFFER_BOTH,
    .parameters = parameters,
    .read_only = true,
    .idempotent = true,
    .describe = describe,
    .run = run,
};
