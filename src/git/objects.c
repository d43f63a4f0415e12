/* A transfer is what a push is. One sandbox packs the call's objects, and is not trusted. Meanwhile another
 * unpacks them into an incoming folder beside the real objects, which it can only read. That one hashes each
 * object, and checks its form and that what it refers to exists. Only then are the files moved in. */
#include "git/objects.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/path.h"
#include "base/text.h"
#include "base/thread.h"
#include "git/rules.h"

#define STEP "store git objects"
/* As in git: fewer objects are stored loose, so that commits do not pile up packs. */
#define UNPACK_LIMIT 100
/* git's own clean-up knows this prefix. */
#define INCOMING "tmp_objdir-incoming-stile-"

/* Flaws that old history has, and that a plain `git fetch` accepts. None can make git write outside a tree.
 */
static const char *const tolerated_flaws[] = {
    "badDate",
    "badDateOverflow",
    "badEmail",
    "badFilemode",
    "badName",
    "badTagName",
    "badTimezone",
    "missingAuthor",
    "missingCommitter",
    "missingEmail",
    "missingNameBeforeEmail",
    "missingSpaceBeforeDate",
    "missingSpaceBeforeEmail",
    "missingTaggerEntry",
    "multipleAuthors",
    "nulInCommit",
    "treeNotSorted",
    "zeroPaddedDate",
    "zeroPaddedFilemode",
    "gitmodulesMissing",
};

/* An object folder's files, by kind. */
struct inventory {
    struct buf loose; /* object names, one on each line */
    size_t loose_count;
    struct strv packs,
        promised; /* relative to the object folder, without ".idx"; a promisor remote sent the latter */
    uint64_t size;
};

static void inventory_free(struct inventory *inventory)
{
    buf_free(&inventory->loose);
    strv_free(&inventory->packs);
    strv_free(&inventory->promised);
}

static void take_inventory(const struct git_store *store, const struct listing *files, bool partial,
                           struct inventory *inventory)
{
    STRV_FOREACH (path, &files->files) {
        struct stat status;
        const char *name = text_after(path, "objects/");
        if (!name || git_rule_find(path)->kind != GIT_OBJECT)
            continue;
        AUTO_FREE char *whole = path_join(store->objects, name);
        inventory->size += lstat(whole, &status) == 0 ? (uint64_t)status.st_blocks * 512 : 0;
        if (text_ends_with(name, ".idx")) {
            AUTO_FREE char *pack = xstrndup(name, strlen(name) - strlen(".idx"));
            AUTO_FREE char *mark = xformat("objects/%s.promisor", pack);
            strv_add(partial && strv_has(&files->files, mark) ? &inventory->promised : &inventory->packs,
                     pack);
        } else if (name[2] == '/' && strspn(name + 3, "0123456789abcdef") == 2 * store->hash_size - 2 &&
                   strlen(name) == 2 * store->hash_size + 1) {
            buf_format(&inventory->loose, "%.2s%s\n", name, name + 3);
            inventory->loose_count++;
        }
    }
}

static char *strict_option(void)
{
    struct buf option = {0};
    for (size_t i = 0; i < COUNT(tolerated_flaws); i++)
        buf_format(&option, "%s%s=ignore", i ? "," : "--strict=", tolerated_flaws[i]);
    return buf_take(&option);
}

/* Writes all but the promised packs' objects to `pack`. */
static int send_objects(const struct git_store *from, const struct inventory *inventory, int pack,
                        struct error *error)
{
    AUTO_BUF struct buf all = {0};
    AUTO_STRV struct strv arguments = {0};
    const char *const *list =
        GIT_ARGUMENTS("cat-file", "--batch-all-objects", "--unordered", "--batch-check=%(objectname)");
    int r = inventory->packs.count ? git_ask(from, list, NULL, &all, error) : 0;
    if (r < 0)
        return r;
    AUTO_CLOSE int names = git_input(inventory->packs.count ? &all : &inventory->loose);
    if (names < 0)
        return error_from(error, names, STEP, "cannot make a file in memory");
    /* Deltas that a fetch brought are kept, and no new ones are looked for. */
    strv_split(&arguments, "pack-objects --stdout --quiet --window=0 --delta-base-offset", ' ');
    STRV_FOREACH (promised, &inventory->promised)
        strv_format(&arguments, "--keep-pack=%s.pack", path_name(promised));
    return git_run(from, (const char *const *)arguments.items, names, pack, error);
}

