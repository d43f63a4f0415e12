/* The part of the caller's git settings that a command needs, and that holds no secret. */
#pragma once

#include "model/view.h"
#include "workspace/workspace.h"

/* Adds it as /etc/gitconfig, so that the private HOME's own .gitconfig stays the command's to write. */
void git_identity_add(const struct workspace *workspace, struct view *view);
/* The same, and adds to `sources` the host's files that it copied from. */
void git_identity_explain(const struct workspace *workspace, struct view *view, struct strv *sources);
