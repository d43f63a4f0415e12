#include "git/plumbing.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/nofollow.h"
#include "base/path.h"
#include "base/process.h"
#include "base/text.h"
#include "model/view.h"

#define STEP "run git"
#define COMPLAINT_LIMIT 400

static bool has(const char *folder, const char *name, mode_t type)
{
    struct identity identity;
    AUTO_FREE char *path = path_join(folder, name);
    return identity_read(AT_FDCWD, path, &identity) == 0 && identity.type == type;
}

static void add_repository(const struct git_store *store, struct view *view)
{
    AUTO_FREE char *config = xformat("[core]\nrepositoryformatversion = 1\nbare = %s\nfsync = "
                                     "objects,reference\nlogAllRefUpdates = true\nprotectNTFS = false\n"
                                     "[user]\nname = stile\nemail = stile\n[extensions]\n%s%s",
                                     store->index_folder ? "false" : "true",
                                     store->hash_size == 32 ? "objectformat = sha256\n" : "",
                                     store->reftable ? "refstorage = reftable\n" : "");
    view_add(view, VIEW_FILE, GIT_STORE_PATH "/config", config);
    view_add(view, VIEW_FILE, GIT_STORE_PATH "/HEAD", "ref: refs/heads/none\n");
    view_add(view, VIEW_SCRATCH, GIT_STORE_PATH "/refs", NULL);
    if (store->shallow && store->shallow[0])
        view_add(view, VIEW_FILE, GIT_STORE_PATH "/shallow", store->shallow);
    if (store->reftable)
        view_add(view, store->writable_refs ? VIEW_WRITE : VIEW_READ, GIT_STORE_PATH "/reftable",
                 store->reftable);
    if (store->index_folder)
        view_add(view, VIEW_WRITE, GIT_STORE_PATH "/draft", store->index_folder);
}

static void add_objects(const struct git_store *store, struct view *view)
{
    enum view_kind kind = !store->objects ? VIEW_SCRATCH : store->writable ? VIEW_WRITE : VIEW_READ;
    view_add(view, kind, GIT_STORE_PATH "/objects", store->objects);
    if (store->objects && has(store->objects, "info", S_IFDIR))
        view_add(view, VIEW_SCRATCH, GIT_STORE_PATH "/objects/info", NULL);
    if (!store->borrowed)
        return;
    view_add(view, VIEW_READ, store->borrowed, NULL);
    if (has(store->borrowed, "info/alternates", S_IFREG))
        STRV_FOREACH (root, &store->workspace->roots)
            view_add(view, VIEW_READ, root, NULL);
}

static void build_environment(const struct git_store *store, struct strv *environment)
{
    strv_split(
        environment,
        "PATH=/usr/bin:/bin LC_ALL=C GIT_CONFIG_NOSYSTEM=1 GIT_CONFIG_GLOBAL=/dev/null GIT_REF_PARANOIA=1 "
        "GIT_INDEX_FILE=" GIT_STORE_PATH "/draft/index GIT_DIR=" GIT_STORE_PATH,
        ' ');
    strv_format(environment, "HOME=%s", store->workspace->home);
    if (!store->borrowed)
        return;
    /* Quoted, since a colon would end the path. */
    struct buf variable = {0};
    buf_add_text(&variable, "GIT_ALTERNATE_OBJECT_DIRECTORIES=\"");
    for (const char *byte = store->borrowed; *byte; byte++)
        buf_format(&variable, "%s%c", strchr("\"\\", *byte) ? "\\" : "", *byte);
    buf_add_char(&variable, '"');
    strv_add_owned(environment, buf_take(&variable));
}

/* The end of what git printed, where its reason is, as one line. */
static int explain_failure(const char *command, int status, int complaints, struct error *error)
{
    char text[COMPLAINT_LIMIT + 1] = "";
    off_t end = lseek(complaints, 0, SEEK_END);
    ssize_t length =
        pread(complaints, text, COMPLAINT_LIMIT, end > COMPLAINT_LIMIT ? end - COMPLAINT_LIMIT : 0);
    while (length > 0 && text[length - 1] == '\n')
        text[--length] = '\0';
    for (char *line_break; (line_break = strchr(text, '\n'));)
        *line_break = ' ';
    return error_set(error, EBADMSG, STEP, "git %s exited with %d: %s", command, status, text);
}

int git_run(const struct git_store *store, const char *const *arguments, int input, int output,
            struct error *error)
{
    const struct workspace *workspace = store->workspace;
    if (!workspace->runner.run)
        return error_set(error, ENOSYS, STEP, "this command of stile starts no sandbox");
    AUTO_FREE char *git = program_find("git", &workspace->roots);
    if (!git)
        return error_set(error, ENOENT, STEP, "there is no git on PATH, outside the workspace, to check it");
    AUTO_CLOSE int complaints = git_input(NULL);
    if (complaints < 0)
        return error_from(error, complaints, STEP, "cannot make a file in memory");

    AUTO_STRV struct strv argv = {0}, environment = {0};
    AUTO(view_free) struct view view = {0};
    strv_add(&argv, git);
    for (const char *const *argument = arguments; *argument; argument++)
        strv_add(&argv, *argument);
    build_environment(store, &environment);
    add_repository(store, &view);
    add_objects(store, &view);
    const struct helper_command program = {git,
                                           argv.items,
                                           &environment,
                                           NULL,
                                           &view,
                                           {input, output, complaints},
                                           GIT_PATIENCE +
                                               (int64_t)(store->size / MIB) * GIT_PATIENCE_PER_MIB};
    int status = workspace->runner.run(workspace->runner.context, &program, error);
    while (text_equal(*arguments, "-c"))
        arguments += 2;
    return status <= 0 ? status : explain_failure(*arguments, status, complaints, error);
}

int git_input(const struct buf *bytes)
{
    AUTO_CLOSE int fd = memfd_create("git", MFD_CLOEXEC);
    int r = fd < 0 ? -errno : bytes ? fd_write_all(fd, bytes->data, bytes->length) : 0;
    return r < 0 ? r : lseek(fd, 0, SEEK_SET) < 0 ? -errno : fd_take(&fd);
}

int git_ask(const struct git_store *store, const char *const *arguments, const struct buf *input,
            struct buf *output, struct error *error)
{
    AUTO_CLOSE int question = git_input(input);
    AUTO_CLOSE int answer = git_input(NULL);
    if (question < 0 || answer < 0)
        return error_from(error, question < 0 ? question : answer, STEP, "cannot make a file in memory");
    int r = git_run(store, arguments, question, answer, error);
    if (r < 0 || !output)
        return r;
    r = lseek(answer, 0, SEEK_SET) < 0 ? -errno : fd_read_all(answer, GIT_ANSWER_LIMIT, output);
    return r < 0 ? error_from(error, r, STEP, "cannot read git's answer") : 0;
}
