/* Notes on links in the roots that lead out of the view. A command could have made them, so they show
 * nothing. */
#include "session/state.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/nofollow.h"
#include "base/path.h"
#include "base/resolve.h"
#include "base/text.h"
#include "session/run.h"

/* A command can make links whose walk would take seconds. */
#define STEPS_MAX 64
#define MODULES_MAX 2048
#define MODULE_NOTES_MAX 3

struct link_search {
    const struct workspace *workspace;
    char *first; /* link on the way */
    unsigned steps;
};

/* No link outside the roots is read. */
static int read_link_in_root(void *context, const struct walk_step *step, char **target)
{
    struct link_search *search = context;
    if (++search->steps > STEPS_MAX)
        return -ELOOP;
    if (!path_within(step->folder, &search->workspace->roots) ||
        path_within(step->path, &search->workspace->hidden))
        return 0;
    AUTO_CLOSE int parent = nofollow_open_folder(AT_FDCWD, step->folder);
    if (parent >= 0 && (*target = resolve_read_link(parent, step->name)) && !search->first)
        search->first = xstrdup(step->path);
    return 0;
}

/* A program alone would run without its libraries, and a virtual environment's without its packages. */
static char *explain_program(const struct session *session, const struct view *view, const char *path)
{
    AUTO_FREE char *folder = path_parent(path), *install = path_parent(folder);
    bool is_installed = text_equal(path_name(folder), "bin") && session_is_unseen(session, view, path) &&
                        session_is_unseen(session, view, install) &&
                        !path_holds_any(install, &session->workspace.roots);
    return session_explain_path(session, view, is_installed ? install : path, false);
}

/* As a virtual environment's link to its interpreter does, or one to a folder of data. To be freed, or NULL.
 */
static char *describe_link(const struct session *session, const struct view *view, const char *path,
                           bool write)
{
    struct link_search search = {&session->workspace};
    AUTO_FREE char *reached = NULL;
    int r = path_walk(&(struct path_walk){read_link_in_root, &search}, path, &reached);
    AUTO_FREE char *link = search.first, *place = workspace_from_alias(&session->workspace, reached);
    AUTO_FREE char *why = r < 0 || !link ? NULL
                          : write        ? session_explain_path(session, view, place, true)
                                         : explain_program(session, view, place);
    return why ? xformat("%s is a link, and %s", link, why) : NULL;
}

/* Without its interpreter, a script that is there is "not found". */
static char *describe_interpreter(const struct session *session, const struct view *view, const char *path)
{
    struct stat status;
    AUTO_CLOSE int fd =
        path_within(path, &session->workspace.roots) && !path_within(path, &session->workspace.hidden)
            ? nofollow_open(AT_FDCWD, path, &status)
            : -1;
    AUTO_FREE char *name = fd >= 0 && status.st_mode & S_IXUSR ? file_read_interpreter(fd) : NULL;
    if (!name)
        return NULL;
    AUTO_FREE char *written = path_clean("/", name),
                   *program = workspace_from_alias(&session->workspace, written);
    AUTO_FREE char *why = explain_program(session, view, program);
    return why ? xformat("%s is a script for a program that it cannot run: %s", path, why)
               : describe_link(session, view, program, false);
}

static void add_note(struct strv *notes, const char *note)
{
    AUTO_FREE char *shown = note ? text_visible(note) : NULL;
    if (shown)
        strv_add_once(notes, shown);
}

void session_explain_link(const struct session *session, const struct view *view, const char *path,
                          bool write, struct strv *notes)
{
    AUTO_FREE char *note =
        describe_link(session, view, path, write) ?: describe_interpreter(session, view, path);
    add_note(notes, note);
}

/* A shell passes over a link that leads nowhere, and runs the next program of that name. */
static void explain_passed_over(const struct call *call, const struct view *view, const char *search_path,
                                bool failed, struct strv *notes)
{
    const struct session *session = call->session;
    AUTO_STRV struct strv folders = {0};
    strv_split(&folders, search_path, ':');
    STRV_FOREACH (written, &folders) {
        AUTO_FREE char *folder =
            written[0] == '/' ? workspace_from_alias(&session->workspace, written) : NULL;
        if (!folder || !path_within(folder, &session->workspace.roots))
            continue;
        STRV_FOREACH (name, &call->decision.programs) {
            /* Otherwise the command gave its path. */
            if (!strv_has(&call->decision.operands, name))
                continue;
            AUTO_FREE char *path = path_clean(folder, name), *why = describe_link(session, view, path, false);
            AUTO_FREE char *note =
                why      ? xformat("The %s that is first on PATH could not be used: %s", name, why)
                : failed ? describe_interpreter(session, view, path)
                         : NULL;
            add_note(notes, note);
        }
    }
}

/* As `npm link` and `npm install ../library` make them. */
static void explain_modules(const struct session *session, const struct view *view, const char *path,
                            unsigned *budget, struct strv *found)
{
    AUTO_CLOSE int fd = nofollow_open_folder(AT_FDCWD, path);
    AUTO_DIR DIR *folder = fd < 0 ? NULL : folder_open(fd, ".");
    for (struct dirent *entry;
         folder && *budget && found->count < MODULE_NOTES_MAX && (entry = folder_next(folder));) {
        AUTO_FREE char *inner = path_join(path, entry->d_name);
        --*budget;
        if (entry->d_type == DT_LNK)
            session_explain_link(session, view, inner, false, found);
        else if (entry->d_name[0] == '@' && path_name(path)[0] != '@')
            explain_modules(session, view, inner, budget, found);
    }
}

void call_explain_links(const struct call *call, const struct view *view, const char *directory, bool failed,
                        struct strv *notes)
{
    static const char *const node[] = {"node", "npm", "npx", "pnpm", "yarn", "bun", "tsc", NULL};
    const struct workspace *workspace = &call->session->workspace;
    AUTO_STRV struct strv found = {0};
    explain_passed_over(call, view, call->search_path ?: session_variable(call->session, "PATH") ?: "", failed, notes);
    AUTO_FREE char *modules = path_join(directory, "node_modules");
    if (failed && call_runs_any(call, node) && path_within(modules, &workspace->roots) &&
        !path_within(modules, &workspace->hidden))
        explain_modules(call->session, view, modules, &(unsigned){MODULES_MAX}, &found);
    STRV_FOREACH (note, &found)
        strv_add_once(notes, note);
}
