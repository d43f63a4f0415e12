/* The variables that a command starts with. */
#pragma once

#include "workspace/workspace.h"

/* Locale, time zone, terminal, PATH, toolchain and build variables from the caller, and stile's own. */
void environment_build(const struct workspace *workspace, const char *shell, struct strv *environment);
/* Those that a named session's client brings: all of the caller's, but for LD_LIBRARY_PATH. */
bool environment_is_per_call(const char *name);
void environment_list_per_call(struct strv *environment);
/* As uid 0, tar would restore owners, and fail for want of the capability. This extends TAR_OPTIONS, if that
 * is set. */
void environment_adapt_tar(const struct workspace *workspace, struct strv *environment);
/* The programs that a variable tells where to install, or NULL. */
const char *const *environment_find_installers(const char *name);
/* Unsets those that tell a build to put its work outside the roots. Relative paths start at `directory`. */
void environment_drop_outside(const struct workspace *workspace, const char *directory,
                              struct strv *environment);
/* Each is NAME for the caller's value, or NAME=VALUE. */
void environment_pass(const struct strv *passed, struct strv *environment);
/* Settings that keep a command without a terminal from waiting on a pager, an editor or a password. They do
 * not replace what is set. */
void environment_add_unattended(struct strv *environment);
/* NULL if it is not set. */
const char *environment_get(const struct strv *environment, const char *name);
/* Sets NAME=VALUE, in the place of any earlier value. NAME alone unsets it. */
void environment_set(struct strv *environment, const char *assignment);
/* The same. Does nothing if the value is NULL. */
void environment_put(struct strv *environment, const char *name, const char *value);
