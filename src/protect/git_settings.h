/* Protects git's configuration files, and the hooks and programs that they name. */
#pragma once

#include "git/references.h"
#include "protect/plan.h"

/* Reads a file in git's syntax, on which the plan then depends. Returns whether it is there. */
bool git_settings_read(struct protect_plan *plan, const char *path, struct git_config *config);

/* Protects a config file and all that it may include, whatever the condition, and collects where they lead.
 */
void git_settings_follow(struct protect_plan *plan, const char *path, struct git_references *references);
/* The same for the settings that apply to every repository: the system's, the user's and the environment's.
 */
void git_settings_follow_global(struct protect_plan *plan, struct git_references *references);

/* Protects what git runs when it works in `tree`. */
void git_settings_cover(struct protect_plan *plan, const char *tree, const struct git_references *references);
