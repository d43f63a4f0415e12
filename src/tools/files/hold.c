#include "tools/files/hold.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "base/fd.h"
#include "base/size.h"

static bool refuse(const struct tool_path *place, int negative)
{
    struct result *result = place->call->result;
    if (negative == -EFBIG)
        result_refuse(result, STATUS_DENIED,
                      "%s is protected, and a change to a file of over %s cannot be held", place->given,
                      size_format(HELD_SIZE_LIMIT).text);
    else if (negative == -EDQUOT)
        result_refuse(
            result, STATUS_DENIED,
            "%s is protected, and there is no room to hold another change. The operator can apply or "
            "drop some with `stile held`",
            place->given);
    else if (negative == -EINVAL)
        result_refuse(result, STATUS_INVALID, "%s is not a regular file", place->given);
    else
        result_refuse(result, STATUS_FAILED, "%s is protected, and a change to it cannot be held: %s",
                      place->given, strerror(-negative));
    return false;
}

bool holding_open(struct tool_path *place, struct holding *holding)
{
    /* Outside the view, this thread may be able to read what a command cannot. */
    AUTO_CLOSE int fd = place->exists && S_ISREG(place->status.st_mode) ? place_open(place) : -ENOENT;
    if (fd < 0 && fd != -ENOENT)
        return place_refuse(place, fd, false);
    place_step_out(place);
    int r = held_version_read(AT_FDCWD, place->path, &holding->host);
    if (r < 0)
        return refuse(place, r);
    holding->edited = held_get_current(place->call->workspace, place->path, &holding->host, &holding->seen) &&
                      !held_version_equal(&holding->host, &holding->seen);
    if (!holding->edited) {
        held_version_free(&holding->seen);
        holding->seen.mode = holding->host.mode;
        buf_add(&holding->seen.bytes, buf_text(&holding->host.bytes), holding->host.bytes.length);
    }
    place->exists = holding->seen.mode;
    place->status = (struct stat){.st_mode = holding->seen.mode,
                                  .st_size = (off_t)holding->seen.bytes.length,
                                  .st_mtim = holding->edited ? (struct timespec){0} : place->status.st_mtim};
    return true;
}

bool holding_put(const struct tool_path *place, const struct holding *holding,
                 const struct held_version *edit, bool *applied)
{
    struct tool_call *call = place->call;
    AUTO_STRV struct strv paths = {0};
    /* Nothing of a staged call reaches the host unasked. */
    bool kept = call->policy->stage && !held_version_equal(&holding->host, edit);
    AUTO(quarantine_close) struct quarantine quarantine = {call->workspace, &call->result->notes};
    int r = (kept ? held_put : held_offer)(
        &quarantine, &(struct held_change){place->path, &holding->host, &holding->seen, edit});
    if (r < 0)
        return refuse(place, r);
    *applied = r == HELD_APPLIED;
    if (kept || r == HELD_KEPT)
        strv_add(&paths, place->path);
    held_note(&paths, &call->result->notes);
    return true;
}

void holding_free(struct holding *holding)
{
    held_version_free(&holding->host);
    held_version_free(&holding->seen);
}
