/* The file is a row of NUL-terminated records: the version, DONE, or a letter for the kind of clean-up
 * followed by a path. */
#include "workspace/cleanup.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/nofollow.h"
#include "base/path.h"
#include "base/text.h"

#define STEP "record the call in the state folder"
#define VERSION "#stile guard 1"
#define DONE "#done"
#define FOLDER_SUFFIX ".git"
#define OPEN_TRIES 16

void cleanup_encode(const struct cleanup *cleanup, struct buf *into)
{
    buf_add(into, VERSION, sizeof VERSION);
    for (int kind = 0; kind < CLEANUP_COUNT; kind++) {
        STRV_FOREACH (path, &cleanup->of[kind]) {
            buf_add_char(into, (char)('a' + kind));
            buf_add(into, path, strlen(path) + 1);
        }
    }
}

bool cleanup_decode(const char *bytes, size_t length, struct cleanup *cleanup)
{
    for (size_t at = 0, size; at < length && (size = strnlen(bytes + at, length - at)) < length - at;
         at += size + 1) {
        const char *record = bytes + at;
        if (text_equal(record, VERSION))
            continue;
        if (at && text_equal(record, DONE)) {
            cleanup_free(cleanup);
            continue;
        }
        if (at == 0 || record[0] < 'a' || record[0] >= 'a' + CLEANUP_COUNT)
            return false;
        strv_add(&cleanup->of[record[0] - 'a'], record + 1);
    }
    return true;
}

void cleanup_keep_own(struct cleanup *cleanup)
{
    static const enum cleanup_kind sought[] = {CLEANUP_ABSENT,      CLEANUP_NEW_GIT, CLEANUP_NAME_FOLDER,
                                               CLEANUP_NAME_PREFIX, CLEANUP_SURVEY,  CLEANUP_BARE_KNOWN};
    for (size_t i = 0; i < COUNT(sought); i++)
        strv_free(&cleanup->of[sought[i]]);
    strv_add_all(&cleanup->of[CLEANUP_NEW_GIT], &cleanup->of[CLEANUP_OWN_GIT]);
}

void cleanup_free(struct cleanup *cleanup)
{
    for (int kind = 0; kind < CLEANUP_COUNT; kind++)
        strv_free(&cleanup->of[kind]);
}

char *journal_folder(const struct workspace *workspace)
{
    return path_join(workspace->state, "guards");
}

/* Whoever held the lock before may have finished with the file and removed it. */
static bool take(struct journal *journal, int *fd, const char *path)
{
    struct stat status;
    if (flock(*fd, LOCK_EX | LOCK_NB) < 0 || fstat(*fd, &status) < 0 || !status.st_nlink)
        return false;
    *journal = (struct journal){fd_take(fd), xstrdup(path), xformat("%s" FOLDER_SUFFIX, path)};
    return true;
}

int journal_open(struct journal *journal, const struct workspace *workspace, struct error *error)
{
    AUTO_FREE char *folder = journal_folder(workspace);
    int r = 0;
    for (int tries = 0; !journal->path && tries < OPEN_TRIES; tries++) {
        AUTO_FREE char *path =
            xformat("%s/%" PRIx64 "-%x", folder, (uint64_t)clock_now(), (unsigned)gettid());
        AUTO_CLOSE int fd = fd_open(AT_FDCWD, path, O_WRONLY | O_CREAT | O_EXCL, 0600, 0);
        if (fd == -ENOENT)
            r = folder_make(AT_FDCWD, folder, 0700);
        else if (fd < 0 || !take(journal, &fd, path))
            r = fd < 0 ? fd : -ENOLCK;
    }
    if (journal->path)
        return 0;
    error_from(error, r < 0 ? r : -ENOENT, STEP, "cannot make a file in %s", folder);
    return error_remedy(error, "Point XDG_STATE_HOME at a writable folder with free space");
}

static int note_time(struct journal *journal)
{
    struct identity identity;
    int r = identity_read(journal->fd, "", &identity);
    journal->begun = identity.changed;
    return r;
}

int journal_append(struct journal *journal, const struct cleanup *cleanup, struct error *error)
{
    AUTO_BUF struct buf records = {0};
    cleanup_encode(cleanup, &records);
    int r = fd_write_all(journal->fd, records.data, records.length);
    if (r == 0 && !journal->begun)
        r = note_time(journal);
    if (r == 0)
        return 0;
    error_from(error, r, STEP, "cannot write %s", journal->path);
    return error_remedy(error, "Free some space there");
}

void journal_finish(struct journal *journal)
{
    if (journal->path && fd_write_all(journal->fd, DONE, sizeof DONE) < 0)
        journal_close(journal, true);
}

bool journal_inherit(struct journal *journal, const char *folder, const char *name, struct cleanup *cleanup)
{
    if (text_ends_with(name, FOLDER_SUFFIX))
        return false;
    AUTO_FREE char *path = path_join(folder, name);
    AUTO_CLOSE int fd = fd_open(AT_FDCWD, path, O_RDWR, 0, 0);
    AUTO_BUF struct buf records = {0};
    if (fd < 0 || !take(journal, &fd, path))
        return false;
    if (note_time(journal) == 0 && fd_read_all(journal->fd, JOURNAL_LIMIT, &records) == 0 &&
        cleanup_decode(records.data, records.length, cleanup)) {
        if (cleanup->of[CLEANUP_MEDIATED].count)
            cleanup_keep_own(cleanup);
        return true;
    }
    journal_close(journal, false);
    return false;
}

void journal_close(struct journal *journal, bool done)
{
    if (!journal->path)
        return;
    /* Emptied first: a half-removed private git folder must never be taken for the call's work. */
    if (done && (access(journal->folder, F_OK) < 0 ||
                 (ftruncate(journal->fd, 0) == 0 && tree_remove(AT_FDCWD, journal->folder) == 0)))
        unlink(journal->path);
    fd_close(&journal->fd);
    free(journal->path);
    free(journal->folder);
    *journal = (struct journal){.fd = -1};
}
