#include "cli/trusted.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/path.h"
#include "base/resolve.h"
#include "base/text.h"
#include "policy/decide.h"
#include "protect/match.h"

/* Where program_find_helper looks after stile's own directory, and how every helper's name starts. */
#define INSTALLED_HELPERS "../libexec/stile"
#define HELPER_PREFIX "stile-"

static void add_root(struct strv *roots, const char *path, const char *home)
{
    AUTO_FREE char *real = resolve_path(path, true, NULL);
    /* No call runs in a root that holds HOME, and commands that run none must work there. */
    if (real && !(home && path_beneath(home, real)))
        strv_add_owned(roots, TAKE(real));
}

int trusted_check_policy(const struct policy *policy, const char *file, struct error *error)
{
    AUTO_STRV struct strv roots = {0};
    AUTO_FREE char *home = resolve_path(policy->home, true, NULL);
    add_root(&roots, policy->workspace, home);
    STRV_FOREACH (path, &policy->add_dirs)
        add_root(&roots, path, home);
    AUTO_FREE char *reachable = workspace_reaches(&roots, file);
    if (!reachable)
        return 0;
    if (text_equal(reachable, file))
        (void)error_set(error, EPERM, "read policy",
                        "the default policy %s lies in %s, where a command could have written it", file,
                        path_within(file, &roots));
    else
        (void)error_set(error, EPERM, "read policy",
                        "the default policy %s depends on %s, which a command could have written", file,
                        reachable);
    return error_remedy(error, "Keep it outside the workspace and every --add-dir, or point XDG_CONFIG_HOME "
                               "elsewhere. If you wrote it yourself, --policy can then load it by name");
}

static bool can_write(const struct workspace *workspace, const char *path)
{
    return path_within(path, &workspace->writable) && !path_within(path, &workspace->hidden) &&
           !protect_by_policy(workspace, path);
}

/* The writable directory through which a call could change what `path` leads to, to be freed, or NULL. */
static char *find_opening(const struct workspace *workspace, const char *path)
{
    AUTO_STRV struct strv links = {0};
    AUTO_FREE char *real = resolve_path(path, true, &links);
    if (real && can_write(workspace, real))
        return path_parent(real);
    STRV_FOREACH (link, &links) {
        AUTO_FREE char *folder = path_parent(link);
        if (can_write(workspace, folder))
            return TAKE(folder);
    }
    return NULL;
}

static void add_helpers(const char *folder, struct strv *names)
{
    AUTO_FREE char *inside = path_join(folder, ".");
    AUTO_DIR DIR *listing = folder_open(AT_FDCWD, inside);
    for (struct dirent *entry; listing && (entry = folder_next(listing));)
        if (text_after(entry->d_name, HELPER_PREFIX) && entry->d_type != DT_DIR)
            strv_add(names, entry->d_name);
}

static void list_programs(const char *self, struct strv *paths)
{
    AUTO_FREE char *folder = path_parent(self);
    AUTO_FREE char *installed = path_clean(folder, INSTALLED_HELPERS);
    AUTO_STRV struct strv names = {0};
    strv_add(paths, self);
    /* An installed stile's own directory may be /usr/bin, which is too long to list at every start. */
    add_helpers(installed, &names);
    STRV_FOREACH (name, &names)
        strv_add_owned(paths, path_join(installed, name));
    if (!names.count)
        add_helpers(folder, &names);
    if (!names.count)
        strv_add_owned(paths, path_join(installed, HELPER_PREFIX));
    STRV_FOREACH (name, &names)
        strv_add_owned(paths, path_join(folder, name));
}

int trusted_check_programs(const struct policy *policy, const struct workspace *workspace,
                           struct error *error)
{
    if (!policy_can_give(policy, CAP_WORKSPACE_WRITE))
        return 0;
    AUTO_FREE char *self = resolve_read_link(AT_FDCWD, "/proc/self/exe");
    AUTO_STRV struct strv programs = {0};
    list_programs(self ? self : "/usr/bin/stile", &programs);
    STRV_FOREACH (program, &programs) {
        AUTO_FREE char *opening = find_opening(workspace, program);
        if (!opening)
            continue;
        const char *inside = path_beneath(opening, workspace->path);
        AUTO_BUF struct buf word = {0};
        text_add_quoted(&word, inside && inside[0] ? inside : opening);
        (void)error_set(error, EPERM, "open workspace",
                        "a call could write %s, and so replace %s, which runs outside the sandbox", opening,
                        program);
        return error_remedy(error, "Add --protect %s, or use a stile that is installed elsewhere", word.data);
    }
    return 0;
}
