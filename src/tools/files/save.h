/* The one way in which a tool writes a user's file. */
#pragma once

#include "tools/files/hold.h"

/* Creates or replaces the file at `path` (as the caller wrote it), by all the rules of write_file: inside the
 * call's view, atomically, with missing parents made. A change to a protected file is held. The call needs
 * CAP_WORKSPACE_WRITE (see tool_intend_path), and must not be inside enter_view.
 * False if nothing was written: call->result then has the status and the reason. On success the status and
 * the text are left to the caller. */
MUST_CHECK bool tool_save(struct tool_call *call, const char *path, const char *bytes, size_t length);

/* The same in steps, for a tool that needs the old content. Each step that returns false has refused the
 * call. */
struct file_change {
    struct tool_path place;
    int lock;
    bool begun;
    int old;            /* the regular file that is there, or -1 */
    struct buf content; /* its start, or all of it */
    bool held;          /* the path is protected */
    struct holding holding;
};

enum change_kind {
    CHANGE_WRITE,
    CHANGE_EDIT,   /* the file must exist, and is read whole */
    CHANGE_DELETE, /* it must exist, and a final link is not followed */
};

#define EDIT_MAX (64 * MIB)

/* Waits until no other file tool is writing in this workspace, in any process. Then finds the file, and
 * checks that it may be changed and is as the session last saw it. */
MUST_CHECK bool change_begin(struct tool_call *call, const char *path, enum change_kind kind,
                             struct file_change *change);
MUST_CHECK bool change_write(struct file_change *change, const char *bytes, size_t length);
MUST_CHECK bool change_delete(struct file_change *change);
/* One of change_begin's checks. `held` is whether the path is protected. */
MUST_CHECK bool change_check_allowed(const struct tool_path *place, bool *held);
/* Accepts a zeroed change. */
void change_end(struct file_change *change);
#define AUTO_CHANGE AUTO(change_end)