struct sender {
    const struct git_store *from;
    const struct inventory *inventory;
    int pack, result;
    struct error error;
};

static void *run_sender(void *argument)
{
    struct sender *sender = argument;
    sender->result = send_objects(sender->from, sender->inventory, sender->pack, &sender->error);
    fd_close(&sender->pack);
    return NULL;
}

static int receive_objects(const struct git_store *incoming, const struct inventory *inventory, int pack,
                           bool partial, struct error *error)
{
    bool few = !inventory->packs.count && inventory->loose_count < UNPACK_LIMIT;
    /* Before version 2.44, git checks the form of objects only together with their links. */
    AUTO_FREE char *strict = partial ? NULL : strict_option();
    const char *arguments[] = {few ? "unpack-objects" : "index-pack", few ? "-q" : "--stdin", strict, NULL};
    return git_run(incoming, arguments, pack, -1, error);
}

static int carry_objects(const struct git_store *from, const struct git_store *incoming,
                         const struct inventory *inventory, bool partial, struct error *error)
{
    int ends[2];
    pthread_t thread;
    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_system(error, STEP, "cannot make a pipe");
    AUTO_CLOSE int pack = ends[0];
    struct sender sender = {from, inventory, ends[1]};
    int r = thread_start(&thread, NULL, run_sender, &sender);
    if (r < 0) {
        fd_close(&sender.pack);
        return error_from(error, r, STEP, "cannot start a thread");
    }
    r = receive_objects(incoming, inventory, pack, partial, error);
    /* When one side fails, so does the other. The sender was first if it has hung up by now. */
    bool sender_was_first = poll(&(struct pollfd){pack}, 1, 0) > 0;
    fd_close(&pack);
    pthread_join(thread, NULL);
    if (sender.result == 0 || (r < 0 && !sender_was_first))
        return r;
    *error = sender.error;
    return sender.result;
}

static int receive_promised(const struct git_store *incoming, const char *objects, const char *name,
                            struct error *error)
{
    AUTO_FREE char *path = xformat("%s/%s.pack", objects, name);
    AUTO_CLOSE int pack = nofollow_open(AT_FDCWD, path, NULL);
    if (pack < 0)
        return error_from(error, pack, STEP, "cannot read %s.pack", name);
    return git_run(incoming, GIT_ARGUMENTS("index-pack", "--stdin", "--promisor"), pack, -1, error);
}

static int receive_all(const struct git_transfer *transfer, const struct inventory *inventory,
                       const char *folder, struct error *error)
{
    struct git_store from = transfer->from;
    from.size = inventory->size;
    const struct git_store incoming = {
        from.workspace,         from.hash_size,           folder,
        .writable = true,       .borrowed = transfer->to, .shallow = transfer->shallow,
        .size = inventory->size};
    int r = 0;
    STRV_FOREACH (name, &inventory->promised)
        r = r < 0 ? r : receive_promised(&incoming, from.objects, name, error);
    if (r < 0 || (!inventory->packs.count && !inventory->loose.length))
        return r;
    return carry_objects(&from, &incoming, inventory, transfer->partial, error);
}

/* A file that is there already stays. Its time is renewed, so that gc does not take it for old garbage. */
static int move_in(int incoming, int real, const char *path, const struct owner *owner)
{
    if (faccessat(real, path, F_OK, AT_SYMLINK_NOFOLLOW) == 0) {
        utimensat(real, path, NULL, AT_SYMLINK_NOFOLLOW);
        return 0;
    }
    const struct owner read_only = {owner->uid, owner->gid, owner->mode & (S_IRUSR | S_IRGRP | S_IROTH)};
    AUTO_CLOSE int parent = nofollow_open_parent(real, path, owner);
    AUTO_CLOSE int file = parent < 0 ? parent : nofollow_open(incoming, path, NULL);
    int r = file < 0 ? file : nofollow_hand_over(file, &read_only);
    return r < 0 ? r : renameat(incoming, path, parent, path_name(path)) < 0 ? -errno : 0;
}

