/* Notes on the operator's settings for package managers and linters that are not copied. */
#pragma once

#include "model/view.h"
#include "workspace/workspace.h"

/* Only those that one of `programs` reads, unless that is NULL. */
void left_out_list(const struct workspace *workspace, const struct strv *programs, struct strv *notes);
/* The keys that are dropped from the files that are copied. */
void left_out_list_keys(const struct workspace *workspace, struct strv *notes);
/* The caches that were made after `since`, by the clock of files. */
void left_out_list_new_caches(const struct workspace *workspace, const struct strv *programs,
                              const struct view *view, int64_t since, struct strv *notes);
