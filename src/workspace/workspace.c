#include "workspace/workspace.h"

#include <errno.h>
#include <fcntl.h>
#include <pwd.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/path.h"
#include "base/resolve.h"
#include "base/text.h"
#include "workspace/spelling.h"
#include "workspace/stored.h"

#define STEP "open workspace"
#define ACCOUNT_SIZE 4096
/* Where the private HOME goes for an account whose HOME is "/". */
#define SPARE_HOME "/home/sandbox"

static bool has_wildcard(const char *path)
{
    return strpbrk(path, "*?[") != NULL;
}

static bool looks_like_glob(const char *path)
{
    static const char *const braces[] = {"*{*,*}*", NULL};
    return has_wildcard(path) || text_matches_any(path, braces);
}

static bool is_glob(const char *path)
{
    return looks_like_glob(path) && access(path, F_OK) < 0;
}

static bool is_kernel_folder(const char *path)
{
    return path_beneath(path, "/proc") || path_beneath(path, "/sys") ||
           (path_beneath(path, "/dev") && !text_after(path, "/dev/shm/"));
}

/* Resolves a path that the operator named. A link inside a root may be a command's, so it must not lead out.
 */
static int resolve_named(struct workspace *workspace, const char *flag, const char *path, char **resolved,
                         struct error *error)
{
    AUTO_STRV struct strv links = {0};
    AUTO_FREE char *real = resolve_path(path, false, &links);
    if (!real) {
        (void)error_system(error, STEP, "%s %s", flag, path);
        return error_remedy(error, "%s", is_glob(path) ? "Only --protect takes patterns" : "");
    }
    const char *link = resolve_link_within(&links, &workspace->roots);
    if (link && !path_within(real, &workspace->roots)) {
        (void)error_set(error, EXDEV, STEP,
                        "%s %s leads outside through %s, a link that a command could have made", flag, path,
                        link);
        return error_remedy(error, "If you mean %s, name that", real);
    }
    if (text_equal(real, "/") || path_beneath(real, "/proc") || path_beneath(real, workspace->state_root)) {
        (void)error_set(error, EPERM, STEP,
                        "%s %s would expose the whole machine, its processes or stile's own state", flag,
                        real);
        return error_remedy(error, "Name the folders that the work needs");
    }
    strv_add_all(&workspace->links, &links);
    *resolved = TAKE(real);
    return 0;
}

static int add_root(struct workspace *workspace, const char *flag, const char *path, struct error *error)
{
    AUTO_FREE char *root = NULL;
    struct stat status;
    int r = resolve_named(workspace, flag, path, &root, error);
    if (r < 0 || !root)
        return r;
    if (stat(root, &status) < 0 || !S_ISDIR(status.st_mode) || is_kernel_folder(root))
        return error_set(error, ENOTDIR, STEP, "%s %s is not an ordinary folder", flag, root);
    if (path_beneath(workspace->home, root)) {
        (void)error_set(error, EPERM, STEP, "%s %s contains HOME, with its keys and settings", flag, root);
        return error_remedy(error, "Work in a project folder, or name one with -C");
    }
    if (path_beneath(workspace->state_root, root)) {
        (void)error_set(error, EPERM, STEP, "%s %s contains stile's state folder, %s", flag, root,
                        workspace->state_root);
        return error_remedy(error, "Point XDG_STATE_HOME outside the workspace");
    }
    strv_add_once(&workspace->roots, root);
    return 0;
}

static int resolve_all(struct workspace *workspace, const char *flag, const struct strv *paths,
                       struct strv *into, struct error *error)
{
    STRV_FOREACH (path, paths) {
        AUTO_FREE char *real = NULL;
        int r = resolve_named(workspace, flag, path, &real, error);
        if (r < 0)
            return r;
        strv_add_once(into, real);
    }
    return 0;
}

