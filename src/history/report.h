/* Paths and changes, put into words. */
#pragma once

#include "history/state.h"

/* Relative to the workspace if it is in it. Points into `path`, or is ".". */
const char *report_path(const struct workspace *workspace, const char *path);
/* Adds the paths as report_path gives them. Sorts them. */
void report_list(const struct history *history, struct strv *paths, struct strv *into);
/* Adds "what: a, b and 7 more", with control characters made visible, unless there are no paths. Sorts them.
 */
void report_paths(const struct history *history, struct strv *notes, const char *what, struct strv *paths);
/* Fills `changed` and says what cannot be undone. `earlier` holds more paths to list, or is NULL. May clear
 * `complete`. */
void report_changes(const struct history *history, const struct changes *changes, const struct strv *earlier,
                    struct history_report *report);
/* Adds the folders and files of the index that checkpoints keep no copy of. */
void report_left_out(const struct history *history, struct strv *paths);
