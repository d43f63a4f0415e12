#include "view/ecosystems.h"

#include <string.h>

#include "base/alloc.h"
#include "base/path.h"

#define KEYS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* clang-format off */
#define PIP_KEYS KEYS("*.index[-_]url", "*.extra[-_]index[-_]url", "*.trusted[-_]host", "*.no[-_]index", \
                      "*.require[-_]virtualenv", "*.require[-_]hashes", "*.only[-_]binary", "*.no[-_]binary", \
                      "*.constraint", "*.pre", "*.find[-_]links", "*.prefer[-_]binary", "*.upgrade[-_]strategy", \
                      "*.no[-_]build[-_]isolation", "*.no[-_]deps", "*.break[-_]system[-_]packages", \
                      "*.user", "*.no[-_]compile", "*.no[-_]cache[-_]dir", "*.use[-_]feature", "list.format", \
                      "*.dry[-_]run", "*.retries", "*.timeout"), \
    .certificates = {"global.cert", "PIP_CERT"}
#define UV_KEYS(at) at "index-url", at "extra-index-url", at "index-strategy", at "exclude-newer", at "no-index", \
    at "find-links", at "resolution", at "prerelease", at "fork-strategy", at "no-build", at "no-binary", \
    at "no-build-isolation", at "no-sources"
#define NPM_COPY "/etc/stile/npmrc", "NPM_CONFIG_GLOBALCONFIG", ".config/pnpm/auth.ini", SYNTAX_NPM, \
    .logins = LOGINS_NPM, .certificates = {"cafile", "NODE_EXTRA_CA_CERTS"}, \
    .keys = KEYS("registry", "@*:registry", "ignore-scripts", "legacy-peer-deps", "save-exact", "save-prefix", \
                 "engine-strict", "omit", "omit]", "package-lock", "before", "min-release-age", "minimum-release-age", \
                 "prefix", "include", "include]", "strict-peer-deps", "install-strategy", "install-links", "tag", \
                 "lockfile-version", "script-shell", "offline", "prefer-offline", "prefer-dedupe", "audit", "fund", \
                 "node-linker", "auto-install-peers", "shamefully-hoist", "resolution-mode", "tag-version-prefix", \
                 "message", "git-tag-version", "sign-git-tag", "sign-git-commit", "commit-hooks", "preid", \
                 "init-license", "init-version", "init-type", "init-author-name", "init-author-email", \
                 "init-author-url", "production", "only", "dry-run", "bin-links", "foreground-scripts", \
                 "fetch-retr*", "fetch-timeout")
#define GO_NAMES "GOPROXY", "GOPRIVATE", "GONOPROXY", "GOSUMDB", "GONOSUMDB", "GOFLAGS", "GOOS", "GOARCH", \
                 "GOTOOLCHAIN", "GOEXPERIMENT", "GOVCS", "CGO_ENABLED", "CGO_CFLAGS", "CGO_LDFLAGS", \
                 "CGO_CPPFLAGS", "CGO_CXXFLAGS", "CGO_FFLAGS", "GOAMD64", "GO386", "GOARM", "GOARM64", "GOWASM", \
                 "GOFIPS140", "GOINSECURE", "GO111MODULE"
#define MISE_SOURCES "$MISE_GLOBAL_CONFIG_FILE", "$XDG_CONFIG_HOME/mise/config.toml", "~/.config/mise/config.toml"
#define MISE_KEYS .keys = KEYS("tools.*", "settings.idiomatic_version_file_enable_tools")
#define PACKAGES(at) at "site-packages/*/* " at "site-packages/*"
#define POINTERS(at) at "site-packages/*.pth " at "site-packages/__editable__*_finder.py"
/* A clone records the URL that it came from. */
#define CLONES(pattern) pattern "/config " pattern "/FETCH_HEAD "

