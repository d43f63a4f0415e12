/* What the operator's global git hooks read, by their text. A hook that finds nothing there may pass a commit
 * that it would have stopped. */
#pragma once

#include "git/config.h"
#include "workspace/workspace.h"

/* A setting or a file that a hook names, and that is not copied. */
struct hook_input {
    char *hook, *name;
    bool is_file;     /* in the operator's HOME. It may be missing, or in the view for another reason */
    bool is_for_push; /* otherwise for a commit */
};

struct hook_inputs {
    struct hook_input *items;
    size_t count;
};

/* The hooks in a folder, and the scripts one level further down: their paths and their texts. */
void git_hooks_read(const struct workspace *workspace, const char *folder, struct strv *hooks,
                    struct strv *scripts);
/* Of the settings that are `left_out`, appends to `copied` the switches and limits that a hook names. Adds
 * the others that one names to `inputs`, with its files. */
void hook_inputs_find(const struct workspace *workspace, const struct strv *hooks, const struct strv *scripts,
                      const struct git_config *left_out, struct buf *copied, struct hook_inputs *inputs);
void hook_inputs_add_all(struct hook_inputs *inputs, const struct hook_inputs *more);
void hook_inputs_free(struct hook_inputs *inputs);
