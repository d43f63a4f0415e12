/* Repositories that a call made, or could write: they stay, without what would make the host's git run code.
 */
#pragma once

#include "workspace/cleanup.h"
#include "workspace/quarantine.h"

/* For a ".git" that quarantine_find found. False if it is no repository that can stay: the caller moves it.
 */
bool git_adopt(struct quarantine *quarantine, const struct cleanup *cleanup, const char *entry,
               const struct identity *identity);
/* For a folder that an index newly links to: adopts or moves a ".git" that the call made. False if that
 * fails, or if an older one is not harmless. */
bool git_adopt_gitlink(struct quarantine *quarantine, const struct cleanup *cleanup, const char *tree);
/* For a copy, at `at`, of a new submodule's git folder, which is to become `folder`. False if it cannot. */
bool git_adopt_module(struct quarantine *quarantine, const struct cleanup *cleanup, const char *folder,
                      const char *at);
