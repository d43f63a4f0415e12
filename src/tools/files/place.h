/* A path argument, found in the call's view.
 *
 * Links are followed by hand, to learn the path that the protection rules must judge. From then on that path
 * is only ever opened with links forbidden, so a link that appears meanwhile makes the call fail. */
#pragma once

#include <sys/stat.h>

#include "tools/tool.h"

struct tool_path {
    struct tool_call *call;
    const char *given; /* as the caller wrote it */
    struct view_root root;
    bool entered;
    char *path;         /* absolute, clean and without links; its last parts need not exist */
    bool exists;        /* then `status` holds */
    struct stat status; /* of a final link itself, if that was not to be followed */
};

/* Enters the view and resolves the path. False if the call was refused, with the reason in call->result. A
 * missing file is not refused. */
MUST_CHECK bool place_find(struct tool_call *call, const char *given, bool follow_last,
                           struct tool_path *place);
/* Whether a command could start there. Otherwise the call is refused, and `entered` says whether the view
 * itself was sound. */
MUST_CHECK bool place_check_folder(struct tool_call *call, const char *folder, bool *entered);
/* Opens the place itself for reading, and renews `status`. -ESTALE unless it is a regular file. */
MUST_CHECK int place_open(struct tool_path *place);
/* Opens a path that has no links in it. */
MUST_CHECK int place_open_path(const struct tool_path *place, const char *path, int flags);
/* Refuses the call for this negative errno, with what stile knows of the cause. Returns false. */
bool place_refuse(const struct tool_path *place, int negative, bool write);
/* Gives an operation's result the field "errno". */
void place_name_error(struct tool_call *call, int code);
/* Leaves the view, and keeps what was found. The thread can then read the state folder again. */
void place_step_out(struct tool_path *place);
/* Leaves the view. Accepts a zeroed place, and one that was left. */
void place_leave(struct tool_path *place);
#define AUTO_PLACE AUTO(place_leave)

/* "a folder", "a named pipe" and so on. */
const char *place_kind(const struct tool_path *place);
