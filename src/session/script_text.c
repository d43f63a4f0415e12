#include "session/script_text.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/nofollow.h"
#include "base/path.h"
#include "base/text.h"
#include "shell/names.h"

#define WORDS_MAX 16
#define START_SIZE (32 * KIB)
#define SEPARATORS " \t\r\"'`,;&|()[]@"

static const char checkouts[] = "switch checkout merge pull rebase cherry-pick revert stash reset restore am";
static const char hook_managers[] = "husky lefthook pre-commit pre_commit prek";

static const struct {
    const char *programs, *files;
} task_files[] = {
    {"make gmake", "GNUmakefile makefile Makefile"},
    {"npm pnpm yarn bun", "package.json"},
    {"just", "justfile Justfile .justfile"},
    {"task", "Taskfile.yml Taskfile.yaml"},
};

static void read_line(char *line, struct script_text *found)
{
    bool has_git = false, has_manager = false;
    for (char *word; (word = strsep(&line, SEPARATORS)) && word[0] != '#';) {
        if (!word[0])
            continue;
        found->checks_out |= has_git && names_have(checkouts, word);
        found->installs_hooks |= has_manager && text_equal(word, "install");
        has_git |= text_equal(path_name(word), "git");
        has_manager = names_have(hook_managers, path_name(word));
    }
}

/* A call can tell how it was run, so no hidden or outside file is read. A program's text ends at
 * its first NUL. */
static void read_file(const struct workspace *workspace, const char *directory, const char *name,
                      struct script_text *found)
{
    AUTO_FREE char *path = path_clean(directory, name);
    struct identity identity;
    /* To open a named pipe would release its writer. */
    if (!path_within(path, &workspace->roots) || path_within(path, &workspace->hidden) ||
        identity_read(AT_FDCWD, path, &identity) < 0 || identity.type != S_IFREG)
        return;
    AUTO_CLOSE int fd = nofollow_open(AT_FDCWD, path, NULL);
    AUTO_FREE char *text = fd < 0 ? NULL : xresize(NULL, START_SIZE + 1, 1);
    ssize_t length = text ? read(fd, text, START_SIZE) : -1;
    if (length < 0)
        return;
    text[length] = '\0';
    for (char *rest = text, *line; (line = strsep(&rest, "\n"));)
        if (strstr(line, "git") || strstr(line, "install"))
            read_line(line, found);
}

struct script_text script_text_read(const struct workspace *workspace, const char *directory,
                                    const struct strv *words)
{
    struct script_text found = {0};
    for (size_t i = 0; i < words->count && i < WORDS_MAX; i++) {
        AUTO_STRV struct strv names = {0};
        strv_add(&names, words->items[i]);
        for (size_t j = 0; j < COUNT(task_files); j++)
            if (names_have(task_files[j].programs, path_name(words->items[i])))
                strv_split(&names, task_files[j].files, ' ');
        STRV_FOREACH (name, &names)
            read_file(workspace, directory, name, &found);
    }
    return found;
}
