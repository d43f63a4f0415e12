/* In a session of hours the user installs a tool, upgrades one or changes a linter's settings. So that part
 * of the base view is found again whenever a folder on PATH, or such a file, has changed. Any thread may use
 * it. */
#pragma once

#include "view/base.h"

struct toolchains;

/* `environment` is the commands', and must outlive it. What `first` or any later search hides stays hidden.
 */
struct toolchains *toolchains_new(const struct workspace *workspace, const struct strv *environment,
                                  const struct named_paths *in_settings, const struct view *first);
/* Adds the entries as they are now, unless `view` is NULL. Returns a number that changes when they do, or
 * when a file that one of them mounts is replaced. */
uint64_t toolchains_show(struct toolchains *toolchains, struct view *view);
/* Accepts NULL. */
void toolchains_free(struct toolchains *toolchains);
