/* The host's `git status` enters each repository that the index links to, declared or not. Reading the
 * index at every start would cost too much, so stile keeps a list of the links that calls have added. */
#pragma once

#include "workspace/workspace.h"

MUST_CHECK int git_gitlinks_remember(const struct workspace *workspace, const char *tree);
void git_gitlinks_recall(const struct workspace *workspace, struct strv *trees);
