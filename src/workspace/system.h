/* The part of every view that makes it a normal machine: system folders, a curated /etc and devices. */
#pragma once

#include "workspace/view.h"

/* Everything but /proc, scratch space and resolv.conf. `shell` is the path of bash. */
void system_add(const struct workspace *workspace, const char *shell, struct view *view);
/* The folders that system_add shows whole, whether or not they exist. */
void system_list_folders(struct strv *folders);
/* What to mount over parts of /proc. Each `source` is relative to the view's root. */
MUST_CHECK int system_list_proc_covers(bool is_root, struct view *covers, struct error *error);
/* The name that commands run under, to be freed. */
char *system_user_name(const struct workspace *workspace);
