/* The protected names at the top of each root. They are found by listing the root and the few folders that
 * hold such names, before a call and again after it, so the cost does not grow with the table. */
#pragma once

#include "base/strv.h"

struct protect_plan;
struct cleanup;
struct quarantine;

/* Covers the names that exist in a root, and notes in the plan where to look for new ones. */
void root_names_plan(struct protect_plan *plan, const char *root);
/* Adds to a journal's lists what root_names_find_new needs. */
void root_names_record(const struct protect_plan *plan, struct cleanup *cleanup);
/* Adds the protected names that are new since then, and the new links in the place of a folder such as
 * ".vscode". Gives back the access that a command took from a folder, and reports to `quarantine` one that
 * stays closed. */
void root_names_find_new(const struct cleanup *cleanup, struct quarantine *quarantine, struct strv *found);
/* Whether there are none. Changes nothing. */
bool root_names_are_current(const struct cleanup *cleanup);
/* Why a path is protected by way of a linked folder, as "editor/tasks.json" is if ".vscode" leads to
 * "editor", or NULL. */
const char *root_names_reason(const struct protect_plan *plan, const char *path);
/* Adds the protected names that exist at the top of a root, as far as it can be read. */
void root_names_list(const char *root, struct strv *found);
