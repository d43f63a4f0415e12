/* Each folder on PATH is shown, with the parts of its install that view/layouts.c names. The install's top
 * folder is never shown: it may be someone's dotfiles, or another project. A program that is a link brings
 * itself and the parts of its own install. */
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
#include "view/layouts.h"
#include "view/screen.h"
#include "view/script.h"
#include "view/system.h"
#include "workspace/environment.h"

/* For each folder: how many of its programs are followed or mounted one by one. */
#define PROGRAMS_MAX 512
/* A link in ~/.local/bin leads to a virtual environment, and a link there to its interpreter. */
#define LINK_DEPTH 2
#define SETTINGS_CAUSE "a package manager's settings"

/* clang-format off */
static const char *const program_folders[] = {"bin", "sbin", "shims", "condabin", "libexec", NULL};
static const char *const code_names[] = {"*.sh", "*.bash", "*.py", "*.rb", "*.pl", "*.js", "*.cjs", "*.mjs", "*.jar", NULL};
/* clang-format on */

/* Shows a part of a known install piece by piece, as far as it takes to leave out `omitted`. */
static void show_without(struct view_search *search, const char *path, const struct strv *omitted,
                         struct reason reason)
{
    if (!path_holds_any(path, omitted)) {
        search_show_screened(search, path, SCREEN_NAMES, reason);
        return;
    }
    AUTO_DIR DIR *folder = strv_has(omitted, path) ? NULL : folder_open(AT_FDCWD, path);
    for (struct dirent *entry; folder && (entry = folder_next(folder));) {
        AUTO_FREE char *inner = path_join(path, entry->d_name), *target = resolve_read_link(AT_FDCWD, inner);
        if (target)
            view_add(search->view, VIEW_LINK, inner, target);
        else if (!screen_is_secret_name(entry->d_name) && !path_within(inner, &search->workspace->roots))
            show_without(search, inner, omitted, reason);
    }
}

static void find_settings(const char *install, const struct strv *names, const char *patterns,
                          struct strv *found)
{
    AUTO_STRV struct strv written = {0};
    layout_expand(install, names, patterns, &written);
    STRV_FOREACH (path, &written) {
        char *real = resolve_path(path, false, NULL);
        if (real)
            strv_add_owned(found, real);
    }
}

static bool show_path_folder(struct view_search *search, const char *folder);

/* As `rustup toolchain link` makes one. Most links there are other names for a neighbour. */
static void show_linked_version(struct view_search *search, const char *install)
{
    AUTO_FREE char *target = resolve_read_link(AT_FDCWD, install), *programs = path_join(install, "bin");
    AUTO_FREE char *folder =
        target && strchr(text_after(target, "./") ?: target, '/') ? search_follow(search, programs) : NULL;
    if (folder && !path_within(folder, &search->shown))
        show_path_folder(search, folder);
}

/* Follows links wherever they lead: people move a manager's versions to a larger disk. */
static void show_layout(struct view_search *search, const char *top, const struct strv *names,
                        const struct layout *layout, const char *cause)
{
    AUTO_STRV struct strv parts = {0}, installs = {0}, emptied = {0}, omitted = {0};
    find_settings(top, names, emptied_settings, &emptied);
    layout_expand(top, names, layout->installs, &installs);
    STRV_FOREACH (install, &installs) {
        AUTO_STRV struct strv held = {0};
        layout_list(install, &held);
        find_settings(install, &held, emptied_settings, &emptied);
        find_settings(install, &held, omitted_settings, &omitted);
    }
    layout_expand(top, names, layout->parts, &parts);
    STRV_FOREACH (part, &parts) {
        AUTO_FREE char *real = search_follow(search, part);
        if (real)
            show_without(search, real, &omitted, (struct reason){layout->tool, cause});
    }
    STRV_FOREACH (install, &installs)
        show_linked_version(search, install);
    AUTO_STRV struct strv receipts = {0};
    find_settings(top, names, screened_settings, &receipts);
    STRV_FOREACH (receipt, &receipts)
        if (screen_holds_secret(receipt))
            strv_add(&emptied, receipt);
    search_hide(search, &emptied);
}

