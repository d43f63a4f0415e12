/* An ordinary user's sandbox has ids for only that user and their main group. So a program that copies or
 * replaces a file cannot give the new one another group, or an ACL entry for one. */
#include "session/process.h"

#include <endian.h>
#include <fcntl.h>
#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/nofollow.h"
#include "base/path.h"
#include "base/text.h"

#define PATHS_MAX 64
#define ENTRIES_MAX 64

static bool is_foreign(const struct workspace *workspace, const char *path)
{
    struct {
        struct posix_acl_xattr_header header;
        struct posix_acl_xattr_entry entries[ENTRIES_MAX];
    } acl;
    struct stat status;
    AUTO_CLOSE int fd = nofollow_open_entry(AT_FDCWD, path);
    if (fd < 0 || fstat(fd, &status) < 0 || !S_ISREG(status.st_mode))
        return false;
    ssize_t size = getxattr(path_of_fd(fd).text, "system.posix_acl_access", &acl, sizeof acl);
    for (size_t i = 0; size > 0 && i < ((size_t)size - sizeof acl.header) / sizeof *acl.entries; i++) {
        unsigned tag = le16toh(acl.entries[i].e_tag), id = le32toh(acl.entries[i].e_id);
        if ((tag == ACL_USER && id != workspace->uid) || (tag == ACL_GROUP && id != workspace->gid))
            return true;
    }
    return status.st_gid != workspace->gid && group_member(status.st_gid);
}

void ownership_find(struct process *process)
{
    const struct workspace *workspace = &process->session->workspace;
    const struct strv *named = &process->call->decision.named_paths;
    for (size_t i = 0; geteuid() != 0 && process->instance->write && i < named->count && i < PATHS_MAX; i++)
        if (path_within(named->items[i], &workspace->roots) &&
            !path_within(named->items[i], &workspace->hidden) && is_foreign(workspace, named->items[i]))
            strv_add(&process->foreign, named->items[i]);
}

void ownership_explain(const struct process *process, struct result *result)
{
    STRV_FOREACH (path, &process->foreign) {
        bool is_lost = access(path, F_OK) == 0 && !is_foreign(&process->session->workspace, path);
        if (!is_lost && result->exit_code == 0)
            continue;
        AUTO_FREE char *shown = text_visible(path);
        strv_format(&result->notes,
                    "%s %s a group or an ACL entry that has no id in the sandbox, so no program there can "
                    "give it to a "
                    "new file. Write the file in place, or use chgrp or setfacl outside.",
                    shown, is_lost ? "has lost" : "has");
        return;
    }
}
