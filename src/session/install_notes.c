/* Notes on an install that succeeds, but not where it would outside. */
#include "session/state.h"

#include <fcntl.h>
#include <string.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/nofollow.h"
#include "base/path.h"
#include "view/ecosystems.h"
#include "workspace/environment.h"
#include "workspace/quarantine.h"
#include "workspace/stored.h"

#define PROGRAMS_MAX 4096

void call_explain_outputs(const struct call *call, char *const *given, const struct strv *passed)
{
    for (; strv_has(&call->decision.operands, "install") && given && *given; given++) {
        AUTO_FREE char *name = xstrndup(*given, strcspn(*given, "="));
        const char *const *programs = environment_find_installers(name);
        if (programs && call_runs_any(call, programs) && !environment_get(passed, name))
            strv_format(&call->tool.result->notes,
                        "%s leads out of the roots, so the command did not get it, and installs elsewhere. "
                        "--add-dir would let it write there.",
                        name);
    }
}

/* `stored` is where the changes to `folder` are kept. What the view has there is stile's own making. */
static void list_installed(const struct view *view, const char *folder, const char *stored, int64_t since,
                           struct strv *paths)
{
    struct identity file;
    if (identity_read(AT_FDCWD, stored, &file) < 0 || file.changed <= since)
        return;
    AUTO_CLOSE int top = nofollow_open_folder(AT_FDCWD, stored);
    AUTO_DIR DIR *listed = top < 0 ? NULL : folder_open(top, ".");
    size_t count = 0;
    for (const struct dirent *entry; listed && count++ < PROGRAMS_MAX && (entry = folder_next(listed));) {
        AUTO_FREE char *path = path_join(folder, entry->d_name);
        const struct view_entry *shown = view_find(view, path);
        if ((entry->d_type == DT_REG || entry->d_type == DT_LNK) && shown &&
            (shown->kind == VIEW_HOME || shown->kind == VIEW_CACHE) &&
            identity_read(top, entry->d_name, &file) == 0 && file.changed > since)
            strv_add_once(paths, path);
    }
}

void call_explain_installs(const struct call *call, const struct view *view, int64_t since,
                           struct strv *notes)
{
    const struct workspace *workspace = &call->session->workspace;
    AUTO_STRV struct strv paths = {0};
    for (const char *const *name = program_folders; *name; name++) {
        AUTO_FREE char *folder = path_join(workspace->home, *name);
        AUTO_FREE char *private = xformat("%s/" STORED_HOME "/%s", workspace->state, *name);
        AUTO_FREE char *layered = executor_find_layer(call->session->executor, folder);
        list_installed(view, folder, private, since, &paths);
        if (layered)
            list_installed(view, folder, layered, since, &paths);
    }
    strv_sort(&paths);
    quarantine_note_paths(notes, "These were installed in the private HOME, for this workspace's calls alone",
                          &paths, "To have them on the host, install into a folder that --add-dir names.");
}
