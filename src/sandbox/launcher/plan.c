#include "sandbox/launcher/plan.h"

#include <string.h>

void mounts_add(struct buf *mounts, enum mount_action action, unsigned flags, const char *path,
                const char *source)
{
    const char *texts[] = {path[1] ? path + 1 : ".", source ? source : ""};
    buf_add(mounts, (uint8_t[]){(uint8_t)action, (uint8_t)flags}, 2);
    for (size_t i = 0; i < COUNT(texts); i++)
        buf_add(mounts, texts[i], strlen(texts[i]) + 1);
}

bool mounts_next(const char **at, const char *end, struct mount_step *step)
{
    if (end - *at < 2)
        return false;
    const char *path = *at + 2, *source = strchr(path, '\0') + 1;
    if (source >= end)
        return false;
    *step = (struct mount_step){(uint8_t)(*at)[0], (uint8_t)(*at)[1], path, source};
    *at = strchr(source, '\0') + 1;
    return true;
}
