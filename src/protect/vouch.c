#include "protect/vouch.h"

bool vouch_is_users_own(const struct workspace *workspace, const char *path,
                        const struct held_version *version)
{
    (void)workspace, (void)path, (void)version;
    return false;
}

void vouch_remember(const struct workspace *workspace, const char *path, const struct held_version *version)
{
    (void)workspace, (void)path, (void)version;
}
