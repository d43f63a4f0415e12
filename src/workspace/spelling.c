#include "workspace/spelling.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>

#include "base/alloc.h"
#include "base/path.h"
#include "base/resolve.h"
#include "base/text.h"

/* A call that may not write could turn such a link elsewhere. A folder there that holds a mount is sealed. */
static bool is_in_scratch(const struct workspace *workspace, const char *link)
{
    const char *rest = path_beneath(link, "/tmp") ?: path_beneath(link, "/var/tmp");
    AUTO_FREE char *top = rest ? xstrndup(link, (size_t)(strchrnul(rest, '/') - link)) : NULL;
    return top && !path_beneath(workspace->path, top) && !path_beneath(workspace->home, top);
}

/* Tools keep their files there, and the link would take that folder of the private HOME from them. */
static bool is_for_tools(const struct workspace *workspace, const char *link)
{
    static const char *const shared[] = {".local/share", ".local/state", NULL};
    const char *inner = path_beneath(link, workspace->home);
    return inner && inner[0] == '.' && (!strchr(inner, '/') || text_matches_any(inner, shared));
}

static bool may_show(const struct workspace *workspace, const struct strv *links)
{
    STRV_FOREACH (link, links) {
        /* One that climbs back out of a folder would need that folder too. */
        AUTO_FREE char *target = resolve_read_link(AT_FDCWD, link);
        if (!target || is_in_scratch(workspace, link) || is_for_tools(workspace, link) ||
            !path_climbs_only_at_start(target) || path_within(link, &workspace->roots) ||
            path_within(link, &workspace->hidden) || path_beneath(link, workspace->state_root) ||
            path_beneath(link, "/proc") || path_beneath(link, "/dev") || path_beneath(link, "/sys"))
            return false;
    }
    return true;
}

char *spelling_of_home(const struct workspace *workspace, const char *written)
{
    AUTO_STRV struct strv links = {0};
    AUTO_FREE char *real = text_equal(written, workspace->home) ? NULL : resolve_path(written, false, &links);
    return text_equal(real, workspace->home) && may_show(workspace, &links) ? xstrdup(written) : NULL;
}

static char *find_from(const struct workspace *workspace, const char *folder, struct strv *links)
{
    if (path_beneath(workspace->path, folder))
        return NULL;
    AUTO_STRV struct strv found = {0};
    AUTO_FREE char *real =
        path_within(folder, &workspace->roots) ? NULL : resolve_path(folder, false, &found);
    AUTO_FREE char *above = path_parent(folder);
    const char *rest = real ? path_beneath(workspace->path, real) : NULL;
    if (!rest || !may_show(workspace, &found))
        return find_from(workspace, above, links);
    STRV_FOREACH (link, &found)
        strv_add_once(links, link);
    return path_clean(folder, rest);
}

char *spelling_find(const struct workspace *workspace, const char *written, struct strv *links)
{
    AUTO_FREE char *clean =
        written && written[0] == '/' && strlen(written) < PATH_MAX ? path_clean("/", written) : NULL;
    return clean && !workspace->alias ? find_from(workspace, clean, links) : NULL;
}

char *spelling_apply(const struct workspace *workspace, const char *spelling, const char *path)
{
    const char *rest = spelling ? path_beneath(path, workspace->path) : NULL;
    return rest ? path_clean(spelling, rest) : xstrdup(path);
}
