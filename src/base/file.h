/* Whole files and folders. Every function that returns an int gives a negative errno on failure. */
#pragma once

#include <dirent.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/buf.h"
#include "base/strv.h"

/* Appends a file's content; -EFBIG past `limit`. Never waits for a FIFO's writer. */
MUST_CHECK int file_read(int dir, const char *path, size_t limit, struct buf *into);
/* The absolute path that a script's "#!" line names, to be freed, or NULL. `fd` is at the start. */
char *file_read_interpreter(int fd);
/* One write to a file that exists, as kernel control files want it. Does not allocate. */
MUST_CHECK int file_poke(int dir, const char *path, const char *text);
/* Makes a link to `source` if that starts with "/", or else a file that holds it. Does not allocate. */
MUST_CHECK int file_seed(int dir, const char *name, const char *source);
/* Renames what is in the way to the first free "NAME.displaced-LETTER". With none free, a file is removed and
 * a folder gets a longer name. Does not allocate. */
MUST_CHECK int file_displace(int dir, const char *name);
/* Puts new content under `name` in one step, by rename. For stile's own files: it keeps no attributes. */
MUST_CHECK int file_replace(int dir, const char *name, const void *bytes, size_t length, mode_t mode);
/* The same, with a draft of this name, for a caller that is the folder's only writer. Killed processes then
 * leave at most one draft behind. */
MUST_CHECK int file_replace_via(int dir, const char *draft, const char *name, const void *bytes,
                                size_t length, mode_t mode);
/* The last step of each replacement. `written` is the result of writing the draft: after 0 the draft is
 * renamed to `name`. After any failure it is removed, and that failure is returned. */
MUST_CHECK int file_finish_draft(int dir, const char *draft, const char *name, int written);
/* Like mkdir -p. */
MUST_CHECK int folder_make(int dir, const char *path, mode_t mode);
/* Removes a file or a tree, whatever its modes, without following links or entering mounts. A missing one is
 * no failure. */
MUST_CHECK int tree_remove(int dir, const char *name);

/* Opens a folder for listing; NULL with errno set on failure. Does not follow a final link. */
DIR *folder_open(int dir, const char *path);
/* The next entry other than "." and "..", with d_type always known. */
struct dirent *folder_next(DIR *folder);
void folder_close(DIR **folder);
#define AUTO_DIR AUTO(folder_close)

/* A number that changes when a file does, comes or goes, or when a link on the way to it leads elsewhere. The
 * first starts from 0, and the second is the same for a whole list. */
uint64_t file_add_to_stamp(uint64_t stamp, const char *path);
uint64_t file_stamp_all(const struct strv *paths);