/* Mounted without device rights, a device would be there and yet unusable. */
static int find_shown(struct workspace *workspace, const struct strv *paths, struct error *error)
{
    int r = resolve_all(workspace, "--read", paths, &workspace->read, error);
    if (r < 0)
        return r;
    STRV_FOREACH (path, &workspace->read)
        if (path_beneath(path, "/dev") && !path_beneath(path, "/dev/shm")) {
            (void)error_set(error, EPERM, STEP, "--read %s names the host's devices, which no call gets",
                            path);
            return error_remedy(error, "Leave it out: the sandbox has its own /dev, with the harmless ones");
        }
    return 0;
}

static int find_writable(struct workspace *workspace, const struct strv *paths, struct error *error)
{
    int r = resolve_all(workspace, "--writable", paths, &workspace->writable, error);
    if (r < 0)
        return r;
    STRV_FOREACH (path, &workspace->writable)
        if (!path_within(path, &workspace->roots)) {
            (void)error_set(error, EINVAL, STEP, "--writable %s is outside the workspace", path);
            return error_remedy(error, "--add-dir adds a further folder to write in");
        }
    if (!paths->count)
        strv_add_all(&workspace->writable, &workspace->roots);
    return 0;
}

static int find_hidden(struct workspace *workspace, const struct strv *paths, struct error *error)
{
    STRV_FOREACH (path, paths) {
        if (is_glob(path)) {
            (void)error_set(error, EINVAL, STEP, "--hide %s is a pattern, which no mount can enforce", path);
            return error_remedy(error, "Name each file or folder");
        }
        /* A link that a command made may lead there by the alias. */
        AUTO_FREE char *reached = resolve_path(path, true, NULL),
                       *meant = reached ? workspace_from_alias(workspace, reached) : NULL;
        AUTO_FREE char *real =
            text_equal(meant, reached) || !meant ? TAKE(reached) : resolve_path(meant, true, NULL);
        /* What the caller cannot reach, no command can. */
        if (!real && errno == EACCES)
            continue;
        if (!real)
            return error_system(error, STEP, "--hide %s", path);
        STRV_FOREACH (root, &workspace->roots)
            if (path_beneath(root, real))
                return error_set(error, EINVAL, STEP, "--hide %s would hide the workspace %s", path, root);
        strv_add_once(&workspace->hidden, real);
    }
    return 0;
}

static void find_protected(struct workspace *workspace, const struct workspace_request *request)
{
    STRV_FOREACH (written, request->protect) {
        AUTO_FREE char *path = path_clean(workspace->path, written);
        /* The workspace may have been named through a link. */
        const char *inside = path_beneath(path, request->path);
        bool literal = !looks_like_glob(written) || access(path, F_OK) == 0;
        /* A file with the glob's own name may be a command's, and must not switch the glob off. */
        if (!literal || has_wildcard(written))
            strv_add_once(&workspace->protect_globs, written);
        if (literal)
            strv_add_owned(&workspace->protect, inside ? path_join(workspace->path, inside) : TAKE(path));
    }
    STRV_FOREACH (file, request->policy_files) {
        const char *inside = path_beneath(file, request->path);
        AUTO_FREE char *path = inside ? path_join(workspace->path, inside) : xstrdup(file);
        AUTO_FREE char *real = resolve_path(path, true, NULL);
        if (path_within(path, &workspace->roots))
            strv_add_once(&workspace->policy_files, path);
        if (real && path_within(real, &workspace->roots))
            strv_add_once(&workspace->policy_files, real);
    }
    STRV_FOREACH (file, &workspace->policy_files)
        strv_add_once(&workspace->protect, file);
}

