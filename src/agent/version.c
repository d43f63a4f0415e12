#include "agent/version.h"

#include <fcntl.h>
#include <string.h>

#include "agent/profile.h"
#include "base/alloc.h"
#include "base/file.h"
#include "base/path.h"
#include "base/text.h"

#define FOLDERS_UP 3

char *agent_version(const char *program)
{
    AUTO_FREE char *path = xstrdup(program);
    for (int i = 0; i < FOLDERS_UP; i++) {
        if (text_matches_any(path_name(path), (const char *const[]){"[0-9]*.[0-9]*.[0-9]*", NULL}))
            return xstrdup(path_name(path));
        AUTO_FREE char *below = path;
        path = path_parent(below);
        AUTO_FREE char *manifest = path_join(path, "package.json");
        AUTO_BUF struct buf text = {0};
        AUTO_JSON json_t *package =
            file_read(AT_FDCWD, manifest, MIB, &text) < 0 ? NULL : json_loads(buf_text(&text), 0, NULL);
        if (member_text(package, "version"))
            return xstrdup(member_text(package, "version"));
    }
    return NULL;
}
