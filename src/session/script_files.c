#include "session/script_files.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/nofollow.h"
#include "base/path.h"
#include "base/text.h"
#include "shell/names.h"
#include "view/operator_file.h"

#define WORDS_MAX 16
#define START_SIZE (32 * KIB)

static const struct {
    const char *programs, *files;
} task_files[] = {
    {"make gmake", "GNUmakefile makefile Makefile"},
    {"npm pnpm yarn bun", "package.json"},
    {"just", "justfile Justfile .justfile"},
    {"task", "Taskfile.yml Taskfile.yaml"},
};

/* A call can tell how it was run, so no file is read that it could not read itself. To be freed, or NULL. A
 * program's text ends at its first NUL. */
static char *read_start(const struct workspace *workspace, const char *directory, const char *name)
{
    AUTO_FREE char *written = path_clean(directory, name);
    AUTO_FREE char *path =
        path_within(written, &workspace->roots) ? operator_file_find_in_root(workspace, written) : NULL;
    struct identity identity;
    /* A link could lead through a folder outside, and so tell that it exists. To open a named pipe would
     * release its writer. */
    if (!text_equal(path, written) || identity_read(AT_FDCWD, path, &identity) < 0 ||
        identity.type != S_IFREG)
        return NULL;
    AUTO_CLOSE int fd = nofollow_open(AT_FDCWD, path, NULL);
    AUTO_FREE char *text = xresize(NULL, START_SIZE + 1, 1);
    ssize_t length = fd < 0 ? -1 : read(fd, text, START_SIZE);
    text[length < 0 ? 0 : length] = '\0';
    return TAKE(text);
}

struct script_text script_files_scan(const struct workspace *workspace, const char *directory,
                                     const struct strv *words)
{
    struct script_text found = {0};
    for (size_t i = 0; i < words->count && i < WORDS_MAX; i++) {
        AUTO_FREE char *script = read_start(workspace, directory, words->items[i]);
        AUTO_STRV struct strv files = {0};
        script_text_scan(script, &found);
        for (size_t j = 0; j < COUNT(task_files); j++)
            if (names_have(task_files[j].programs, path_name(words->items[i])))
                strv_split(&files, task_files[j].files, ' ');
        STRV_FOREACH (file, &files) {
            AUTO_FREE char *tasks = read_start(workspace, directory, file);
            script_text_scan_tasks(tasks, words, &found);
        }
    }
    return found;
}