/* Uid 0 without capabilities cannot write another user's files, and must not leave its own among them. */
static int find_identity(struct workspace *workspace, struct error *error)
{
    struct stat status = {.st_uid = geteuid()};
    if (geteuid() == 0 && stat(workspace->path, &status) < 0)
        return error_system(error, STEP, "%s", workspace->path);
    workspace->uid = status.st_uid;
    workspace->gid = getegid();
    if (status.st_uid == geteuid())
        return 0;
    struct passwd entry, *account = NULL;
    char room[ACCOUNT_SIZE];
    getpwuid_r(status.st_uid, &entry, room, sizeof room, &account);
    workspace->gid = account ? account->pw_gid : status.st_gid ? status.st_gid : status.st_uid;
    return 0;
}

static bool is_owned(const struct workspace *workspace, const char *path)
{
    struct stat status;
    return lstat(path, &status) == 0 && status.st_uid == workspace->uid;
}

char *workspace_find_repo(const struct workspace *workspace)
{
    struct stat start, status;
    AUTO_FREE char *tree = xstrdup(workspace->path);
    if (stat(tree, &start) < 0)
        return NULL;
    /* git does not look beyond the file system that it starts in. */
    for (; tree[0] && !path_beneath(workspace->home, tree) && stat(tree, &status) == 0 &&
           status.st_dev == start.st_dev;
         *strrchr(tree, '/') = '\0') {
        AUTO_FREE char *entry = path_join(tree, ".git");
        if (faccessat(AT_FDCWD, entry, F_OK, AT_SYMLINK_NOFOLLOW) == 0)
            return !path_within(tree, &workspace->roots) && is_owned(workspace, tree) &&
                           is_owned(workspace, entry)
                       ? TAKE(tree)
                       : NULL;
    }
    return NULL;
}

bool workspace_is_repo(const struct workspace *workspace, const char *tree)
{
    return workspace->repo && text_equal(tree, workspace->repo);
}

char *workspace_user(const struct workspace *workspace)
{
    struct passwd entry, *account = NULL;
    char room[ACCOUNT_SIZE];
    getpwuid_r(workspace->uid, &entry, room, sizeof room, &account);
    return xstrdup(account ? account->pw_name : "user");
}

char *workspace_reaches(const struct strv *roots, const char *path)
{
    AUTO_STRV struct strv links = {0};
    AUTO_FREE char *real = resolve_path(path, true, &links);
    const char *link = resolve_link_within(&links, roots);
    return link ? xstrdup(link) : real && path_within(real, roots) ? TAKE(real) : NULL;
}

static int find_home(struct workspace *workspace, const char *home, struct error *error)
{
    AUTO_FREE char *state = stored_root(home);
    if (!(workspace->home = resolve_path(home, true, &workspace->links)))
        return error_system(error, STEP, "HOME %s", home);
    if (text_equal(workspace->home, "/")) {
        free(workspace->home);
        workspace->home = xstrdup(SPARE_HOME);
    }
    if (!(workspace->state_root = resolve_path(state, true, NULL)))
        return error_system(error, STEP, "state folder %s", state);
    return 0;
}

/* Whoever can change a symlink on the way chooses where the place is. */
static int refuse_reachable(const struct workspace *workspace, const char *what, const char *path,
                            const char *remedy, struct error *error)
{
    AUTO_FREE char *reachable = workspace_reaches(&workspace->roots, path);
    if (!reachable)
        return 0;
    (void)error_set(error, EPERM, STEP, "%s %s depends on %s, which a command could change", what, path,
                    reachable);
    return error_remedy(error, "%s", remedy);
}

static int make_state(struct workspace *workspace, const char *home, struct error *error)
{
    AUTO_FREE char *root = stored_root(home), *name = origin_folder_name(workspace->path);
    AUTO_FREE char *written = path_join(root, name);
    int r;
    if ((r = refuse_reachable(workspace, "HOME", home, "Point HOME outside the workspace", error)) < 0 ||
        (r = refuse_reachable(workspace, "stile's state folder", written,
                              "Point XDG_STATE_HOME outside the workspace", error)) < 0)
        return r;
    AUTO_FREE char *state = path_join(workspace->state_root, name);
    if ((r = stored_claim(state, workspace->path, error)) < 0)
        return r;
    workspace->state = TAKE(state);
    workspace->state_lock = r;
    return 0;
}

