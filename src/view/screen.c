#include "view/screen.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/nofollow.h"
#include "base/path.h"
#include "base/text.h"
#include "view/settings_filter.h"

/* A folder of libraries may have thousands of subfolders, and each start would list them. */
#define ENTERED_MAX 64
/* A longer file counts as having a login. */
#define SCREENED_MAX (256 * KIB)

/* clang-format off */
static const char *const project_names[] = {
    ".git", ".hg", ".jj", ".sl", ".svn", ".env", ".env.*", ".envrc", "credentials", NULL};
static const char *const hidden_secret_names[] = {
    ".netrc", ".npmrc", ".pypirc", ".condarc", ".yarnrc*", ".ssh", ".aws", ".gnupg", ".*credentials*", ".*history",
    ".password-store", NULL};
static const char *const secret_names[] = {"id_rsa*", "id_dsa*", "id_ecdsa*", "id_ed25519*", "*.key", "keyrings",
    "*.tfvars", "*.tfstate*", NULL};
/* A library may well have an "auth.py" or a "token.h", so these count only for data beside programs. */
static const char *const likely_names[] = {
    "*credential*", "*secret*", "*token", "*tokens", "*token.*", "*tokens.*", "*.pem", "*history", "auth.*", "id_*",
    "*.env", "pre*activate", "post*activate", NULL};
static const char *const library_names[] = {"*.so", "*.so.*", "*.a", "*.h", "*.jar", NULL};
static const char *const data_names[] = {
    "*.json", "*.yaml", "*.yml", "*.toml", "*.ini", "*.cfg", "*.conf", "*.properties", "*.env", "*.pem", "*.p8", "*.txt", "*.csv", "*.xml", NULL};
static const char *const library_folders[] = {"lib", "lib64", "libexec", "__pycache__", NULL};
/* clang-format on */

static bool is_project_name(const char *name)
{
    return (name[0] == '.' || name[0] == 'c') && text_matches_any(name, project_names);
}

bool screen_is_secret_name(const char *name)
{
    return is_project_name(name) || (name[0] == '.' && text_matches_any(name, hidden_secret_names)) ||
           text_matches_any(name, secret_names);
}

static bool is_data(const char *name)
{
    return text_matches_any(name, data_names) || !strchr(name, '.');
}

static bool is_private(const struct stat *status)
{
    return !(status->st_mode & (S_IRGRP | S_IROTH));
}

static void add_secret(const char *folder, const char *name, struct screening *screening)
{
    strv_add_owned(&screening->secrets, path_join(folder, name));
    screening->has_project |= is_project_name(name);
}

/* A library may have one called "credentials". */
static bool is_package(int folder, const char *name)
{
    AUTO_FREE char *mark = path_join(name, "__init__.py");
    return faccessat(folder, mark, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
}

static void screen_names(const char *parent, const char *name, enum screen_level level,
                         struct screening *screening)
{
    AUTO_FREE char *path = path_join(parent, name);
    AUTO_DIR DIR *folder = folder_open(AT_FDCWD, path);
    for (struct dirent *entry; folder && (entry = folder_next(folder));)
        if (entry->d_type != DT_LNK && screen_is_secret_name(entry->d_name) &&
            (level == SCREEN_ON_PATH || !is_package(dirfd(folder), entry->d_name)))
            add_secret(path, entry->d_name, screening);
}

/* As OpenSSH, OpenSSL and GnuPG write one. */
static bool holds_private_key(int folder, const char *name)
{
    char start[512];
    AUTO_CLOSE int fd = fd_open(folder, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY, 0, 0);
    ssize_t length = fd < 0 ? 0 : read(fd, start, sizeof start);
    return length > 0 && memmem(start, (size_t)length, " PRIVATE KEY", strlen(" PRIVATE KEY"));
}

/* Under umask 077 every file is private, so a mode says something only if the folder's own is wider. */
static bool looks_private(int folder, const struct stat *own, const char *name, enum screen_level level)
{
    struct stat status;
    if (text_matches_any(name, library_names) || fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW) < 0 ||
        (S_ISREG(status.st_mode) && status.st_mode & S_IXUSR))
        return false;
    bool is_suspect =
        level == SCREEN_ON_PATH || (level == SCREEN_DATA && S_ISREG(status.st_mode) && is_data(name));
    return (!S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode)) ||
           (is_private(&status) && !is_private(own)) ||
           (is_suspect && (text_matches_any(name, likely_names) ||
                           (S_ISREG(status.st_mode) && holds_private_key(folder, name))));
}

bool screen_is_secret_file(const char *folder, const char *name)
{
    struct stat own;
    AUTO_CLOSE int fd = fd_open(AT_FDCWD, folder, O_PATH | O_DIRECTORY, 0, 0);
    return screen_is_secret_name(name) || fd < 0 || fstat(fd, &own) < 0 ||
           looks_private(fd, &own, name, SCREEN_ON_PATH);
}

bool screen_holds_login(const char *path)
{
    AUTO_BUF struct buf text = {0};
    if (nofollow_read(AT_FDCWD, path, SCREENED_MAX, &text) == -EFBIG)
        return true;
    for (size_t at = 0; at < text.length; at += strlen(text.data + at) + 1)
        if (text.data[at] && text_has_login(text.data + at))
            return true;
    return false;
}

/* What follows a NUL, as in UTF-16, would not be looked at. */
bool screen_text_holds_secret(const struct buf *text)
{
    return strlen(buf_text(text)) != text->length || !settings_is_plain(buf_text(text));
}

bool screen_holds_secret(const char *path)
{
    AUTO_BUF struct buf text = {0};
    return nofollow_read(AT_FDCWD, path, SCREENED_MAX, &text) < 0 || screen_text_holds_secret(&text);
}

bool screen_is_secret_input(const char *path, bool is_text)
{
    struct stat status;
    AUTO_FREE char *folder = path_parent(path);
    if ((lstat(path, &status) == 0 && S_ISDIR(status.st_mode)) || text_matches_any(path, library_names))
        return false;
    return ((is_text || is_data(path_name(path))) && screen_is_secret_file(folder, path_name(path))) ||
           (is_text && screen_holds_secret(path));
}

/* WSL puts the system folders of Windows on PATH. Listing their subfolders would take seconds. */
static bool is_windows_drive(int folder)
{
    struct statfs about;
    return fstatfs(folder, &about) == 0 && about.f_type == V9FS_MAGIC;
}

void screen_folder(const char *path, enum screen_level level, struct screening *screening)
{
    size_t entered = 0;
    struct stat own;
    AUTO_DIR DIR *folder = folder_open(AT_FDCWD, path);
    if (!folder || fstat(dirfd(folder), &own) < 0)
        return;
    for (struct dirent *entry; (entry = folder_next(folder));) {
        if (entry->d_type == DT_LNK)
            continue;
        screening->has_subfolder |=
            entry->d_type == DT_DIR && !text_matches_any(entry->d_name, library_folders);
        if (screen_is_secret_name(entry->d_name) ||
            (level >= SCREEN_MODES && looks_private(dirfd(folder), &own, entry->d_name, level)))
            add_secret(path, entry->d_name, screening);
        else if (entry->d_type == DT_DIR &&
                 (level == SCREEN_ON_PATH || (level == SCREEN_DATA && entered++ < ENTERED_MAX)) &&
                 !is_windows_drive(dirfd(folder)))
            screen_names(path, entry->d_name, level, screening);
    }
}

void screening_free(struct screening *screening)
{
    strv_free(&screening->secrets);
}
