/* The one way in which a tool writes a user's file. */
#pragma once

#include "tools/host.h"

/* Creates or replaces the file at `path` (as the caller wrote it), by all the rules of write_file: inside the
 * call's view, never a protected path, atomically, with missing parents made. The call needs
 * CAP_WORKSPACE_WRITE (see tool_intend_path), and must not be inside enter_view.
 * False if nothing was written: call->result then has the status and the reason. On success the status and
 * the text are left to the caller. */
MUST_CHECK bool tool_save(struct tool_call *call, const char *path, const char *bytes, size_t length);
