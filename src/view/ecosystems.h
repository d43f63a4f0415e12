/* What stile knows of each package manager: where it keeps its settings, logins and downloads. */
#pragma once

#include "view/settings_filter.h"
#include "workspace/workspace.h"

#define PNPM_STORE "pnpm_config_store_dir"

#define SOURCES_MAX 5
/* Each starts with "/", "~" or a "$VARIABLE". */
typedef const char *const source_list[SOURCES_MAX];

/* Where a tool keeps a login, beside those in its URLs. */
enum login_form {
    LOGINS_IN_URLS,
    LOGINS_NPM,   /* "//HOST/PATH/:_authToken" */
    LOGINS_CARGO, /* in credentials.toml, by the registry's name */
    LOGINS_MAVEN, /* a <server> with the id of a repository */
};

struct settings_file {
    source_list sources;  /* the first that exists */
    const char *inside;   /* where the copy goes; NULL if each line becomes a variable */
    const char *named_by; /* the variable that leads the tool there, if it needs one */
    const char *seed;     /* or the place in HOME that links there */
    enum settings_syntax syntax;
    const char *const *keys;
    enum login_form logins;
    struct {
        const char *key, *variable;
    } certificates;   /* a setting that names a file of them, and the variable that stands for it inside */
    const char *each; /* a pattern of names, if the sources and `inside` are folders of such files */
};

enum cache_place {
    AT_USUAL,   /* where the last source puts it in HOME */
    AT_WRITTEN, /* at the host's path, which projects record */
    AT_REAL,    /* the same, without its links */
    IF_ON_PATH, /* only where a toolchain shows it anyway */
};

/* Lists are patterns with spaces between them. */
struct cache {
    source_list sources;  /* the first whose variable is set. Its last part may be a pattern */
    const char *screened; /* files that are hidden if they hold a URL with a login */
    const char *hidden;
    const char *index; /* a private copy of these is dropped once the host has changed its own */
    enum cache_place place;
    const char *named_by; /* the variable that leads the tool there, if it needs one */
    /* A file in it, or in HOME. If that has a URL with a login, so has the index, and the cache is not shown.
     */
    const char *spoiled_by;
    const char *pointers; /* files in it that name the sources of editable installs */
};

struct ecosystem {
    const char *tool;
    struct settings_file settings[5];
    const char *const *variables; /* patterns; passed without their logins */
    struct cache caches[3];
    const char *shown;  /* paths in HOME that hold no secret */
    const char *prefix; /* of the variables that stand for the keys of its first file; they pass too */
    const char *const *programs; /* that read its settings */
};

/* Ends with a row whose tool is NULL. */
extern const struct ecosystem ecosystems[];

/* The files in HOME that change what a linter, a formatter or a test runner does. Ends in NULL. */
extern const char *const preference_files[];

/* The folders in HOME that package managers install programs in. Ends in NULL. */
extern const char *const program_folders[];

/* Settings that programs look for in the folders above their own. */
struct upward_settings {
    const char *const *programs;
    const char *const *names;
    bool adds_up; /* otherwise only the nearest counts */
    const char
        *mark;      /* or NULL. A file counts only if it holds this, and its folder is then a project's top */
    bool has_shims; /* they also count for each program that is a link to the first of `programs` */
};

/* What shims look for in the current folder and above it. Ends with NULL. */
extern const char *const version_files[];

/* Ends with a row whose programs are NULL. */
extern const struct upward_settings upward_settings[];

/* The path that a source stands for, to be freed. NULL if its variable is not set. */
char *ecosystem_locate(const struct workspace *workspace, const char *source);
