/* The file is only appended to. Each addition starts with a line break, so that one which was torn cannot
 * spoil the next. Only the first of two equal lines has any meaning. */
#include "git/ledger.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sodium.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/nofollow.h"
#include "base/path.h"
#include "base/table.h"
#include "base/text.h"
#include "git/appearance.h"
#include "git/rules.h"
#include "workspace/stored.h"

/* If two things share their digits, both count as a call's. */
#define DIGITS 16
/* So few lines are looked for only at the end of the ledger, where a sync that is tried again left them. */
#define FEW_EVENTS 16
#define TAIL_SIZE (4 * KIB)
#define LOOSE_BRANCH_LIMIT 4096

char *git_event_staged(const char *path, unsigned mode, const char *object)
{
    unsigned char digest[crypto_generichash_BYTES_MIN];
    char text[2 * sizeof digest + 1];
    AUTO_FREE char *entry = xformat("%o %s %s", mode, object, path);
    crypto_generichash(digest, sizeof digest, (const unsigned char *)entry, strlen(entry), NULL, 0);
    return xformat("%c%.*s", EVENT_STAGED, DIGITS, sodium_bin2hex(text, sizeof text, digest, sizeof digest));
}

char *git_event_object(const char *object)
{
    return xformat("%c%.*s", EVENT_OBJECT, DIGITS, object);
}

/* Named after what stays the same when the repository is moved, or its disk gets another number. */
static char *ledger_path(const struct workspace *workspace, const char *common)
{
    struct identity identity;
    if (identity_read(AT_FDCWD, common, &identity) < 0 || identity.type != S_IFDIR)
        return NULL;
    return xformat("%s/" STORED_LEDGERS "/%" PRIx64 "-%" PRIx64, workspace->state_root, identity.inode,
                   (uint64_t)identity.born);
}

bool git_ledger_exists(const struct workspace *workspace, const char *common)
{
    AUTO_FREE char *path = ledger_path(workspace, common);
    return path && access(path, F_OK) == 0;
}

static void split(const struct buf *text, struct strv *events)
{
    /* A crash can leave zeros in the place of an addition. */
    for (size_t at = 0; at < text->length; at += strlen(text->data + at) + 1)
        strv_split(events, text->data + at, '\n');
}

int git_ledger_read(const struct workspace *workspace, const char *common, struct strv *events)
{
    AUTO_BUF struct buf text = {0};
    AUTO_FREE char *path = ledger_path(workspace, common);
    int r = path ? file_read(AT_FDCWD, path, 2 * GIT_LEDGER_BUDGET, &text) : -ENOTDIR;
    if (r < 0)
        return r == -ENOENT ? 0 : r;
    split(&text, events);
    return text.length >= GIT_LEDGER_BUDGET;
}

static int open_ledger(const char *path)
{
    int fd = fd_open(AT_FDCWD, path, O_RDWR | O_APPEND, 0, 0);
    if (fd != -ENOENT)
        return fd;
    AUTO_FREE char *folder = path_parent(path);
    int r = folder_make(AT_FDCWD, folder, S_IRWXU);
    return r < 0 ? r : fd_open(AT_FDCWD, path, O_RDWR | O_APPEND | O_CREAT, 0600, 0);
}

static int read_whole_lines(int fd, off_t from, struct strv *events)
{
    AUTO_BUF struct buf text = {0};
    int r = lseek(fd, from, SEEK_SET) < 0 ? -errno : fd_read_all(fd, 2 * GIT_LEDGER_BUDGET, &text);
    if (text.length)
        buf_consume(&text, strcspn(text.data, "\n"));
    split(&text, events);
    return r;
}

int git_ledger_add(const struct workspace *workspace, const char *common, const struct strv *events)
{
    AUTO_STRV struct strv earlier = {0};
    AUTO(table_free) struct table known = {0};
    AUTO_BUF struct buf text = {0};
    AUTO_FREE char *path = ledger_path(workspace, common);
    AUTO_CLOSE int fd = path ? open_ledger(path) : -ENOTDIR;
    off_t size = fd < 0 ? 0 : lseek(fd, 0, SEEK_END);
    if (fd < 0 || size < 0 || (size_t)size >= GIT_LEDGER_BUDGET)
        return fd < 0 ? fd : size < 0 ? -errno : 0;
    bool all = events->count > FEW_EVENTS || (size_t)size < TAIL_SIZE;
    int r = read_whole_lines(fd, all ? 0 : size - (off_t)TAIL_SIZE, &earlier);
    for (size_t i = 0; i < earlier.count; i++)
        table_put(&known, earlier.items[i], earlier.items[i]);
    for (size_t i = 0; i < events->count && (size_t)size + text.length < GIT_LEDGER_BUDGET; i++) {
        if (!table_get(&known, events->items[i]))
            buf_format(&text, "\n%s", events->items[i]);
        table_put(&known, events->items[i], events->items[i]);
    }
    if (r < 0 || !text.length || (r = fd_write_all(fd, text.data, text.length)) < 0)
        return r < 0 ? r : 0;
    return fdatasync(fd) < 0 ? -errno : 0;
}

static int list_ref_files(const char *common, struct git_table *refs)
{
    AUTO_LISTING struct listing loose = {0};
    AUTO_BUF struct buf packed = {0};
    AUTO_CLOSE int folder = nofollow_open_folder(AT_FDCWD, common);
    bool peeled;
    int r = folder < 0 ? folder : nofollow_read(folder, "packed-refs", GIT_FILE_LIMIT, &packed);
    if (r < 0 && r != -ENOENT)
        return r;
    if (!git_packed_refs_parse(&packed, refs, &peeled))
        return -EBADMSG;
    r = listing_add(&loose, folder, "refs/heads", false);
    for (size_t i = 0; i < loose.files.count; i++) {
        const char *name = loose.files.items[i];
        char *value = i < LOOSE_BRANCH_LIMIT ? nofollow_read_line(folder, name) : NULL;
        git_table_add(refs, name, value ? value : xstrdup(""));
    }
    git_table_sort(refs, false);
    return r;
}

int git_list_branches(const struct git_store *store, const char *common, bool reftable,
                      struct git_table *branches, struct error *error)
{
    AUTO_GIT_TABLE struct git_table refs = {0};
    AUTO_FREE char *tables = path_join(common, "reftable");
    struct git_store with_refs = *store;
    with_refs.reftable = tables;
    int r = reftable ? git_list_reftable(&with_refs, &refs, error) : list_ref_files(common, &refs);
    if (r < 0)
        return reftable ? r : error_from(error, r, "", "cannot list the branches in %s", common);
    for (size_t i = 0; i < refs.count; i++) {
        const struct git_row *ref = &refs.rows[i];
        size_t length = git_object_name_length(ref->value);
        if (length && text_after(ref->name, "refs/heads/") && git_ref_name_valid(ref->name))
            git_table_add(branches, ref->name, xstrndup(ref->value, length));
    }
    git_table_sort(branches, false);
    return 0;
}
