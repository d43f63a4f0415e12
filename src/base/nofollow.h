/* Files in places that a command could write. No function follows a link in any part of a path, or waits
 * for the writer of a FIFO. Each returns a negative errno on failure. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>

#include "base/buf.h"
#include "base/strv.h"

/* Tells one file from the next that takes its name, even if that reuses its inode number. */
struct identity {
    mode_t type; /* S_IFREG and so on; 0 if there is no file */
    uint64_t device, inode;
    int64_t born, changed;
};

/* A missing file is no failure. Links before the last part are followed, since this only looks. */
MUST_CHECK int identity_read(int dir, const char *path, struct identity *identity);
bool identity_same(const struct identity *left, const struct identity *right);
/* False if it cannot be examined. */
bool identity_changed_since(int dir, const char *path, int64_t since);
/* Whether a file has a hard link, through which it could be changed unseen. */
bool nofollow_has_second_name(const char *path);
/* One word that can be a file name; to be freed. */
char *identity_text(const struct identity *identity);

/* Who gets the files that stile makes, and the mode of the folders; files get it without the x bits. */
struct owner {
    uid_t uid;
    gid_t gid;
    mode_t mode;
};

MUST_CHECK int nofollow_open_folder(int dir, const char *path);
/* An O_PATH descriptor for the entry itself, even if it is a link. */
MUST_CHECK int nofollow_open_entry(int dir, const char *path);
/* An O_PATH descriptor for the folder that holds `path`. With an owner, makes the folders that are missing.
 */
MUST_CHECK int nofollow_open_parent(int dir, const char *path, const struct owner *owner);
MUST_CHECK int nofollow_make_folder(int dir, const char *path, const struct owner *owner);
/* -EINVAL if it is not a regular file. `status` may be NULL. */
MUST_CHECK int nofollow_open(int dir, const char *path, struct stat *status);
MUST_CHECK int nofollow_read(int dir, const char *path, size_t limit, struct buf *into);
/* The first line of a short file, to be freed; NULL if it cannot be read. */
char *nofollow_read_line(int dir, const char *path);
/* Makes a new file, and the folders above it, and returns it open for writing. */
MUST_CHECK int nofollow_create(int dir, const char *path, const struct owner *owner);
/* Gives a new file its owner and mode. */
MUST_CHECK int nofollow_hand_over(int fd, const struct owner *owner);
MUST_CHECK int nofollow_write(int dir, const char *path, const struct buf *content,
                              const struct owner *owner);
/* Copies content and modification time, sharing blocks where the file system can. */
MUST_CHECK int nofollow_copy_content(int from, const struct stat *status, int to);
MUST_CHECK int nofollow_copy(int from_dir, const char *from, int to_dir, const char *to,
                             const struct owner *owner);
/* Gives `name` in `to_dir` to a copy, in one step, once the copy is on disk. */
MUST_CHECK int nofollow_replace_by_copy(int from_dir, const char *from, int to_dir, const char *name,
                                        const struct owner *owner);
MUST_CHECK int nofollow_remove(int dir, const char *path);

#define NOFOLLOW_DEPTH_LIMIT 64
struct listing {
    struct strv files, folders;
    struct strv others; /* links, FIFOs and the like, and folders past the depth limit */
};
/* Lists the tree at `path` ("" for `dir` itself), relative to `dir`. A missing one is empty. With `reclaim`,
 * gives the owner back the access that a command took away. */
MUST_CHECK int listing_add(struct listing *listing, int dir, const char *path, bool reclaim);
void listing_free(struct listing *listing);
#define AUTO_LISTING AUTO(listing_free)
/* Copies folders, files and symlinks, whatever their modes. Named pipes and sockets have no content to keep.
 */
MUST_CHECK int nofollow_copy_tree(int from_dir, const char *from, int to_dir, const char *to,
                                  const struct owner *owner);

/* Gives the owner full access to a folder, or read access to a file. `fd` may be an O_PATH descriptor. */
void nofollow_reclaim(int fd);
/* chmod, for any descriptor but a link's. */
MUST_CHECK int nofollow_set_mode(int fd, mode_t mode);

/* A mode to put back, after the caller gave itself access to something that it owns. Without that, a command
 * could hide its changes with chmod. */
struct temp_mode {
    int handle; /* -1 if no mode was changed */
    mode_t mode;
};

/* Opens a file or folder that has this `mode` for reading, and adds the owner's permission if that is
 * missing. A folder can be searched too, until temp_mode_restore. */
MUST_CHECK int nofollow_open_as_owner(int dir, const char *name, mode_t mode, struct temp_mode *temp_mode);
void temp_mode_restore(struct temp_mode *temp_mode);
#define AUTO_TEMP_MODE AUTO(temp_mode_restore)
