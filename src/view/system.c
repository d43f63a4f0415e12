#include "view/system.h"

#include <fcntl.h>
#include <grp.h>
#include <limits.h>
#include <sodium.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/path.h"
#include "base/resolve.h"
#include "base/text.h"

/* How deep a settings folder is searched for files that only root may read. */
#define ROOT_ONLY_DEPTH 4
/* A longer one is a list of sites to block. */
#define HOSTS_MAX (64 * KIB)

/* clang-format off */
static const char *const system_folders[] = {
    "/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/nix/store", "/gnu/store", NULL};

/* Public data that programs expect, by exact path. Nothing that may hold a token: no npmrc, pip.conf, Maven
 * settings, profile scripts or ssh settings. */
static const char *const public_paths[] = {
    "/etc/ssl/certs", "/etc/ssl/cert.pem", "/etc/ssl/openssl.cnf", "/etc/ssl/ca-bundle.pem",
    "/etc/pki/tls/certs", "/etc/pki/tls/cert.pem", "/etc/pki/tls/openssl.cnf", "/etc/pki/ca-trust", "/etc/pki/java",
    "/etc/ca-certificates/extracted", "/var/lib/ca-certificates", "/etc/maven/m2.conf", "/etc/maven/logging",
    "/etc/ld.so.conf.d", "/var/lib/texmf", "/var/lib/ghc", "/var/lib/gems", "/sys/devices/system/cpu",
    "/var/lib/dpkg/status", "/var/lib/dpkg/info", "/var/lib/dpkg/arch", "/var/lib/dpkg/diversions",
    "/var/lib/pacman/local", "/var/lib/rpm", "/var/lib/ghostscript", "/var/lib/aspell",
    "/var/lib/dictionaries-common", "/etc/postgresql-common/createcluster.conf", "/etc/vim/vimrc",
    "/etc/gnutls/config", NULL};

/* The same, by name in /etc. */
static const char *const public_names[] = {
    "alternatives", "crypto-policies", "debian_version", "fonts", "fpc*.cfg", "inputrc", "ld.so.cache", "ld.so.conf",
    "ld-musl-*", "locale.alias", "localtime", "magic", "manpath.config", "mime.types", "os-release", "papersize",
    "protocols", "services", "terminfo", "timezone", "*-release", "nanorc", NULL};

/* Runtimes' settings in /etc. An administrator may keep a root-only file among them. */
static const char *const runtime_names[] = {
    "ImageMagick-*", "R", "clang", "gdb", "gnucobol", "groff", "java*", "mono", "perl", "php", "python3*", "texmf",
    "xml", "chromium.d", "emacs", "firefox-esr", "ghostscript", "libreoffice", NULL};

static const char *const devices[] = {
    "/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty", NULL};

static const char *const links[][2] = {
    {"/dev/fd", "/proc/self/fd"}, {"/dev/stdin", "/proc/self/fd/0"}, {"/dev/stdout", "/proc/self/fd/1"},
    {"/dev/stderr", "/proc/self/fd/2"}, {"/dev/ptmx", "pts/ptmx"}, {"/etc/mtab", "../proc/self/mounts"}};
/* clang-format on */

void system_list_folders(struct strv *folders)
{
    for (const char *const *folder = system_folders; *folder; folder++)
        strv_add(folders, *folder);
}

static bool is_public(const struct stat *status)
{
    return status->st_mode & S_IROTH;
}

static void show(const struct workspace *workspace, struct view *view, const char *path)
{
    struct stat status;
    if (path_within(path, &workspace->hidden) || lstat(path, &status) < 0)
        return;
    AUTO_FREE char *real = S_ISLNK(status.st_mode) ? realpath(path, NULL) : NULL;
    for (const char *const *folder = system_folders; real && *folder; folder++)
        if (path_beneath(real, *folder)) {
            view_add(view, VIEW_LINK, path, real);
            return;
        }
    if ((real && stat(real, &status) < 0) || !is_public(&status))
        return;
    if (S_ISDIR(status.st_mode) || S_ISREG(status.st_mode))
        view_add(view, S_ISDIR(status.st_mode) ? VIEW_SYSTEM_FOLDER : VIEW_SYSTEM_FILE, path, real);
}

/* Uid 0 owns root's files even without capabilities. */
static void hide_root_only(struct view *view, const char *path, unsigned depth)
{
    AUTO_DIR DIR *folder = depth ? folder_open(AT_FDCWD, path) : NULL;
    for (struct dirent *entry; folder && (entry = folder_next(folder));) {
        struct stat status;
        if (entry->d_type == DT_LNK ||
            fstatat(dirfd(folder), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) < 0)
            continue;
        AUTO_FREE char *inside = path_join(path, entry->d_name);
        if (!is_public(&status))
            view_add(view, VIEW_HIDE, inside, NULL);
        else if (S_ISDIR(status.st_mode))
            hide_root_only(view, inside, depth - 1);
    }
}

