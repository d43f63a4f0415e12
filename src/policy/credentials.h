/* The places that host:read never shows. */
#pragma once

#include <stdbool.h>

/* Whether the path is a credential store, lies in one, or is a folder that usually holds one (HOME, /, /etc,
 * ~/.config), or belongs to the kernel (/proc, /sys, /dev, /run). Both paths are absolute and clean; `home`
 * may be NULL. Pure, so judge a path both as it was written and as it resolves. */
bool credential_store(const char *path, const char *home);
/* Whether a file or folder of this name is one, wherever it is. */
bool credential_name(const char *name);