/* A link called "share" may lead to anything, so one counts only if it stays within the install. */
static void show_usual_parts(struct view_search *search, const char *top, const struct strv *names,
                             const char *patterns, const struct layout *known, const char *cause)
{
    AUTO_STRV struct strv parts = {0};
    layout_expand(top, names, patterns, &parts);
    STRV_FOREACH (part, &parts) {
        AUTO_FREE char *peek = resolve_path(part, false, NULL);
        bool stays = peek && ((path_beneath(peek, top) && !text_equal(peek, top)) ||
                              path_within(peek, &search->shown));
        /* Any ".local/share" holds keyrings and the data of applications, not only the caller's own. */
        if (stays && text_ends_with(peek, "/.local/share"))
            show_usual_parts(search, peek, NULL, "cmake pkgconfig aclocal", known, cause);
        if (!stays || text_ends_with(peek, "/.local/share"))
            continue;
        AUTO_FREE char *real = text_equal(peek, part) ? TAKE(peek) : search_follow(search, part);
        if (!real || path_within(real, &search->workspace->roots))
            continue;
        search_show_screened(search, real, known ? SCREEN_NAMES : SCREEN_MODES,
                             (struct reason){known ? known->tool : "an install", cause});
    }
}

static void show_manager(struct view_search *search, const struct manager *manager, const char *place,
                         const char *cause)
{
    AUTO_FREE char *top = strv_has(&search->tops, place) ? NULL : search_follow(search, place);
    AUTO_STRV struct strv names = {0};
    if (!top || search_forbids(search, top) || strv_has(&search->tops, top))
        return;
    strv_add(&search->tops, top);
    layout_list(top, &names);
    show_layout(search, top, &names, &manager->layout, cause);
}

/* Shows the manager that an absolute path leads into. Returns whether the path is the manager's own folder.
 */
static bool show_manager_of(struct view_search *search, const char *path, const char *cause)
{
    for (const struct manager *manager = managers; manager->layout.tool; manager++) {
        AUTO_FREE char *place = manager_place(manager, path);
        if (place) {
            show_manager(search, manager, place, cause);
            return text_equal(place, path);
        }
    }
    return false;
}

struct install {
    char *top;         /* NULL if the programs belong to none */
    struct strv names; /* what `top` holds */
    const struct layout *known;
};

static void install_free(struct install *install)
{
    free(install->top);
    strv_free(&install->names);
}

/* Finds the install of a folder of programs, and shows its other parts. A folder that is not called "bin" is
 * an install's top itself, if stile knows the kind. */
static void show_install(struct view_search *search, const char *folder, const char *cause,
                         struct install *install)
{
    bool is_bin = text_matches_any(path_name(folder), program_folders);
    AUTO_FREE char *top = is_bin ? path_parent(folder) : xstrdup(folder);
    if (search_forbids(search, top) && !text_equal(path_name(top), ".local"))
        return;
    layout_list(top, &install->names);
    install->known = layout_recognise(top, &install->names);
    if (!is_bin && !install->known)
        return;
    install->top = TAKE(top);
    if (!install->known && strv_has(&search->tops, install->top))
        return;
    strv_add(&search->tops, install->top);
    if (install->known)
        show_layout(search, install->top, &install->names, install->known, cause);
    show_usual_parts(search, install->top, &install->names, usual_parts, install->known, cause);
}

static bool is_program(const char *path)
{
    struct stat status;
    return lstat(path, &status) == 0 && S_ISREG(status.st_mode) && status.st_mode & S_IXUSR &&
           !screen_is_secret_name(path_name(path));
}

/* Shows one program without its folder. A script brings the code beside it that it names. */
static void show_program(struct view_search *search, const char *program, const struct strv *neighbours,
                         const char *cause)
{
    if (!search_show(search, program, (struct reason){NULL, cause}) || !neighbours->count)
        return;
    AUTO_FREE char *script = script_read(program), *folder = path_parent(program);
    for (size_t i = 0; script && i < neighbours->count && i < PROGRAMS_MAX; i++) {
        const char *name = neighbours->items[i];
        if (!script_mentions(script, name))
            continue;
        struct stat status;
        AUTO_FREE char *path = path_join(folder, name);
        if (is_program(path) || (text_matches_any(name, code_names) && lstat(path, &status) == 0 &&
                                 S_ISREG(status.st_mode) && !screen_is_secret_file(folder, name)))
            show_program(search, path, neighbours, cause);
    }
}

static void show_linked_programs(struct view_search *search, const char *path, unsigned depth);

