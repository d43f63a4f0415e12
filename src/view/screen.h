/* A second check of a folder of programs whose layout stile does not know: people keep tokens beside scripts.
 */
#pragma once

#include <stdbool.h>
#include <sys/stat.h>

#include "base/strv.h"

struct screening {
    struct strv secrets; /* absolute paths that look private, by name or by mode */
    bool has_project;    /* one of them is a checkout's own folder or a file such as ".env" */
};

/* Looks at the entries of a folder. In a folder `on_path` more names count, and so do the names in its
 * subfolders. */
void screen_folder(const char *path, bool on_path, struct screening *screening);
void screening_free(struct screening *screening);
#define AUTO_SCREENING AUTO(screening_free)

/* Whether nothing of this name is ever part of a program. */
bool screen_is_secret_name(const char *name);
