/* Reaching into a tree that commands control: by descriptors, and never through a link. Failures are negative
 * errnos. */
#pragma once

#include <sys/types.h>

#include "base/macros.h"

/* An O_PATH descriptor for the folder that holds an absolute path. */
MUST_CHECK int reach_parent(const char *path);
/* An O_PATH descriptor for the entry itself. */
MUST_CHECK int reach_entry(int dir, const char *name);
/* Opens what an O_PATH descriptor names. */
MUST_CHECK int reach_reopen(int handle, int flags);
/* chmod, for any descriptor but a link's. */
MUST_CHECK int reach_set_mode(int handle, mode_t mode);

/* Permission that the caller gave itself on something that it owns: a command must not be able to put its
 * changes out of sight with chmod. */
struct loan {
    int handle; /* -1 if there is none */
    mode_t mode;
};

/* Opens a file or folder for reading. Until the loan is returned, a folder can be searched too. */
MUST_CHECK int reach_read(int dir, const char *name, mode_t mode, struct loan *loan);
void loan_return(struct loan *loan);
#define AUTO_LOAN AUTO(loan_return)