/* A compiled program in an install runs its neighbours, as a compiler runs its assembler. */
static bool needs_whole_folder(const struct install *install, const char *script)
{
    return install->top && !script && !strv_has(&install->names, ".git") &&
           (strv_has(&install->names, "lib") || strv_has(&install->names, "libexec"));
}

static void show_link_target(struct view_search *search, const char *link, unsigned depth)
{
    AUTO(install_free) struct install install = {0};
    AUTO_STRV struct strv neighbours = {0};
    AUTO_FREE char *program = search_follow(search, link);
    if (!program || path_within(program, &search->shown) || !is_program(program))
        return;
    AUTO_FREE char *folder = path_parent(program);
    char *modules = strstr(folder, "/node_modules/");
    if (modules) {
        modules[strlen("/node_modules")] = '\0';
        search_show_screened(search, folder, SCREEN_NAMES, (struct reason){"a Node.js package", link});
        return;
    }
    show_manager_of(search, folder, link);
    if (!path_within(program, &search->shown)) {
        AUTO_FREE char *script = script_read(program);
        show_install(search, folder, link, &install);
        if (install.known && !text_equal(folder, install.top))
            search_show_screened(search, folder, SCREEN_ON_PATH, (struct reason){install.known->tool, link});
        else if (needs_whole_folder(&install, script) && !text_equal(folder, install.top))
            search_show_screened(search, folder, SCREEN_ON_PATH, (struct reason){"an install", link});
        else if (install.top && script)
            layout_list(folder, &neighbours);
        if (install.top && script && memmem(script, strcspn(script, "\n"), "node", strlen("node")))
            show_usual_parts(search, install.top, &install.names, "package.json node_modules dist", NULL,
                             link);
        show_program(search, program, &neighbours, link);
    }
    if (path_within(folder, &search->shown))
        show_linked_programs(search, folder, depth - 1);
}

static void show_linked_programs(struct view_search *search, const char *path, unsigned depth)
{
    if (!depth)
        return;
    bool is_shown = path_within(path, &search->shown);
    AUTO_DIR DIR *folder = folder_open(AT_FDCWD, path);
    unsigned count = 0;
    for (struct dirent *entry; folder && count < PROGRAMS_MAX && (entry = folder_next(folder));) {
        if (entry->d_type != DT_LNK)
            continue;
        AUTO_FREE char *link = path_join(path, entry->d_name);
        AUTO_FREE char *target = resolve_read_link(AT_FDCWD, link);
        count++;
        /* In a folder that is shown, one to a neighbour leads nowhere new. */
        if (target && (strchr(target, '/') || !is_shown))
            show_link_target(search, link, depth);
    }
}

void toolchains_add_linked(struct view_search *search, const char *folder)
{
    AUTO_STRV struct strv names = {0};
    layout_list(folder, &names);
    for (size_t i = 0; i < names.count && i < PROGRAMS_MAX; i++) {
        AUTO_FREE char *link = path_join(folder, names.items[i]), *program = search_follow(search, link);
        if (program && !path_within(program, &search->shown) && is_program(program))
            show_program(search, program, &(struct strv){0}, link);
    }
}

/* For a folder on PATH that may be a project, or hold some. */
static void show_programs_only(struct view_search *search, const char *folder)
{
    AUTO_STRV struct strv names = {0};
    unsigned count = 0;
    layout_list(folder, &names);
    STRV_FOREACH (name, &names) {
        AUTO_FREE char *path = path_join(folder, name);
        if (is_program(path) && count++ < PROGRAMS_MAX)
            show_program(search, path, &names, folder);
    }
    if (count)
        show_usual_parts(search, folder, &names, "lib lib64 libexec *.so *.so.*", NULL, folder);
}

/* Whether a folder on PATH may hold more than programs and their data. */
static bool may_hold_projects(const struct view_search *search, const char *folder,
                              const struct install *install, const struct screening *screening)
{
    bool in_home = path_beneath(folder, search->workspace->home);
    if (text_matches_any(path_name(folder), program_folders))
        return in_home && !install->known && screening->has_subfolder;
    return in_home || screening->has_project || path_holds_any(folder, &search->workspace->roots);
}

