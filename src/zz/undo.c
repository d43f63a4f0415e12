/* No checkpoints, until the history is linked. */
#pragma GCC diagnostic ignored "-Wunused-parameter"
#include "session/undo.h"
struct undo *undo_open(const struct undo_request *request)
{
    return NULL;
}
void undo_close(struct undo *undo)
{
}
int undo_before(struct undo *undo, const char *id, const char *summary, bool background,
                struct undo_call **call, struct error *error)
{
    return 0;
}
void undo_after(struct undo_call *call, struct result *result)
{
}
uint64_t undo_generation(struct undo *undo)
{
    return 0;
}
uint64_t undo_protected(struct undo *undo, struct strv *more_protected, struct strv *more_repositories)
{
    return 0;
}