static int move_all_in(int incoming, int real, const struct owner *owner)
{
    AUTO_LISTING struct listing listing = {0};
    int r = listing_add(&listing, incoming, "", false);
    /* A pack counts from the moment that its index is there. */
    for (int indexes = 0; indexes < 2; indexes++) {
        STRV_FOREACH (path, &listing.files) {
            AUTO_FREE char *named = path_join("objects", path);
            if (r == 0 && text_ends_with(path, ".idx") == indexes && git_rule_find(named)->kind == GIT_OBJECT)
                r = move_in(incoming, real, path, owner);
        }
    }
    return r;
}

static int open_incoming(int real, const char *name, const struct owner *owner)
{
    AUTO_FREE char *packs = path_join(name, "pack");
    int r = tree_remove(real, name);
    if (r == 0)
        r = nofollow_make_folder(real, packs, owner);
    return r < 0 ? r : nofollow_open_folder(real, name);
}

int git_objects_transfer(const struct git_transfer *transfer, struct error *error)
{
    AUTO(inventory_free) struct inventory inventory = {0};
    take_inventory(&transfer->from, transfer->files, transfer->partial, &inventory);
    if (!inventory.loose.length && !inventory.packs.count && !inventory.promised.count)
        return 0;
    /* Named after its source, so that a transfer that is repeated after a kill clears it away. */
    struct identity source;
    int r = identity_read(AT_FDCWD, transfer->from.objects, &source);
    if (r < 0)
        return error_from(error, r, STEP, "cannot examine %s", transfer->from.objects);
    AUTO_FREE char *name = identity_text(&source), *folder = xformat("%s/" INCOMING "%s", transfer->to, name);
    AUTO_CLOSE int real = nofollow_open_folder(AT_FDCWD, transfer->to);
    AUTO_CLOSE int incoming = real < 0 ? real : open_incoming(real, path_name(folder), transfer->owner);
    r = incoming < 0 ? error_from(error, incoming, STEP, "cannot write in %s", transfer->to)
                     : receive_all(transfer, &inventory, folder, error);
    if (r == 0 && (r = move_all_in(incoming, real, transfer->owner)) < 0)
        r = error_from(error, r, STEP, "cannot add objects to %s", transfer->to);
    /* Should this fail, `git gc` removes the folder. */
    (void)!tree_remove(real, path_name(folder));
    return r;
}

static int verify_loose(const struct git_store *store, struct error *error)
{
    AUTO_STRV struct strv arguments = {0};
    for (size_t i = 0; i < COUNT(tolerated_flaws); i++) {
        strv_add(&arguments, "-c");
        strv_format(&arguments, "fsck.%s=ignore", tolerated_flaws[i]);
    }
    strv_split(&arguments, "fsck --no-full --no-dangling --no-progress", ' ');
    return git_run(store, (const char *const *)arguments.items, -1, -1, error);
}

int git_objects_verify(struct git_store store, const struct listing *files, struct error *error)
{
    AUTO(inventory_free) struct inventory inventory = {0};
    AUTO_STRV struct strv arguments = {0};
    take_inventory(&store, files, false, &inventory);
    store.size = inventory.size;
    strv_add(&arguments, "verify-pack");
    STRV_FOREACH (pack, &inventory.packs)
        strv_format(&arguments, GIT_STORE_PATH "/objects/%s.idx", pack);
    int r = inventory.packs.count ? git_run(&store, (const char *const *)arguments.items, -1, -1, error) : 0;
    return r < 0 || !inventory.loose.length ? r : verify_loose(&store, error);
}
