/* The part of every view that makes it a normal machine: system folders, a curated /etc and devices. */
#pragma once

#include "model/net_config.h"
#include "model/view.h"
#include "workspace/workspace.h"

/* What no setting changes: folders, files, links and devices, none inside another. `shell` is bash's path. */
void system_add(const struct workspace *workspace, const char *shell, struct view *system);
/* Adds those to a view, with /dev/pts, and with covers for what only root may read if that is who runs. */
void system_complete(const struct workspace *workspace, const struct view *system, struct view *view);
/* The folders that system_add shows whole, whether or not they exist. */
void system_list_folders(struct strv *folders);
/* Names that the host's /etc/hosts points at its loopback lead to the sandbox's own, unless they are allowed
 * hosts. */
void system_add_loopback_names(const struct net_config *reach, struct view *system);
