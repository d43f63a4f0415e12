/* A second check of what a toolchain brings: people keep tokens beside scripts. */
#pragma once

#include <stdbool.h>
#include <sys/stat.h>

#include "base/buf.h"
#include "base/strv.h"

/* Each level includes the one before. */
enum screen_level {
    SCREEN_NAMES,   /* names that are never part of a program */
    SCREEN_MODES,   /* sockets, and what only its owner may read */
    SCREEN_DATA,    /* in files of data, likely names and private keys; the names in subfolders */
    SCREEN_ON_PATH, /* likely names of any kind */
};

struct screening {
    struct strv secrets; /* absolute paths that look private */
    bool has_project;    /* one of them is a checkout's own folder or a file such as ".env" */
    bool has_subfolder;  /* other than one for libraries */
};

/* Looks at the entries of a folder. */
void screen_folder(const char *path, enum screen_level level, struct screening *screening);
void screening_free(struct screening *screening);
#define AUTO_SCREENING AUTO(screening_free)

/* Whether nothing of this name is ever part of a program. */
bool screen_is_secret_name(const char *name);
/* Whether a file beside programs looks private. */
bool screen_is_secret_file(const char *folder, const char *name);
/* Whether a path that is named for reading is a file that must not be shown. With `is_text`, it is read to
 * tell. */
bool screen_is_secret_input(const char *path, bool is_text);
/* Whether a file has a URL with a login. */
bool screen_holds_login(const char *path);
/* Whether it has that or a token of a known shape, or cannot be read as text to tell. */
bool screen_holds_secret(const char *path);
bool screen_text_holds_secret(const struct buf *text);
