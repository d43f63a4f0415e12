#include "view/layouts.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/path.h"
#include "base/text.h"

/* An install is known by a file that only its kind has. It gets the usual parts as well. */
struct known_install {
    const char *marker;
    struct layout layout;
};

/* clang-format off */

/* Not "etc" or "conf", where tools keep their tokens. A cross compiler has a folder named for its target. */
const char usual_parts[] = "lib lib32 lib64 libexec include share *-linux-gnu* *-linux-musl* *-none-eabi* *-none-elf "
                           "*-unknown-elf *-esp*-elf *-w64-mingw32 sysroot VERSION";

const char emptied_settings[] = "pip.conf .condarc condarc .npmrc .netrc .env etc/npmrc etc/gemrc conda-meta/state "
                                "conda-meta/history "
                                "gradle.properties init.d/*.gradle init.d/*.kts conf/management/jmxremote.password "
                                "conf/spark-env.sh conf/spark-defaults.conf";
const char screened_settings[] = "uv-receipt.toml bin/activate";
const char omitted_settings[] = "conf/settings.xml conf/settings-security.xml conf/tomcat-users.xml "
                                "apache-maven-*/conf/settings.xml";

#define LIKE_RBENV "bin libexec shims versions version plugins "

const struct manager managers[] = {
    {"CARGO_HOME", ".cargo", {"cargo", "bin"}},
    {"RUSTUP_HOME", ".rustup", {"rustup", "toolchains settings.toml update-hashes", "toolchains/*"}, "rustup"},
    {"PYENV_ROOT", ".pyenv", {"pyenv", LIKE_RBENV "pyenv.d", "versions/* versions/*/envs/*"}},
    {"RBENV_ROOT", ".rbenv", {"rbenv", LIKE_RBENV "rbenv.d", "versions/*"}},
    {"NODENV_ROOT", ".nodenv", {"nodenv", LIKE_RBENV "nodenv.d", "versions/*"}},
    {"GOENV_ROOT", ".goenv", {"goenv", LIKE_RBENV "goenv.d"}},
    {NULL, ".jenv", {"jenv", LIKE_RBENV "available-plugins"}},
    {NULL, ".plenv", {"plenv", LIKE_RBENV "plenv.d"}},
    {NULL, ".phpenv", {"phpenv", LIKE_RBENV "phpenv.d"}},
    {NULL, ".tfenv", {"tfenv", "bin lib libexec share versions version CHANGELOG.md"}},
    {NULL, ".rvm", {"RVM", "bin gems rubies scripts lib environments wrappers VERSION", "rubies/*"}},
    {"NVM_DIR", ".nvm", {"nvm", "versions alias nvm.sh nvm-exec", "versions/node/*"}},
    {"VOLTA_HOME", ".volta", {"Volta", "bin tools layout.v*", "tools/image/node/*"}},
    {"BUN_INSTALL", ".bun", {"Bun", "bin install/global"}},
    {"PNPM_HOME", ".local/share/pnpm", {"pnpm", "global nodejs .tools", "global/*"}},
    {"ASDF_DATA_DIR", ".asdf", {"asdf", "bin lib shims installs plugins version.txt defaults asdf.sh",
                                "installs/*/*"}},
    {"MISE_DATA_DIR", ".local/share/mise", {"mise", "shims installs plugins", "installs/*/*"}, "mise"},
    {"SDKMAN_DIR", ".sdkman", {"SDKMAN", "candidates", "candidates/*/*"}},
    {"UV_PYTHON_INSTALL_DIR", ".local/share/uv/python", {"uv", "cpython-* pypy-* graalpy-* pyodide-*"}, "uv"},
    {NULL, ".ghcup", {"GHCup", "bin ghc hls share"}},
    {NULL, ".elan", {"elan", "bin toolchains settings.toml"}},
    {NULL, ".dotnet", {".NET", "dotnet host sdk sdk-manifests shared packs templates metadata tools"}},
    {0},
};