static const struct strv *unalias(const struct workspace *workspace, const struct strv *paths,
                                  struct strv *into)
{
    STRV_FOREACH (path, paths)
        strv_add_owned(into, workspace_from_alias(workspace, path));
    return into;
}

static int fill(struct workspace *workspace, struct workspace_request given, struct error *error)
{
    AUTO_STRV struct strv writable = {0}, read = {0}, hide = {0}, protect = {0};
    const struct workspace_request *request = &given;
    int r;
    if ((r = find_home(workspace, request->home, error)) < 0 ||
        (r = add_root(workspace, "the workspace", request->path, error)) < 0)
        return r;
    workspace->path = xstrdup(workspace->roots.items[0]);
    workspace->alias = text_equal(given.alias, workspace->path) ? NULL : given.alias;
    given.writable = unalias(workspace, given.writable, &writable);
    given.read = unalias(workspace, given.read, &read);
    given.hide = unalias(workspace, given.hide, &hide);
    given.protect = unalias(workspace, given.protect, &protect);
    STRV_FOREACH (path, request->add_dirs)
        if ((r = add_root(workspace, "--add-dir", path, error)) < 0)
            return r;
    find_protected(workspace, request);
    if ((r = find_writable(workspace, request->writable, error)) < 0 ||
        (r = find_shown(workspace, request->read, error)) < 0 ||
        (r = find_hidden(workspace, request->hide, error)) < 0 || (r = find_identity(workspace, error)) < 0)
        return r;
    if (request->repo && (workspace->repo = workspace_find_repo(workspace)))
        strv_add_once(&workspace->read, workspace->repo);
    workspace->home_spelling = spelling_of_home(workspace, request->home);
    workspace->spelling = spelling_find(workspace, request->path, &workspace->way)
                              ?: spelling_find(workspace, getenv("PWD"), &workspace->way);
    return make_state(workspace, request->home, error);
}

int workspace_open(const struct workspace_request *request, struct workspace *workspace, struct error *error)
{
    struct workspace made = {0};
    int r = fill(&made, *request, error);
    if (r < 0)
        workspace_close(&made);
    else
        *workspace = made;
    return r;
}

static char *rebase(const char *path, const char *from, const char *to)
{
    return from && to && path_beneath(path, from) ? xformat("%s%s", to, path + strlen(from)) : xstrdup(path);
}

char *workspace_from_alias(const struct workspace *workspace, const char *path)
{
    return rebase(path, workspace->alias ?: workspace->spelling, workspace->path);
}

char *workspace_to_alias(const struct workspace *workspace, const char *path)
{
    return rebase(path, workspace->path, workspace->alias);
}

bool workspace_is_too_wide(const char *path, const char *home)
{
    AUTO(workspace_close) struct workspace trial = {0};
    struct error error;
    return find_home(&trial, home, &error) == 0 && add_root(&trial, "the workspace", path, &error) == -EPERM;
}

void workspace_close(struct workspace *workspace)
{
    struct strv *lists[] = {&workspace->roots,        &workspace->writable, &workspace->read,
                            &workspace->hidden,       &workspace->protect,  &workspace->protect_globs,
                            &workspace->policy_files, &workspace->links,    &workspace->way};
    for (size_t i = 0; i < COUNT(lists); i++)
        strv_free(lists[i]);
    /* A zeroed workspace holds no descriptor. */
    if (workspace->state_lock > 0)
        fd_close(&workspace->state_lock);
    free(workspace->path);
    free(workspace->repo);
    free(workspace->spelling);
    free(workspace->home_spelling);
    free(workspace->home);
    free(workspace->state_root);
    free(workspace->state);
    *workspace = (struct workspace){0};
}
