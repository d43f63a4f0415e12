#include "workspace/environment.h"

#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/path.h"
#include "base/text.h"

#define DEFAULT_PATH "/usr/local/bin:/usr/bin:/bin"

/* CARGO_HOME, GOPATH and their like are left out: they name caches, which belong in the private HOME. */
/* clang-format off */
static const char *const kept_names[] = {
    "PATH", "LANG", "LANGUAGE", "LC_ALL", "LC_ADDRESS", "LC_COLLATE", "LC_CTYPE", "LC_IDENTIFICATION",
    "LC_MEASUREMENT", "LC_MESSAGES", "LC_MONETARY", "LC_NAME", "LC_NUMERIC", "LC_PAPER", "LC_TELEPHONE", "LC_TIME",
    "LOCALE_ARCHIVE", "TZ", "TZDIR", "TERM", "COLORTERM", "NO_COLOR", "COLUMNS", "LINES",
    "AR", "CC", "CXX", "CFLAGS", "CPPFLAGS", "CXXFLAGS", "LDFLAGS", "CPATH", "LIBRARY_PATH", "LD_LIBRARY_PATH",
    "PKG_CONFIG_PATH", "CMAKE_PREFIX_PATH", "CUDA_HOME", "JAVA_HOME", "GOROOT", "GOENV_ROOT", "GOENV_VERSION",
    "RUSTUP_HOME", "RUSTUP_TOOLCHAIN", "RUSTUP_AUTO_INSTALL", "PYENV_ROOT", "PYENV_VERSION", "VIRTUAL_ENV",
    "CONDA_PREFIX", "CONDA_DEFAULT_ENV", "UV_PYTHON_INSTALL_DIR", "NVM_DIR", "NVM_BIN", "NODENV_ROOT",
    "NODENV_VERSION", "VOLTA_HOME", "RBENV_ROOT", "RBENV_VERSION", "ASDF_DIR", "ASDF_DATA_DIR", "MISE_DATA_DIR",
    "CI", "SOURCE_DATE_EPOCH", "NODE_ENV", "NODE_PATH", "PYTHONPATH", "PYTHONDONTWRITEBYTECODE", "PYTHONUNBUFFERED",
    "PYTHONHASHSEED", "RUSTFLAGS", "RUSTDOCFLAGS", "RUST_BACKTRACE", "CARGO_BUILD_JOBS", "CARGO_INCREMENTAL",
    "CMAKE_GENERATOR", "CMAKE_BUILD_PARALLEL_LEVEL", "CMAKE_BUILD_TYPE", "CMAKE_TOOLCHAIN_FILE",
    "CMAKE_EXPORT_COMPILE_COMMANDS", "CROSS_COMPILE", "ARCH", "LDLIBS", "LD", "AS", "NM", "RANLIB",
    "STRIP", "OBJCOPY", "FC", "FFLAGS", "ASAN_OPTIONS", "LSAN_OPTIONS", "MSAN_OPTIONS", "TSAN_OPTIONS", "UBSAN_OPTIONS",
    "OMP_NUM_THREADS", "RUST_LOG", "RUST_MIN_STACK", "RUST_TEST_THREADS", "GODEBUG", "PYTHONUTF8", "PYTHONOPTIMIZE",
    "PYTHONWARNINGS", "PYTHONIOENCODING", "PYTHONDEVMODE", "PYTHONSAFEPATH", "PYTHONNOUSERSITE", "UV_PYTHON",
    "PYTHONUSERBASE", "MYPYPATH", "GOWORK", "PERL_MM_OPT", "PERL_MB_OPT", "RAILS_ENV", "RACK_ENV", "MIX_ENV", "BABEL_ENV",
    "GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_COMMITTER_NAME", "GIT_COMMITTER_EMAIL", "EMAIL",
    "GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE", "GIT_SEQUENCE_EDITOR",
    "PKG_CONFIG_LIBDIR", "PKG_CONFIG_SYSROOT_DIR", "CPP", "DJANGO_SETTINGS_MODULE", "RIPGREP_CONFIG_PATH",
    "CARGO_ENCODED_RUSTFLAGS", "CARGO_ENCODED_RUSTDOCFLAGS", "GOMAXPROCS", "CUDA_VISIBLE_DEVICES", "SKIP", "HUSKY",
    "GIT_DEFAULT_HASH", "GIT_DEFAULT_REF_FORMAT", "TAR_OPTIONS", "XZ_OPT", "XZ_DEFAULTS", "ZSTD_CLEVEL", "ARFLAGS",
    "RUSTC_BOOTSTRAP", "GOMEMLIMIT", "GOGC",
    "LEFTHOOK", "PERL5LIB", "RUBYLIB", "CLASSPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH", "TERMINFO", "TERMINFO_DIRS", NULL};
/* Where a build puts its work. Outside the roots, that would fail or vanish in the private HOME. */
static const char *const output_names[] = {
    "CARGO_TARGET_DIR", "UV_PROJECT_ENVIRONMENT", "GOBIN", "DESTDIR", "PREFIX", "CMAKE_INSTALL_PREFIX",
    "PIP_TARGET", "PIP_ROOT", "PIP_PREFIX", "CARGO_INSTALL_ROOT", "UV_TOOL_BIN_DIR", "UV_TOOL_DIR", NULL};
/* clang-format on */

static char **find(const struct strv *environment, const char *assignment)
{
    size_t length = strcspn(assignment, "=") + 1;
    for (size_t i = 0; i < environment->count; i++)
        if (strncmp(environment->items[i], assignment, length) == 0)
            return &environment->items[i];
    return NULL;
}

const char *environment_get(const struct strv *environment, const char *name)
{
    AUTO_FREE char *start = xformat("%s=", name);
    char **found = find(environment, start);
    return found ? *found + strlen(start) : NULL;
}

