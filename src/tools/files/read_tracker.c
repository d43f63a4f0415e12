#include "tools/files/read_tracker.h"

#include <sodium.h>

#include "base/text.h"

struct version version_of(const struct stat *status, const char *bytes, size_t length)
{
    unsigned char digest[crypto_generichash_BYTES_MIN];
    crypto_generichash_state hash;
    crypto_generichash_init(&hash, NULL, 0, sizeof digest);
    crypto_generichash_update(&hash, (const unsigned char *)bytes,
                              length < VERSION_CONTENT_MAX ? length : VERSION_CONTENT_MAX);
    if (status->st_size > (off_t)VERSION_CONTENT_MAX) {
        int64_t facts[] = {status->st_size, status->st_mtim.tv_sec, status->st_mtim.tv_nsec};
        crypto_generichash_update(&hash, (const unsigned char *)facts, sizeof facts);
    }
    crypto_generichash_final(&hash, digest, sizeof digest);
    struct version version;
    sodium_bin2hex(version.text, sizeof version.text, digest, sizeof digest);
    return version;
}

void seen_init(struct seen *seen)
{
    pthread_mutex_init(&seen->lock, NULL);
    seen->files = json_object();
}

/* An entry is [version, whether the file was ever read]. The object keeps its keys in the order of insertion.
 */
static bool was_read(const json_t *entry)
{
    return json_is_true(json_array_get(entry, 1));
}

static void note(struct seen *seen, const char *path, const struct version *version, bool read)
{
    pthread_mutex_lock(&seen->lock);
    read = read || was_read(json_object_get(seen->files, path));
    json_object_del(seen->files, path);
    if (json_object_size(seen->files) == SEEN_MAX)
        json_object_del(seen->files, json_object_iter_key(json_object_iter(seen->files)));
    json_object_set_new_nocheck(seen->files, path, json_pack("[sb]", version->text, read));
    pthread_mutex_unlock(&seen->lock);
}

void seen_note_read(struct seen *seen, const char *path, const struct version *version)
{
    note(seen, path, version, true);
}

void seen_note_written(struct seen *seen, const char *path, const struct version *version)
{
    note(seen, path, version, false);
}

void seen_forget(struct seen *seen, const char *path)
{
    pthread_mutex_lock(&seen->lock);
    json_object_del(seen->files, path);
    pthread_mutex_unlock(&seen->lock);
}

enum freshness seen_check(struct seen *seen, const char *path, const struct version *version)
{
    enum freshness freshness = FRESH;
    pthread_mutex_lock(&seen->lock);
    const json_t *entry = json_object_get(seen->files, path);
    if (entry && !text_equal(json_string_value(json_array_get(entry, 0)), version->text))
        freshness = was_read(entry) ? CHANGED_SINCE_READ : CHANGED_SINCE_WRITTEN;
    pthread_mutex_unlock(&seen->lock);
    return freshness;
}

void seen_free(struct seen *seen)
{
    json_decref(seen->files);
    pthread_mutex_destroy(&seen->lock);
}