const struct ecosystem ecosystems[] = {
    {"npm",
     {{{"$NPM_CONFIG_GLOBALCONFIG", "/etc/npmrc", "/usr/local/etc/npmrc", "/usr/etc/npmrc"}, NPM_COPY},
      {{"$NPM_CONFIG_USERCONFIG", "$npm_config_userconfig", "~/.npmrc"}, NPM_COPY}},
     KEYS("YARN_REGISTRY", "YARN_NPM_REGISTRY_SERVER"),
     {{{"$npm_config_cache/_cacache", "$NPM_CONFIG_CACHE/_cacache", "~/.npm/_cacache"}, .spoiled_by = "~/.npmrc"}},
     .prefix = "npm_config_", .programs = KEYS("npm", "npx", "pnpm", "yarn")},
    {"pnpm",
     {{{"$XDG_CONFIG_HOME/pnpm/config.yaml", "~/.config/pnpm/config.yaml"}, "/etc/stile/pnpm.yaml",
       .seed = ".config/pnpm/config.yaml", SYNTAX_INDENTED,
       KEYS("registry", "registries", "ignoreScripts", "minimumReleaseAge", "saveExact", "savePrefix", "engineStrict",
            "nodeLinker")}},
     KEYS("pnpm_config_registry", "pnpm_config_ignore_scripts", "pnpm_config_minimum_release_age", "pnpm_config_save_*",
          "pnpm_config_engine_strict", "pnpm_config_node_linker"),
     {{{"$pnpm_config_store_dir", "$npm_config_store_dir", "$PNPM_HOME/store", "$XDG_DATA_HOME/pnpm/store",
        "~/.local/share/pnpm/store"}, .index = "v*/index.db*", .place = AT_WRITTEN, .named_by = PNPM_STORE,
       .spoiled_by = "~/.npmrc"},
      {{"$XDG_CACHE_HOME/pnpm", "~/.cache/pnpm"}, .spoiled_by = "~/.npmrc"}}, .programs = KEYS("pnpm")},
    {"pip",
     {{{"/etc/pip.conf"}, "/etc/xdg/pip/pip.conf", .syntax = SYNTAX_INDENTED, PIP_KEYS},
      {{"$PIP_CONFIG_FILE", "~/.pip/pip.conf"}, "/etc/pip.conf", .syntax = SYNTAX_INDENTED, PIP_KEYS},
      {{"$PIP_CONFIG_FILE", "$XDG_CONFIG_HOME/pip/pip.conf", "~/.config/pip/pip.conf"}, "/etc/stile/pip.conf",
       .seed = ".pip/pip.conf", SYNTAX_INDENTED, PIP_KEYS}}, .caches =
     {{{"$PIP_CACHE_DIR", "$XDG_CACHE_HOME/pip", "~/.cache/pip"}}}, .prefix = "PIP_", .programs = KEYS("pip", "pip3")},
    {"pip install --user", .caches =
     {{{"~/.local/bin"}, .index = "*", .place = IF_ON_PATH},
      {{"~/.local/lib"}, .index = PACKAGES("python3*/"), .place = IF_ON_PATH, .pointers = POINTERS("python3*/")},
      {{"~/.local/lib/python3*"}, .index = PACKAGES(""), .pointers = POINTERS("")}}},
    {"uv",
     {{{"$UV_CONFIG_FILE", "$XDG_CONFIG_HOME/uv/uv.toml", "~/.config/uv/uv.toml", "/etc/uv/uv.toml"}, "/etc/uv/uv.toml",
       .keys = KEYS(UV_KEYS(""), UV_KEYS("pip."), "offline", "python-preference", "python-downloads", "index",
                    "index.name", "index.url", "index.default", "index.explicit", "index.format", "add-bounds")}},
     KEYS("UV_DEFAULT_INDEX", "UV_FROZEN", "UV_LOCKED", "UV_NO_SYNC", "UV_NO_DEV", "UV_SYSTEM_PYTHON", "UV_LINK_MODE",
          "UV_COMPILE_BYTECODE", "UV_REQUIRE_HASHES"),
     {{{"$UV_CACHE_DIR", "$XDG_CACHE_HOME/uv", "~/.cache/uv"}, CLONES("git-v*/db/*/.git")}}, .prefix = "UV_",
     .programs = KEYS("uv", "uvx")},
    {"cargo",
     {{{"$CARGO_HOME/config", "$CARGO_HOME/config.toml", "~/.cargo/config", "~/.cargo/config.toml"},
       "/.cargo/config.toml",
       .keys = KEYS("registries.*.index", "registry.default", "source.*.registry", "source.*.replace-with",
                    "source.*.directory", "source.*.local-registry", "net.git-fetch-with-cli", "net.offline",
                    "build.rustflags", "build.rustdocflags", "build.target", "build.jobs", "target.*.rustflags",
                    "target.*.linker", "profile.*", "build.incremental"),
       .logins = LOGINS_CARGO}}, .caches =
     {{{"$CARGO_HOME/registry", "~/.cargo/registry"}, "index/*/config.json"},
      {{"$CARGO_HOME/git", "~/.cargo/git"}, CLONES("db/*")}}, .prefix = "CARGO_", .programs = KEYS("cargo")},
    {"Go",
     {{{"$GOENV", "$XDG_CONFIG_HOME/go/env", "~/.config/go/env"}, .keys = KEYS(GO_NAMES, "GOBIN")}}, KEYS(GO_NAMES),
     {{{"$GOMODCACHE", "$GOPATH/pkg/mod", "~/go/pkg/mod"}, CLONES("cache/vcs/*") "cache/vcs/*.info"}},
     .programs = KEYS("go")},
    {"Maven",
     {{{"~/.m2/settings.xml"}, "/etc/stile/maven.xml", .seed = ".m2/settings.xml", SYNTAX_XML,
       KEYS("settings.offline", "settings.mirrors.mirror.id", "settings.mirrors.mirror.url",
            "settings.mirrors.mirror.mirrorOf", "settings.mirrors.mirror.blocked", "settings.activeProfiles.activeProfile",
            "settings.profiles.profile.id", "settings.profiles.profile.activation.*",
            "settings.profiles.profile.*epository.id", "settings.profiles.profile.*epository.url",
            "settings.profiles.profile.*epository.*.enabled"),
       LOGINS_MAVEN}}, .caches =
     {{{"~/.m2/repository"}}, {{"~/.m2/wrapper"}}}, .programs = KEYS("mvn", "mvnw")},
    {"Gradle",
     {{{"$GRADLE_USER_HOME/gradle.properties", "~/.gradle/gradle.properties"}, "/etc/stile/gradle.properties",
       .seed = ".gradle/gradle.properties",
       .keys = KEYS("org.gradle.parallel", "org.gradle.caching", "org.gradle.daemon", "org.gradle.workers.max")}}, .caches =
     {{{"$GRADLE_USER_HOME/caches/modules-2", "~/.gradle/caches/modules-2"}, .index = "metadata-*/*.bin"},
      {{"$GRADLE_USER_HOME/wrapper", "~/.gradle/wrapper"}}}, .programs = KEYS("gradle", "gradlew")},
    {"pre-commit", .caches =
     {{{"$PRE_COMMIT_HOME", "$XDG_CACHE_HOME/pre-commit", "~/.cache/pre-commit"}, CLONES("repo*/.git"),
       "pre-commit.log patch*", "db.db", AT_REAL, "PRE_COMMIT_HOME", "db.db"}}},
    {"mise",
     {{{MISE_SOURCES}, "/etc/mise/config.toml", MISE_KEYS},
      {{"$XDG_CONFIG_HOME/mise/config.local.toml", "~/.config/mise/config.local.toml"}, "/etc/stile/mise-local.toml",
       .seed = ".config/mise/config.local.toml", MISE_KEYS},
      {{"~/mise.toml", "~/.mise.toml"}, "/etc/stile/mise.toml", .seed = "mise.toml", MISE_KEYS},
      /* It wins over the files in conf.d, so it is also the last of them. */
      {{MISE_SOURCES}, "/etc/stile/mise.d/~.toml", MISE_KEYS},
      {{"$XDG_CONFIG_HOME/mise/conf.d", "~/.config/mise/conf.d"}, "/etc/stile/mise.d",
       .seed = ".config/mise/conf.d", MISE_KEYS, .each = "*.toml"}},
     KEYS("MISE_*_VERSION", "MISE_ENV"), .programs = KEYS("mise")},
    {"asdf", .variables = KEYS("ASDF_*_VERSION"), .shown = ".tool-versions"},
    {"terminfo", .shown = ".terminfo"},
    {0},
};