void environment_set(struct strv *environment, const char *assignment)
{
    AUTO_FREE char *unset = strchr(assignment, '=') ? NULL : xformat("%s=", assignment);
    char **earlier = find(environment, unset ?: assignment);
    if (unset && earlier) {
        free(*earlier);
        *earlier = environment->items[--environment->count];
        environment->items[environment->count] = NULL;
    }
    if (unset)
        return;
    if (!earlier) {
        strv_add(environment, assignment);
        return;
    }
    free(*earlier);
    *earlier = xstrdup(assignment);
}

void environment_put(struct strv *environment, const char *name, const char *value)
{
    AUTO_FREE char *assignment = value ? xformat("%s=%s", name, value) : NULL;
    if (assignment)
        environment_set(environment, assignment);
}

/* Only the flags of one letter, such as -n and -j8. The rest may be a password, or a pipe that is not passed.
 */
static void add_make_flags(struct strv *environment)
{
    static const char *const plain[] = {"-[BeiknqrRstw]", "-[jl][0-9]", "-[jl][0-9][0-9]", NULL};
    const char *given = getenv("MAKEFLAGS") ?: "";
    AUTO_STRV struct strv words = {0}, kept = {0};
    strv_split(&words, given, ' ');
    for (size_t i = 0; i < words.count && !text_equal(words.items[i], "--"); i++) {
        const char *word = words.items[i];
        if ((i == 0 && !word[strspn(word, "BeiknqrRstw")]) ||
            (text_matches_any(word, plain) && (word[1] != 'j' || !strstr(given, "--jobserver"))))
            strv_add(&kept, word);
    }
    AUTO_FREE char *flags = kept.count ? strv_join(&kept, " ") : NULL;
    environment_put(environment, "MAKEFLAGS", flags);
}

static void add_listed(const char *const *names, struct strv *environment)
{
    for (; *names; names++)
        environment_put(environment, *names, getenv(*names));
}

const char *const *environment_find_installers(const char *name)
{
    static const char *const pip[] = {"pip", "pip3", NULL}, *const go[] = {"go", NULL};
    static const char *const builders[] = {"make", "cmake", "ninja", "meson", NULL};
    if (!text_matches_any(name, output_names) || text_after(name, "CARGO_") || text_after(name, "UV_"))
        return NULL;
    return text_after(name, "PIP_") ? pip : text_equal(name, "GOBIN") ? go : builders;
}

void environment_drop_outside(const struct workspace *workspace, const char *directory,
                              struct strv *environment)
{
    for (const char *const *name = output_names; *name; name++) {
        const char *value = environment_get(environment, *name);
        AUTO_FREE char *path = value ? path_clean(directory, value) : NULL;
        /* It then names a place beneath that folder. */
        bool is_staged = (text_equal(*name, "PREFIX") && environment_get(environment, "DESTDIR")) ||
                         (text_equal(*name, "PIP_PREFIX") && environment_get(environment, "PIP_ROOT"));
        if (path && !is_staged && !path_within(path, &workspace->roots))
            environment_set(environment, *name);
    }
}

void environment_build(const struct workspace *workspace, const char *shell, struct strv *environment)
{
    environment_put(environment, "PATH", DEFAULT_PATH);
    add_listed(kept_names, environment);
    add_listed(output_names, environment);
    add_make_flags(environment);
    environment_drop_outside(workspace, workspace->path, environment);
    environment_put(environment, "HOME", workspace->home_spelling ?: workspace->home);
    AUTO_FREE char *user = workspace_user(workspace);
    environment_put(environment, "USER", user);
    environment_put(environment, "LOGNAME", user);
    environment_put(environment, "SHELL", shell);
    /* So that every build of git finds the identity. */
    environment_put(environment, "GIT_CONFIG_SYSTEM", "/etc/gitconfig");
    /* mise keeps on the host which settings it may obey. Inside, they can do no more than the command. */
    environment_put(environment, "MISE_TRUSTED_CONFIG_PATHS", workspace->path);
    if (workspace->uid == 0 && !environment_get(environment, "TAR_OPTIONS"))
        environment_put(environment, "TAR_OPTIONS", "");
    environment_adapt_tar(workspace, environment);
}

void environment_adapt_tar(const struct workspace *workspace, struct strv *environment)
{
    const char *given = workspace->uid == 0 ? environment_get(environment, "TAR_OPTIONS") : NULL;
    AUTO_FREE char *options = given ? xformat("--no-same-owner%s%s", given[0] ? " " : "", given) : NULL;
    environment_put(environment, "TAR_OPTIONS", options);
}

bool environment_is_per_call(const char *name)
{
    return (text_matches_any(name, kept_names) && !text_equal(name, "LD_LIBRARY_PATH")) ||
           text_matches_any(name, output_names) || text_equal(name, "MAKEFLAGS");
}

void environment_list_per_call(struct strv *environment)
{
    add_listed(kept_names, environment);
    environment_set(environment, "LD_LIBRARY_PATH");
    add_listed(output_names, environment);
    add_make_flags(environment);
}

void environment_pass(const struct strv *passed, struct strv *environment)
{
    STRV_FOREACH (entry, passed) {
        if (strchr(entry, '='))
            environment_set(environment, entry);
        else
            environment_put(environment, entry, getenv(entry));
    }
}

void environment_add_unattended(struct strv *environment)
{
    static const char *const settings[] = {"PAGER=cat", "GIT_PAGER=cat", "GIT_EDITOR=true", "EDITOR=false",
                                           "GIT_TERMINAL_PROMPT=0"};
    for (size_t i = 0; i < COUNT(settings); i++)
        if (!find(environment, settings[i]))
            strv_add(environment, settings[i]);
}