/* Returns whether the folder may be looked at. */
static bool show_path_folder(struct view_search *search, const char *folder)
{
    AUTO(install_free) struct install install = {0};
    AUTO_SCREENING struct screening screening = {0};
    bool is_managers = show_manager_of(search, folder, folder);
    if (search_forbids(search, folder))
        return false;
    screen_folder(folder, SCREEN_ON_PATH, &screening);
    if (!path_within(folder, &search->shown)) {
        show_install(search, folder, folder, &install);
        if (!is_managers && may_hold_projects(search, folder, &install, &screening))
            show_programs_only(search, folder);
        else
            search_show(search, folder, (struct reason){NULL, folder});
    }
    if (path_within(folder, &search->shown))
        search_hide(search, &screening.secrets);
    return true;
}

static bool has_program(const struct strv *folders, const char *name)
{
    STRV_FOREACH (folder, folders) {
        AUTO_FREE char *path = path_join(folder, name);
        if (access(path, X_OK) == 0)
            return true;
    }
    return false;
}

static void show_triggered_managers(struct view_search *search, const struct strv *folders)
{
    for (const struct manager *manager = managers; manager->layout.tool; manager++) {
        const char *named = manager->trigger ? getenv(manager->variable) : NULL;
        AUTO_FREE char *place =
            manager->trigger
                ? path_join(search->workspace->home, named && named[0] == '/' ? named : manager->place)
                : NULL;
        if (place && access(place, F_OK) == 0 && has_program(folders, manager->trigger))
            show_manager(search, manager, place, manager->trigger);
    }
}

/* What a variable names that is passed to commands. */
enum named_kind {
    NAMES_TOP,     /* an install, whose "bin" counts as on PATH */
    NAMES_PREFIX,  /* installs, of which a build needs the usual parts */
    NAMES_PC,      /* the "lib/pkgconfig" of such installs */
    NAMES_FOLDERS, /* folders or files that are read as they are */
    NAMES_PROGRAM,
    NAMES_FLAGS, /* a compiler's, with any of the last two in them */
};

/* clang-format off */
static const struct {
    enum named_kind kind;
    const char *variables;
} named[] = {
    {NAMES_TOP, "JAVA_HOME GOROOT CONDA_PREFIX VIRTUAL_ENV CUDA_HOME"},
    {NAMES_PREFIX, "CMAKE_PREFIX_PATH PYTHONUSERBASE"},
    {NAMES_PC, "PKG_CONFIG_PATH PKG_CONFIG_LIBDIR"},
    {NAMES_FOLDERS, "PYTHONPATH MYPYPATH NODE_PATH PERL5LIB RUBYLIB CLASSPATH CPATH C_INCLUDE_PATH CPLUS_INCLUDE_PATH LIBRARY_PATH "
                    "LD_LIBRARY_PATH PKG_CONFIG_PATH PKG_CONFIG_LIBDIR TERMINFO TERMINFO_DIRS LOCALE_ARCHIVE TZDIR "
                    "CMAKE_TOOLCHAIN_FILE RIPGREP_CONFIG_PATH"},
    {NAMES_PROGRAM, "CC CXX CPP AR LD AS NM RANLIB STRIP OBJCOPY FC UV_PYTHON"},
    {NAMES_FLAGS, "CFLAGS CPPFLAGS CXXFLAGS FFLAGS LDFLAGS LDLIBS RUSTFLAGS RUSTDOCFLAGS CARGO_ENCODED_RUSTFLAGS"},
};
/* clang-format on */

static void show_named(struct view_search *search, enum named_kind kind, const char *path,
                       const char *variable)
{
    AUTO_STRV struct strv names = {0};
    AUTO_FREE char *written = kind == NAMES_PC ? path_clean(path, "../..") : xstrdup(path);
    if (kind == NAMES_PROGRAM)
        written[strcspn(written, " ")] = '\0';
    if (kind == NAMES_PROGRAM || (kind == NAMES_FLAGS && is_program(path))) {
        show_link_target(search, written, LINK_DEPTH);
        return;
    }
    /* Java's way to name the jars in a folder. */
    if (text_ends_with(written, "/*"))
        *strrchr(written, '/') = '\0';
    AUTO_FREE char *real = search_follow(search, written);
    bool is_prefix = kind == NAMES_PREFIX || kind == NAMES_PC;
    if (!real || (search_forbids(search, real) && !(is_prefix && text_ends_with(real, "/.local"))) ||
        screen_is_secret_name(path_name(real)) || screen_is_secret_input(real, kind == NAMES_FLAGS))
        return;
    if (kind == NAMES_FOLDERS || kind == NAMES_FLAGS) {
        if (!path_holds_any(real, &search->workspace->roots))
            search_show_screened(search, real, SCREEN_DATA, (struct reason){"a search path", variable});
    } else if (kind == NAMES_PREFIX || text_equal(path_name(path), "pkgconfig")) {
        layout_list(real, &names);
        show_usual_parts(search, real, &names, usual_parts, NULL, variable);
    }
}