const char *const program_folders[] = {".local/bin", ".cargo/bin", "go/bin", NULL};

const char *const preference_files[] = {
    ".editorconfig", ".clang-format", ".clang-tidy", ".shellcheckrc", ".config/shellcheckrc", ".mypy.ini",
    ".config/mypy/config", ".config/pycodestyle", ".pylintrc", ".config/pylintrc", ".config/black", ".isort.cfg",
    ".config/ruff/ruff.toml", ".config/ruff/.ruff.toml", ".config/yamllint/config", ".rustfmt.toml",
    ".config/rustfmt/rustfmt.toml", ".config/rustfmt/.rustfmt.toml", ".golangci.yml", ".golangci.yaml", ".prettierrc",
    ".markdownlintrc", ".rubocop.yml", ".config/rubocop/config.yml", ".rspec", ".config/rspec/options", ".perltidyrc",
    ".perlcriticrc", ".config/hadolint.yaml", NULL};

const char *const version_files[] = {
    ".python-version", ".ruby-version", ".node-version", ".nvmrc", ".go-version", ".java-version", ".perl-version",
    ".php-version", ".tool-versions", NULL};

const struct upward_settings upward_settings[] = {
    {KEYS("npm", "npx", "yarn", "bun"), KEYS("package.json"), .mark = "\"workspaces\""},
    {KEYS("pnpm"), KEYS("pnpm-workspace.yaml"), .mark = "packages"},
    {KEYS("cargo"), KEYS("Cargo.toml"), .mark = "[workspace"},
    {KEYS("uv"), KEYS("pyproject.toml"), .mark = "[tool.uv.workspace"},
    {KEYS("mise"), KEYS("mise.toml", ".mise.toml"), true, .has_shims = true},
    {KEYS("go"), KEYS("go.work")},
    {KEYS("cargo"), KEYS(".cargo/config.toml", ".cargo/config"), true},
    {KEYS("cargo", "rustc"), KEYS("rust-toolchain.toml", "rust-toolchain")},
    {KEYS("cargo", "rustfmt"), KEYS("rustfmt.toml", ".rustfmt.toml")},
    {KEYS("pytest"), KEYS("pytest.ini", ".pytest.ini", "pyproject.toml", "tox.ini", "setup.cfg")},
    {KEYS("ruff"), KEYS("ruff.toml", ".ruff.toml", "pyproject.toml")},
    {KEYS("black"), KEYS("pyproject.toml")},
    {KEYS("clang-format"), KEYS(".clang-format", "_clang-format")},
    {KEYS("clang-tidy"), KEYS(".clang-tidy")},
    {KEYS("shellcheck"), KEYS(".shellcheckrc")},
    {KEYS("prettier"), KEYS(".prettierrc", ".prettierrc.json", "prettier.config.js")},
    {KEYS("prettier", "shfmt"), KEYS(".editorconfig")},
    {0},
};
/* clang-format on */

char *ecosystem_locate(const struct workspace *workspace, const char *source)
{
    const char *rest = strchrnul(source, '/');
    AUTO_FREE char *variable = source[0] == '$' ? xstrndup(source + 1, (size_t)(rest - source - 1)) : NULL;
    const char *start = variable ? getenv(variable) : source[0] == '~' ? workspace->home : "";
    if (!start || (variable && start[0] != '/'))
        return NULL;
    /* GOPATH is a list, and its first folder has the cache. */
    AUTO_FREE char *path = xformat("%.*s%s", (int)strcspn(start, variable ? ":" : ""), start, rest);
    return path_clean("/", path);
}
