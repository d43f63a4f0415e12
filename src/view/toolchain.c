/* Each folder on PATH is shown together with its install root. A known version manager's root comes from a
 * table; for any other, it is the folder above "bin". Programs that are links bring their target's root
 * along.
 *
 * Nothing inside a workspace root is followed, since a command could have pointed it anywhere. */
#include "view/toolchain.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/path.h"
#include "base/resolve.h"
#include "base/text.h"
#include "view/system.h"

#define LINKED_PROGRAMS_MAX 512

/* `place` is beneath HOME, unless `variable` names another. `parts` are the folders to show, or "." for all.
 * A manager is shown when PATH leads into it, or has the program `trigger`. */
static const struct manager {
    const char *variable, *place, *parts, *trigger;
} managers[] = {
    {"CARGO_HOME", ".cargo", "bin"},
    {"RUSTUP_HOME", ".rustup", "toolchains:settings.toml", "rustup"},
    {"PYENV_ROOT", ".pyenv", "."},
    {"RBENV_ROOT", ".rbenv", "."},
    {"NODENV_ROOT", ".nodenv", "."},
    {"GOENV_ROOT", ".goenv", "."},
    {"NVM_DIR", ".nvm", "versions:alias:nvm.sh"},
    {"VOLTA_HOME", ".volta", "bin:tools"},
    {"ASDF_DATA_DIR", ".asdf", "."},
    {"MISE_DATA_DIR", ".local/share/mise", "shims:installs:plugins"},
    {"SDKMAN_DIR", ".sdkman", "candidates"},
    {"BUN_INSTALL", ".bun", "bin:install/global"},
    {"DENO_INSTALL", ".deno", "bin"},
    {"GOPATH", "go", "bin"},
    {NULL, ".cabal", "bin"},
    {NULL, ".docker", "bin"},
    {NULL, ".pulumi", "bin"},
    {NULL, ".fly", "bin"},
    {"UV_PYTHON_INSTALL_DIR", ".local/share/uv/python", ".", "uv"},
};

/* clang-format off */
static const char *const token_names[] = {
    "*credential*", "*secret*", "*token", "*tokens", "*token.*", "*tokens.*", "*.key", "*.pem", "*history", ".env", ".env.*",
    ".envrc", ".netrc", ".npmrc", ".pypirc", ".condarc", ".yarnrc*", ".ssh", ".aws", ".gnupg", ".git", "auth.*", "id_*",
    NULL};

/* Never an install root, and neither is any folder above one. */
static const char *const shared_places[] = {"/tmp", "/var/tmp", "/dev/shm", "/run", "/etc", "/home", "/root", "/opt",
    "/mnt", "/media", "/srv", "/proc", "/sys", NULL};
static const char *const personal_places[] = {".config", ".cache", ".local/share", ".local/state", ".ssh", NULL};
/* Folders of tokens that have a "bin" on some people's PATH. */
static const char *const account_folders[] = {".aws", ".azure", ".kube", ".gnupg", ".oci", ".terraform.d", ".claude",
    ".codex", ".gemini", ".cursor", ".m2", ".gradle", ".composer", ".gem", NULL};
static const char *const personal_variables[] = {"XDG_CONFIG_HOME", "XDG_CACHE_HOME", "XDG_DATA_HOME",
    "XDG_STATE_HOME", "XDG_RUNTIME_DIR", NULL};
/* clang-format on */

struct search {
    const struct workspace *workspace;
    struct view *view;
    struct strv shown;     /* folders that need nothing more */
    struct strv forbidden; /* see shared_places */
    struct strv folders;   /* PATH, resolved, outside the roots */
    char *places[COUNT(managers)];
    bool used[COUNT(managers)];
};

void toolchains_add_links(const struct strv *links, struct view *view)
{
    STRV_FOREACH (link, links) {
        AUTO_FREE char *target = resolve_read_link(link);
        if (target)
            view_add(view, VIEW_LINK, link, target);
    }
}

