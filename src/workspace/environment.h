/* The variables that a command starts with. */
#pragma once

#include "workspace/workspace.h"

/* Locale, time zone, terminal, PATH and toolchain variables from the caller, stile's own, and then `passed`:
 * NAME for the caller's value, or NAME=VALUE. */
void environment_build(const struct workspace *workspace, const char *shell, const struct strv *passed,
                       struct strv *environment);
/* Settings that keep a command without a terminal from waiting on a pager, an editor or a password. They do
 * not replace what is set. */
void environment_add_unattended(struct strv *environment);
/* Sets NAME=VALUE, in the place of any earlier value. */
void environment_set(struct strv *environment, const char *assignment);
