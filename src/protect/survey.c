#include "protect/survey.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/vfs.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/nofollow.h"
#include "base/path.h"
#include "base/text.h"
#include "protect/match.h"

/* Where this holds, a folder with two links has no folder in it. */
static bool counts_folders(int dir)
{
    struct statfs about;
    return fstatfs(dir, &about) == 0 && (about.f_type == EXT4_SUPER_MAGIC ||
                                         about.f_type == XFS_SUPER_MAGIC || about.f_type == TMPFS_MAGIC);
}

static bool is_worth_entering(struct survey *survey, int dir, const struct dirent *entry)
{
    struct stat status = {0};
    if (entry->d_type != DT_DIR || text_equal(entry->d_name, ".git"))
        return false;
    if (survey->changed_since &&
        fstatat(dir, entry->d_name, &status, AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT) == 0 &&
        status.st_ctim.tv_sec * NANOSECONDS + status.st_ctim.tv_nsec >= survey->changed_since)
        return true;
    bool affordable = survey->folders && survey->entries && !protect_is_dependency_folder(entry->d_name);
    survey->folders -= affordable;
    /* One that is unchanged is listed only for the folders in it. */
    return affordable && !(status.st_nlink == 2 && status.st_ino == entry->d_ino && counts_folders(dir));
}

/* Also opens a folder whose permissions a command removed, so that chmod cannot hide what is in it. */
static DIR *open_folder(const struct survey *survey, const char *path, struct temp_mode *opened)
{
    struct stat status;
    if (!survey->changed_since || lstat(path, &status) < 0 || !S_ISDIR(status.st_mode))
        return folder_open(AT_FDCWD, path);
    AUTO_CLOSE int fd = nofollow_open_as_owner(AT_FDCWD, path, status.st_mode, opened);
    /* What lies beneath it is listed later, so it stays searchable. */
    if (!(status.st_mode & S_IXUSR))
        opened->mode |= S_IXUSR;
    return fd < 0 ? NULL : folder_open(fd, ".");
}

void survey_run(struct survey *survey, const char *top)
{
    AUTO_STRV struct strv waiting = {0};
    strv_add(&waiting, top);
    STRV_FOREACH (path, &waiting) {
        if (path != waiting.items[0] && !survey->entries &&
            !(survey->changed_since && identity_changed_since(AT_FDCWD, path, survey->changed_since)))
            continue;
        AUTO_TEMP_MODE struct temp_mode opened = {-1};
        AUTO_DIR DIR *folder = open_folder(survey, path, &opened);
        strv_add(&survey->listed, path);
        for (const struct dirent *entry; folder && (entry = folder_next(folder));) {
            survey->entries -= survey->entries > 0;
            survey->visit(survey->context, path, entry);
            if (is_worth_entering(survey, dirfd(folder), entry))
                strv_add_owned(&waiting, path_join(path, entry->d_name));
        }
    }
}