/* The first match counts, so those that hold other tools' files come first. */
static const struct known_install known_installs[] = {
    {"pyvenv.cfg", {"a Python virtual environment", "pyvenv.cfg uv-receipt.toml"}},
    {"conda-meta", {"a conda environment", "conda-meta condabin sbin ssl compiler_compat cmake plugins targets nvvm "
                                           "etc/profile.d etc/fonts"}},
    {"Cellar", {"Homebrew", "Cellar opt sbin Homebrew/bin Homebrew/Library etc/ca-certificates etc/openssl* "
                            "etc/ld.so.* etc/fonts"}},
    {"lib/jvm.cfg", {"a JDK", "conf jmods release"}},
    {"jre/lib/rt.jar", {"a JDK", "jre release"}},
    {"bin/m2.conf", {"Maven", "boot conf/logging"}},
    {"bin/kotlinc", {"Kotlin", "build.txt"}},
    {"conf/groovy-starter.conf", {"Groovy", "conf/groovy-starter.conf"}},
    {"bin/scalac", {"Scala", "maven2"}},
    {"bin/spark-submit", {"Spark", "jars python sbin RELEASE"}},
    {"src/runtime/runtime.go", {"Go", "src pkg api misc go.env"}},
    {"include/node/node.h", {"Node.js", ""}},
    /* Flutter asks git for its own version. */
    {"packages/flutter_tools", {"Flutter", "packages version pubspec.yaml pubspec.lock .git"}},
    {"lib/libraries.json", {"Dart", "version"}},
    {"lib/std/std.zig", {"Zig", ""}},
    {"nvvm/libdevice", {"CUDA", "nvvm targets extras compute-sanitizer version.json"}},
    {"amdgcn/bitcode", {"ROCm", "amdgcn llvm .info"}},
    {"specifications/*.gemspec", {"RubyGems", "gems specifications extensions"}},
    {"composer/autoload_real.php", {"Composer's packages", "*"}},
    {"lib/googlecloudsdk", {"the Google Cloud CLI", "platform data .install"}},
    {0},
};
/* clang-format on */

void layout_list(const char *path, struct strv *names)
{
    AUTO_DIR DIR *folder = folder_open(AT_FDCWD, path);
    for (struct dirent *entry; folder && (entry = folder_next(folder));)
        strv_add(names, entry->d_name);
}

/* Adds the paths that match one pattern. `names` is the folder's listing, or NULL. */
static void expand(const char *folder, const struct strv *names, const char *pattern, struct strv *paths)
{
    AUTO_STRV struct strv listed = {0};
    AUTO_FREE char *first = xstrndup(pattern, strcspn(pattern, "/"));
    const char *rest = pattern + strlen(first);
    bool is_wild = strchr(first, '*');
    if (!names && is_wild)
        layout_list(folder, &listed);
    else if (!names)
        strv_add(&listed, first);
    STRV_FOREACH (name, names ? names : &listed) {
        if (is_wild ? fnmatch(first, name, FNM_PERIOD) != 0 : !text_equal(first, name))
            continue;
        AUTO_FREE char *path = path_join(folder, name);
        if (*rest)
            expand(path, NULL, rest + 1, paths);
        else if (names || is_wild || access(path, F_OK) == 0)
            strv_add_owned(paths, TAKE(path));
    }
}

void layout_expand(const char *folder, const struct strv *names, const char *patterns, struct strv *paths)
{
    AUTO_STRV struct strv each = {0};
    strv_split(&each, patterns ? patterns : "", ' ');
    STRV_FOREACH (pattern, &each)
        expand(folder, names, pattern, paths);
}

char *manager_place(const struct manager *manager, const char *path)
{
    const char *named = manager->variable ? getenv(manager->variable) : NULL;
    AUTO_FREE char *place = named && named[0] == '/' ? path_clean("/", named) : NULL;
    if (place && path_beneath(path, place))
        return TAKE(place);
    for (const char *at = path; (at = strstr(at + 1, manager->place));) {
        const char *end = at + strlen(manager->place);
        if (at[-1] == '/' && (!*end || *end == '/'))
            return xstrndup(path, (size_t)(end - path));
    }
    return NULL;
}

const struct layout *layout_recognise(const char *top, const struct strv *names)
{
    for (const struct known_install *install = known_installs; install->layout.tool; install++) {
        AUTO_STRV struct strv found = {0};
        expand(top, names, install->marker, &found);
        if (found.count)
            return &install->layout;
    }
    return NULL;
}