/* The resolved path, or NULL if it does not exist or the way to it leads through a root. */
static char *follow(struct search *search, const char *path)
{
    AUTO_STRV struct strv links = {0};
    AUTO_FREE char *real = path[0] == '/' ? resolve_path(path, false, &links) : NULL;
    if (!real || resolve_link_within(&links, &search->workspace->roots))
        return NULL;
    toolchains_add_links(&links, search->view);
    return path_within(real, &search->workspace->roots) ? NULL : TAKE(real);
}

static bool is_forbidden(const struct search *search, const char *folder)
{
    STRV_FOREACH (place, &search->forbidden)
        if (path_beneath(place, folder))
            return true;
    return false;
}

static void hide_tokens(struct search *search, const char *root)
{
    AUTO_DIR DIR *folder = folder_open(AT_FDCWD, root);
    for (struct dirent *entry; folder && (entry = folder_next(folder));) {
        struct stat status;
        if (entry->d_type == DT_LNK ||
            fstatat(dirfd(folder), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) < 0)
            continue;
        bool is_program = S_ISREG(status.st_mode) && status.st_mode & S_IXUSR;
        bool is_special = !S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode);
        bool is_private = S_ISREG(status.st_mode) && !(status.st_mode & (S_IRGRP | S_IROTH));
        if (!is_program && (is_special || is_private || text_matches_any(entry->d_name, token_names))) {
            AUTO_FREE char *path = path_join(root, entry->d_name);
            view_add(search->view, VIEW_HIDE, path, NULL);
        }
    }
}

static bool show(struct search *search, const char *path)
{
    if (path_within(path, &search->shown) || is_forbidden(search, path) || path_beneath(path, "/proc"))
        return false;
    view_add(search->view, VIEW_TOOLCHAIN, path, NULL);
    strv_add(&search->shown, path);
    return true;
}

static void show_root(struct search *search, const char *root)
{
    if (show(search, root))
        hide_tokens(search, root);
}

static void show_manager(struct search *search, size_t index)
{
    AUTO_STRV struct strv parts = {0};
    if (search->used[index])
        return;
    search->used[index] = true;
    strv_split(&parts, managers[index].parts, ':');
    STRV_FOREACH (part, &parts) {
        AUTO_FREE char *written = path_join(search->places[index], part);
        AUTO_FREE char *path = follow(search, written);
        if (path && text_equal(part, "."))
            show_root(search, path);
        else if (path)
            show(search, path);
    }
}

/* Shows a folder of programs, and the install that it belongs to. */
static void show_install(struct search *search, const char *folder)
{
    static const char *const program_folders[] = {"bin", "sbin", "shims", "condabin", "libexec", NULL};
    for (size_t i = 0; i < COUNT(managers); i++) {
        /* GOPATH is often HOME itself, which does not make all that is in it Go's. */
        if (!search->places[i] || !path_beneath(folder, search->places[i]) ||
            is_forbidden(search, search->places[i]))
            continue;
        show_manager(search, i);
        show_root(search, folder);
        return;
    }
    AUTO_FREE char *root = path_parent(folder);
    if (text_matches_any(path_name(folder), program_folders) &&
        !text_matches_any(path_name(root), account_folders))
        show_root(search, root);
    show_root(search, folder);
}

/* A linked program is often one file of a package, and needs the rest: a virtual environment, or
 * node_modules. */
static void show_link_target(struct search *search, const char *link, unsigned depth);

static void show_linked_programs(struct search *search, const char *path, unsigned depth)
{
    AUTO_DIR DIR *folder = folder_open(AT_FDCWD, path);
    unsigned count = 0;
    for (struct dirent *entry; folder && count < LINKED_PROGRAMS_MAX && (entry = folder_next(folder));) {
        if (entry->d_type != DT_LNK)
            continue;
        AUTO_FREE char *link = path_join(path, entry->d_name);
        AUTO_FREE char *target = resolve_read_link(link);
        count++;
        /* One to a neighbour leads nowhere new. */
        if (target && strchr(target, '/'))
            show_link_target(search, link, depth);
    }
}

