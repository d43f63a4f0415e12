/* Reaching into a tree that commands control: by descriptors, and never through a link. Failures are negative
 * errnos. */
#pragma once

#include <sys/types.h>

#include "base/macros.h"

/* An O_PATH descriptor for the folder that holds an absolute path. */
MUST_CHECK int handle_parent(const char *path);
/* An O_PATH descriptor for the entry itself. */
MUST_CHECK int handle_entry(int dir, const char *name);
/* Opens what an O_PATH descriptor names. */
MUST_CHECK int handle_reopen(int handle, int flags);
/* chmod, for any descriptor but a link's. */
MUST_CHECK int handle_set_mode(int handle, mode_t mode);

/* Permission that the caller gave itself on something that it owns: a command must not be able to put its
 * changes out of sight with chmod. */
struct temp_mode {
    int handle; /* -1 if there is none */
    mode_t mode;
};

/* Opens a file or folder for reading. Until the loan is returned, a folder can be searched too. */
MUST_CHECK int handle_read(int dir, const char *name, mode_t mode, struct temp_mode *temp_mode);
void temp_mode_restore(struct temp_mode *temp_mode);
#define AUTO_TEMP_MODE AUTO(temp_mode_restore)
