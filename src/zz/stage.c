/* Refuses, until staging is linked. */
#pragma GCC diagnostic ignored "-Wunused-parameter"
#include "session/stage.h"
const char *stage_refusal(bool background, bool git_write)
{
    return "not built yet";
}
int stage_begin(struct undo *undo, const char *id, const char *summary, struct stage **stage,
                struct error *error)
{
    return -1;
}
void stage_add_view(const struct stage *stage, struct view *view)
{
}
void stage_finish(struct stage *stage, const struct caller *caller, struct result *result)
{
}