static void show_link_target(struct search *search, const char *link, unsigned depth)
{
    struct stat status;
    AUTO_FREE char *program = follow(search, link);
    if (!program || path_within(program, &search->shown) || stat(program, &status) < 0 ||
        !S_ISREG(status.st_mode) || !(status.st_mode & S_IXUSR))
        return;
    AUTO_FREE char *folder = path_parent(program);
    char *modules = strstr(folder, "/node_modules/");
    if (modules)
        modules[strlen("/node_modules")] = '\0';
    if (modules || text_equal(path_name(folder), "bin"))
        show_install(search, folder);
    if (depth && path_within(folder, &search->shown))
        show_linked_programs(search, folder, depth - 1);
    show(search, program);
}

static bool is_on_path(const struct search *search, const char *name)
{
    STRV_FOREACH (folder, &search->folders) {
        AUTO_FREE char *path = path_join(folder, name);
        if (access(path, X_OK) == 0)
            return true;
    }
    return false;
}

static void forbid(struct search *search, const char *path)
{
    char *real = path && path[0] == '/' ? resolve_path(path, true, NULL) : NULL;
    if (real)
        strv_add_owned(&search->forbidden, real);
}

static void prepare(struct search *search)
{
    const char *home = search->workspace->home;
    system_list_folders(&search->shown);
    strv_add(&search->forbidden, search->workspace->state_root);
    for (const char *const *place = shared_places; *place; place++)
        strv_add(&search->forbidden, *place);
    for (const char *const *place = personal_places; *place; place++)
        strv_add_owned(&search->forbidden, path_join(home, *place));
    for (const char *const *variable = personal_variables; *variable; variable++)
        forbid(search, getenv(*variable));
    for (size_t i = 0; i < COUNT(managers); i++) {
        const char *named = managers[i].variable ? getenv(managers[i].variable) : NULL;
        AUTO_FREE char *usual = path_join(home, managers[i].place);
        const char *place = named && named[0] == '/' ? named : usual;
        search->places[i] = access(place, F_OK) == 0 ? follow(search, place) : NULL;
    }
}

void toolchains_add(const struct workspace *workspace, struct view *view)
{
    static const char *const root_variables[] = {"JAVA_HOME", "GOROOT", "CONDA_PREFIX", "VIRTUAL_ENV", NULL};
    struct search search = {workspace, view};
    AUTO_STRV struct strv written = {0};
    AUTO_STRV struct strv system = {0};
    const char *path = getenv("PATH");
    prepare(&search);
    system_list_folders(&system);
    strv_split(&written, path ? path : "", ':');
    for (const char *const *variable = root_variables; *variable; variable++)
        if (getenv(*variable))
            strv_add_owned(&written, path_join(getenv(*variable), "bin"));
    STRV_FOREACH (entry, &written) {
        AUTO_FREE char *folder = follow(&search, entry);
        if (folder)
            strv_add_once(&search.folders, folder);
    }
    STRV_FOREACH (folder, &search.folders)
        if (!path_within(folder, &system))
            show_install(&search, folder);
    /* Of the system's own folders, only this one commonly links to programs elsewhere. */
    STRV_FOREACH (folder, &search.folders)
        if (text_equal(folder, "/usr/local/bin") ||
            (!path_within(folder, &system) && path_within(folder, &search.shown)))
            show_linked_programs(&search, folder, 1);
    for (size_t i = 0; i < COUNT(managers); i++) {
        if (managers[i].trigger && search.places[i] && is_on_path(&search, managers[i].trigger))
            show_manager(&search, i);
        free(search.places[i]);
    }
    strv_free(&search.shown);
    strv_free(&search.forbidden);
    strv_free(&search.folders);
}