static void add_etc(const struct workspace *workspace, struct view *view)
{
    for (const char *const *path = public_paths; *path; path++)
        show(workspace, view, *path);
    AUTO_DIR DIR *etc = opendir("/etc");
    for (struct dirent *entry; etc && (entry = folder_next(etc));) {
        if (!text_matches_any(entry->d_name, runtime_names) && !text_matches_any(entry->d_name, public_names))
            continue;
        AUTO_FREE char *path = path_join("/etc", entry->d_name);
        show(workspace, view, path);
    }
}

void system_complete(const struct workspace *workspace, const struct view *system, struct view *view)
{
    view_add_all(view, system);
    view_add(view, VIEW_PTS, "/dev/pts", NULL);
    if (workspace->uid != 0)
        return;
    for (size_t i = 0; i < system->count; i++) {
        const struct view_entry *entry = &system->entries[i];
        const char *name = text_after(entry->path, "/etc/");
        if (entry->kind == VIEW_SYSTEM_FOLDER && name && text_matches_any(name, runtime_names))
            hide_root_only(view, entry->path, ROOT_ONLY_DEPTH);
    }
    hide_root_only(view, "/usr/local/etc", ROOT_ONLY_DEPTH);
    hide_root_only(view, "/usr/share/polkit-1", 1);
}

static void add_accounts(const struct workspace *workspace, const char *shell, struct view *view)
{
    struct group entry, *group = NULL;
    char room[4096];
    getgrgid_r(workspace->gid, &entry, room, sizeof room, &group);
    AUTO_FREE char *name = workspace_user(workspace);
    AUTO_FREE char *users =
        xformat("%s:x:%u:%u::%s:%s\n%snobody:x:65534:65534::/:/bin/false\n", name, workspace->uid,
                workspace->gid, strpbrk(workspace->home, ":\n") ? "/" : workspace->home, shell,
                workspace->uid ? "root:x:0:0::/:/bin/false\n" : "");
    AUTO_FREE char *groups = xformat("%s:x:%u:\n%snogroup:x:65534:\n", group ? group->gr_name : name,
                                     workspace->gid, workspace->gid ? "root:x:0:\n" : "");
    view_add(view, VIEW_FILE, "/etc/passwd", users);
    view_add(view, VIEW_FILE, "/etc/group", groups);
}

static void add_names(struct view *view)
{
    char name[HOST_NAME_MAX + 1] = "";
    bool named = gethostname(name, sizeof name) == 0 && name[0] && !text_equal(name, "localhost");
    AUTO_FREE char *hosts = xformat("127.0.0.1 localhost\n::1 localhost ip6-localhost ip6-loopback\n%s%s\n",
                                    named ? "127.0.1.1 " : "", named ? name : "");
    view_add(view, VIEW_FILE, "/etc/hosts", hosts);
    view_add(view, VIEW_FILE, "/etc/host.conf", "multi on\n");
    view_add(view, VIEW_FILE, "/etc/nsswitch.conf", "passwd: files\ngroup: files\nhosts: files dns\n");
}

/* The host's own is meant to stay private. This one is the same for all calls in a workspace. */
static void add_machine_id(const struct workspace *workspace, struct view *view)
{
    unsigned char id[16];
    char digits[2 * sizeof id + 1];
    crypto_generichash(id, sizeof id, (const unsigned char *)workspace->state, strlen(workspace->state), NULL,
                       0);
    AUTO_FREE char *line = xformat("%s\n", sodium_bin2hex(digits, sizeof digits, id, sizeof id));
    view_add(view, VIEW_FILE, "/etc/machine-id", line);
}

static bool is_loopback(const char *address)
{
    return text_after(address, "127.") || text_equal(address, "::1");
}

void system_add_loopback_names(const struct net_config *reach, struct view *system)
{
    AUTO_BUF struct buf text = {0}, added = {0};
    if (file_read(AT_FDCWD, "/etc/hosts", HOSTS_MAX, &text) < 0 || !text.length)
        return;
    for (char *lines = text.data, *line; (line = strsep(&lines, "\n"));) {
        char *rest;
        const char *address = strtok_r(strsep(&line, "#"), " \t\r", &rest);
        for (const char *word; address && is_loopback(address) && (word = strtok_r(NULL, " \t\r", &rest));) {
            struct host_name name;
            struct ports listed = {0};
            if (!host_name_parse(word, strlen(word), &name) || text_equal(name.text, "localhost"))
                continue;
            net_config_ports(reach, &name, &listed);
            if (!listed.count)
                buf_format(&added, "%s %s\n", address, name.text);
            free(listed.items);
        }
    }
    view_extend_file(system, "/etc/hosts", buf_text(&added));
}

void system_add(const struct workspace *workspace, const char *shell, struct view *system)
{
    for (const char *const *folder = system_folders; *folder; folder++)
        show(workspace, system, *folder);
    for (const char *const *device = devices; *device; device++)
        view_add(system, VIEW_DEVICE, *device, NULL);
    for (size_t i = 0; i < COUNT(links); i++)
        view_add(system, VIEW_LINK, links[i][0], links[i][1]);
    add_etc(workspace, system);
    add_accounts(workspace, shell, system);
    add_names(system);
    add_machine_id(workspace, system);
    for (size_t i = 0; i < system->count; i++)
        system->entries[i].is_system = true;
}