/* The absolute paths that the variables of one kind name, and the variable for each. */
static void list_named(const struct strv *environment, const char *home, size_t row, struct strv *paths,
                       struct strv *causes)
{
    AUTO_STRV struct strv variables = {0};
    strv_split(&variables, named[row].variables, ' ');
    STRV_FOREACH (variable, &variables) {
        AUTO(named_paths_free) struct named_paths each = {0};
        const char *value = environment_get(environment, variable) ?: "";
        if (named[row].kind == NAMES_FLAGS)
            named_paths_find(value, home, &each);
        else
            strv_split(&each.inputs, value, ':');
        STRV_FOREACH (path, &each.inputs)
            if (path[0] == '/') {
                strv_add_owned(paths,
                               named[row].kind == NAMES_TOP ? path_join(path, "bin") : path_clean("/", path));
                strv_add(causes, variable);
            }
    }
}

static void show_path(struct view_search *search, const struct strv *written)
{
    AUTO_STRV struct strv system = {0}, folders = {0}, with_links = {0};
    system_list_folders(&system);
    STRV_FOREACH (entry, written) {
        AUTO_FREE char *folder = search_follow(search, entry);
        if (!folder || strv_has(&folders, folder))
            continue;
        strv_add(&folders, folder);
        bool is_system = path_within(folder, &system);
        /* A manager's folder may be a link, and then only the written path has its name. */
        if (!is_system && !text_equal(entry, folder))
            show_manager_of(search, entry, folder);
        /* Of the system's own folders, only this one commonly links to programs elsewhere. */
        if (is_system ? text_equal(folder, "/usr/local/bin") : show_path_folder(search, folder))
            strv_add(&with_links, folder);
    }
    show_triggered_managers(search, &folders);
    STRV_FOREACH (folder, &with_links)
        show_linked_programs(search, folder, LINK_DEPTH);
}

void toolchains_add_input(struct view_search *search, const char *path, const char *cause)
{
    show_named(search, NAMES_FLAGS, path, cause);
}

/* It may be a folder of downloads, and is shown whole only if it has nothing else. */
static void show_packages(struct view_search *search, const char *path, const char *cause)
{
    static const char *const packages[] = {"*.whl", "*-[0-9]*.tar.gz", "*-[0-9]*.[0-9]*.tar.*",
                                           "*-[0-9]*.[0-9]*.zip", NULL};
    AUTO_STRV struct strv names = {0}, wanted = {0};
    AUTO_FREE char *real = search_follow(search, path);
    if (real)
        layout_list(real, &names);
    STRV_FOREACH (name, &names)
        if (text_matches_any(name, packages))
            strv_add_owned(&wanted, path_join(real, name));
    if (wanted.count == names.count)
        toolchains_add_input(search, path, cause);
    /* From a part of them, pip would quietly pick another version. */
    if (wanted.count == names.count || wanted.count > PROGRAMS_MAX)
        return;
    STRV_FOREACH (written, &wanted) {
        AUTO_FREE char *package = search_follow(search, written);
        if (package && text_matches_any(package, packages))
            search_show(search, package, (struct reason){"a search path", cause});
    }
}

void toolchains_add(struct view_search *search, const struct strv *environment,
                    const struct named_paths *in_settings)
{
    for (size_t row = 0; row < COUNT(named); row++) {
        AUTO_STRV struct strv paths = {0}, causes = {0};
        if (named[row].kind == NAMES_TOP)
            strv_split(&paths, getenv("PATH") ?: "", ':');
        list_named(environment, search->workspace->home, row, &paths, &causes);
        if (named[row].kind == NAMES_TOP)
            show_path(search, &paths);
        else
            for (size_t i = 0; i < causes.count; i++)
                show_named(search, named[row].kind, paths.items[i], causes.items[i]);
    }
    STRV_FOREACH (path, &in_settings->inputs)
        toolchains_add_input(search, path, SETTINGS_CAUSE);
    STRV_FOREACH (path, &in_settings->packages)
        show_packages(search, path, SETTINGS_CAUSE);
}
