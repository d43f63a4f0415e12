/* Where private git folders are stored. One outlasts its session, so that the next need not copy it again.
 * Its "owner" file is locked by the session that has it, and says whether it may hold work that has not
 * landed. */
#pragma once

#include "git/private.h"
#include "git/sync.h"

enum git_place_state {
    GIT_PLACE_IDLE = 'i',    /* it agreed with the real folder at its last sync */
    GIT_PLACE_ADDING = 'a',  /* calls are using it */
    GIT_PLACE_WRITING = 'w', /* some of them with git:write */
};

struct git_place {
    char *path;
    int owner;        /* -1 once it has been let go */
    bool is_extra;    /* not worth keeping: it exists only because other sessions had the first ones */
    struct buf label; /* what it was made for, and since which boot */
};

/* Takes an idle place that was made for this layout, and fills `memory` from it, or else makes a new one.
 * Returns a negative errno. */
MUST_CHECK int git_place_claim(const struct workspace *workspace, const char *common,
                               const struct git_layout *layout, struct git_place *place,
                               struct git_memory *memory);
/* `when`, unless NULL, gets the file system's time. */
MUST_CHECK int git_place_mark(struct git_place *place, enum git_place_state state, int64_t *when);
/* Takes over the place at `path` if its session died while calls were using it. Sets `write_since`. */
bool git_place_inherit(const char *path, struct git_place *place, struct git_memory *memory);

/* These let go of it. With `memory`, it is idle and is kept for the next session; without, it stays as it is.
 */
void git_place_release(struct git_place *place, const struct git_memory *memory);
void git_place_discard(struct git_place *place);
