/* The owner file holds the version, a letter for the state, the label, and the stamps of both folders. An
 * empty one means that the rest of the place is of no value. */
#include "git/place.h"

#include <errno.h>
#include <fcntl.h>
#include <sodium.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/path.h"
#include "base/text.h"
#include "workspace/stored.h"

#define VERSION "#stile git 1 "
#define OWNER "owner"
#define OWNER_LIMIT (16 * MIB)
#define BOOT_ID_LIMIT 64
/* For each repository: how many sessions may use it at once, and how many places are kept. */
#define PLACES_MAX 1024
#define PLACES_KEPT 2

static void add_digest(struct buf *into, const void *bytes, size_t length)
{
    unsigned char digest[crypto_generichash_BYTES_MIN];
    char text[2 * sizeof digest + 1];
    crypto_generichash(digest, sizeof digest, bytes, length, NULL, 0);
    buf_add_text(into, sodium_bin2hex(text, sizeof text, digest, sizeof digest));
}

/* Returns the state, or 0 for none, and -EWOULDBLOCK if someone has the place. */
static int take(struct git_place *place, int flags, struct buf *content)
{
    AUTO_FREE char *path = path_join(place->path, OWNER);
    AUTO_CLOSE int fd = fd_open(AT_FDCWD, path, O_RDWR | flags, flags ? 0600 : 0, 0);
    int r = fd < 0 ? fd : flock(fd, LOCK_EX | LOCK_NB) < 0 ? -errno : fd_read_all(fd, OWNER_LIMIT, content);
    if (r < 0)
        return r;
    place->owner = fd_take(&fd);
    const char *state = text_after(buf_text(content), VERSION);
    /* A later version's place may hold work. */
    return state ? *state : content->length && content->data[0] ? GIT_PLACE_ADDING : 0;
}

static int empty(const struct git_place *place)
{
    int r = ftruncate(place->owner, 0) < 0 ? -errno : 0;
    AUTO_DIR DIR *folder = folder_open(AT_FDCWD, place->path);
    for (const struct dirent *entry; r == 0 && folder && (entry = folder_next(folder));)
        if (!text_equal(entry->d_name, OWNER))
            r = tree_remove(dirfd(folder), entry->d_name);
    return r;
}

static int write_idle(const struct git_place *place, const struct git_memory *memory)
{
    AUTO_BUF struct buf content = {0};
    buf_format(&content, VERSION "%c%s", GIT_PLACE_IDLE, place->label.data);
    git_stamps_encode(&memory->private, &content);
    git_stamps_encode(&memory->host, &content);
    int r = lseek(place->owner, 0, SEEK_SET) < 0 ? -errno
                                                 : fd_write_all(place->owner, content.data, content.length);
    return r == 0 && ftruncate(place->owner, (off_t)content.length) < 0 ? -errno : r;
}

static bool recall(const struct git_place *place, const struct buf *content, struct git_memory *memory)
{
    const char *stamps = text_after(content->data + strlen(VERSION) + 1, place->label.data);
    return stamps && (stamps = git_stamps_decode(stamps, &memory->private)) &&
           git_stamps_decode(stamps, &memory->host);
}

static int try_claim(const struct workspace *workspace, const struct git_layout *layout,
                     struct git_place *place, struct git_memory *memory)
{
    AUTO_BUF struct buf content = {0};
    int r = take(place, 0, &content);
    if (r == -ENOENT && (r = folder_make(AT_FDCWD, place->path, S_IRWXU)) == 0)
        r = take(place, O_CREAT, &content);
    if (r < 0 || (r && r != GIT_PLACE_IDLE))
        return r < 0 ? r : -EWOULDBLOCK;
    if (r && recall(place, &content, memory))
        return 0;
    git_memory_free(memory);
    return (r = empty(place)) < 0 || (r = git_private_make(workspace, layout, place->path)) < 0
               ? r
               : write_idle(place, memory);
}

int git_place_claim(const struct workspace *workspace, const char *common, const struct git_layout *layout,
                    struct git_place *place, struct git_memory *memory)
{
    AUTO_BUF struct buf name = {0};
    *place = (struct git_place){.owner = -1};
    add_digest(&name, common, strlen(common));
    buf_format(&place->label, " %u ", workspace->uid);
    add_digest(&place->label, layout->key.data, layout->key.length);
    buf_add_char(&place->label, ' ');
    /* Nothing in a place is synced to disk, so none is trusted after a restart. */
    int r = file_read(AT_FDCWD, "/proc/sys/kernel/random/boot_id", place->label.length + BOOT_ID_LIMIT,
                      &place->label);
    for (int slot = 0; slot < PLACES_MAX && (slot ? r == -EWOULDBLOCK : r == 0); slot++) {
        fd_close(&place->owner);
        free(place->path);
        place->path = xformat("%s/" STORED_GIT "/%s-%d", workspace->state, name.data, slot);
        place->is_extra = slot >= PLACES_KEPT;
        r = try_claim(workspace, layout, place, memory);
    }
    if (r < 0)
        git_place_release(place, NULL);
    return r;
}

int git_place_mark(struct git_place *place, enum git_place_state state, int64_t *when)
{
    struct identity identity;
    if (pwrite(place->owner, &(char){(char)state}, 1, strlen(VERSION)) != 1)
        return -errno;
    int r = when ? identity_read(place->owner, "", &identity) : 0;
    if (r == 0 && when)
        *when = identity.changed;
    return r;
}

bool git_place_inherit(const char *path, struct git_place *place, struct git_memory *memory)
{
    AUTO_BUF struct buf content = {0};
    struct identity identity;
    *place = (struct git_place){xstrdup(path), -1};
    int state = take(place, 0, &content);
    if (state == GIT_PLACE_WRITING && identity_read(place->owner, "", &identity) == 0)
        memory->write_since = identity.changed;
    if (state == GIT_PLACE_WRITING || state == GIT_PLACE_ADDING)
        return true;
    git_place_release(place, NULL);
    return false;
}

void git_place_release(struct git_place *place, const struct git_memory *memory)
{
    if (memory && place->owner >= 0 && (place->is_extra || write_idle(place, memory) < 0))
        (void)!empty(place);
    fd_close(&place->owner);
    free(TAKE(place->path));
    buf_free(&place->label);
}

void git_place_discard(struct git_place *place)
{
    /* What cannot be removed now is removed by the next claim. */
    if (place->owner >= 0)
        (void)!empty(place);
    git_place_release(place, NULL);
}
