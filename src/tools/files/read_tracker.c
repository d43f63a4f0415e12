#include "tools/files/read_tracker.h"

#include <sodium.h>
#include <string.h>

#include "base/alloc.h"
#include "base/path.h"
#include "base/text.h"

struct file_stamp file_stamp_of(const struct stat *status, const char *bytes, size_t length)
{
    unsigned char digest[crypto_generichash_BYTES_MIN];
    crypto_generichash_state hash;
    crypto_generichash_init(&hash, NULL, 0, sizeof digest);
    crypto_generichash_update(&hash, (const unsigned char *)bytes,
                              length < STAMP_CONTENT_MAX ? length : STAMP_CONTENT_MAX);
    if (status->st_size > (off_t)STAMP_CONTENT_MAX) {
        int64_t facts[] = {status->st_size, status->st_mtim.tv_sec, status->st_mtim.tv_nsec};
        crypto_generichash_update(&hash, (const unsigned char *)facts, sizeof facts);
    }
    crypto_generichash_final(&hash, digest, sizeof digest);
    struct file_stamp version;
    sodium_bin2hex(version.text, sizeof version.text, digest, sizeof digest);
    return version;
}

void read_tracker_init(struct read_tracker *read_tracker)
{
    pthread_mutex_init(&read_tracker->lock, NULL);
    read_tracker->files = json_object();
}

/* An entry is [version, whether the file was ever read]. The object keeps its keys in the order of insertion.
 */
static bool was_read(const json_t *entry)
{
    return json_is_true(json_array_get(entry, 1));
}

static void note(struct read_tracker *read_tracker, const char *path, const struct file_stamp *version,
                 bool read)
{
    pthread_mutex_lock(&read_tracker->lock);
    read = read || was_read(json_object_get(read_tracker->files, path));
    json_object_del(read_tracker->files, path);
    if (json_object_size(read_tracker->files) == READ_TRACKER_MAX)
        json_object_del(read_tracker->files, json_object_iter_key(json_object_iter(read_tracker->files)));
    json_object_set_new_nocheck(read_tracker->files, path, json_pack("[sb]", version->text, read));
    pthread_mutex_unlock(&read_tracker->lock);
}

void read_tracker_note_read(struct read_tracker *read_tracker, const char *path,
                            const struct file_stamp *version)
{
    note(read_tracker, path, version, true);
}

void read_tracker_note_written(struct read_tracker *read_tracker, const char *path,
                               const struct file_stamp *version)
{
    note(read_tracker, path, version, false);
}

void read_tracker_forget(struct read_tracker *read_tracker, const char *path)
{
    pthread_mutex_lock(&read_tracker->lock);
    json_object_del(read_tracker->files, path);
    pthread_mutex_unlock(&read_tracker->lock);
}

void read_tracker_note_moved(struct read_tracker *read_tracker, const char *from, const char *to)
{
    json_t *files = json_object(), *entry;
    const char *path;
    pthread_mutex_lock(&read_tracker->lock);
    json_object_foreach (read_tracker->files, path, entry) {
        AUTO_FREE char *moved = path_beneath(path, from) ? xformat("%s%s", to, path + strlen(from)) : NULL;
        if (!path_beneath(path, to))
            json_object_set_nocheck(files, moved ?: path, entry);
    }
    json_decref(read_tracker->files);
    read_tracker->files = files;
    pthread_mutex_unlock(&read_tracker->lock);
}

enum freshness read_tracker_check(struct read_tracker *read_tracker, const char *path,
                                  const struct file_stamp *version)
{
    enum freshness freshness = FRESH;
    pthread_mutex_lock(&read_tracker->lock);
    const json_t *entry = json_object_get(read_tracker->files, path);
    if (entry && !text_equal(json_string_value(json_array_get(entry, 0)), version->text))
        freshness = was_read(entry) ? CHANGED_SINCE_READ : CHANGED_SINCE_WRITTEN;
    pthread_mutex_unlock(&read_tracker->lock);
    return freshness;
}

void read_tracker_free(struct read_tracker *read_tracker)
{
    json_decref(read_tracker->files);
    pthread_mutex_destroy(&read_tracker->lock);
}
