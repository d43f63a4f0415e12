/* An entry is a line of JSON and then the text. */
#include "tools/web/cache.h"

#include <errno.h>
#include <fcntl.h>
#include <sodium.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/path.h"
#include "base/text.h"

#define CACHE_VERSION 1
#define CACHE_SECONDS 3600
#define CACHE_BUDGET (128 * MIB)

static char *entry_path(const struct tool_call *call, const char *url)
{
    const struct network_policy *network = &call->policy->network;
    AUTO_JSON json_t *identity =
        json_pack("[ooobo]", json_text(url), json_texts(&network->hosts), json_texts(&network->addresses),
                  network->open, json_text(network->proxy));
    AUTO_BUF struct buf text = {0};
    json_add_compact(&text, identity);
    unsigned char hash[16];
    char name[2 * sizeof hash + 1];
    crypto_generichash(hash, sizeof hash, (unsigned char *)text.data, text.length, NULL, 0);
    return xformat("%s/web/%s", call->workspace->state, sodium_bin2hex(name, sizeof name, hash, sizeof hash));
}

static bool is_expired(const struct stat *status)
{
    return labs(time(NULL) - status->st_mtime) > CACHE_SECONDS;
}

bool web_cache_load(const struct tool_call *call, const char *url, struct document *document)
{
    AUTO_FREE char *path = entry_path(call, url);
    AUTO_BUF struct buf entry = {0};
    struct stat status;
    if (stat(path, &status) < 0 || is_expired(&status) || file_read(AT_FDCWD, path, CACHE_BUDGET, &entry) < 0)
        return false;
    size_t start = strcspn(buf_text(&entry), "\n") + 1;
    AUTO_JSON json_t *header = json_loadb(buf_text(&entry), start - 1, 0, NULL);
    json_t *facts, *notes, *note;
    json_int_t version, length;
    if (json_unpack(header, "{sI sI so so}", "version", &version, "length", &length, "facts", &facts, "notes",
                    &notes) < 0 ||
        version != CACHE_VERSION || length < 0 || start + (size_t)length != entry.length)
        return false;
    utf8_add_repaired(&document->text, entry.data + start, (size_t)length);
    document->facts = json_incref(facts);
    size_t index;
    json_array_foreach (notes, index, note)
        if (json_is_string(note))
            strv_add(&document->notes, json_string_value(note));
    return true;
}

static void make_room(const char *path, uint64_t needed)
{
    AUTO_DIR DIR *folder = folder_open(AT_FDCWD, path);
    while (folder) {
        AUTO_FREE char *oldest = NULL;
        uint64_t total = needed;
        time_t oldest_time = 0;
        struct stat status;
        rewinddir(folder);
        for (struct dirent *entry; (entry = folder_next(folder));) {
            if (fstatat(dirfd(folder), entry->d_name, &status, 0) < 0 ||
                (is_expired(&status) && unlinkat(dirfd(folder), entry->d_name, 0) == 0))
                continue;
            total += (uint64_t)status.st_size;
            if (!oldest || status.st_mtime < oldest_time) {
                free(oldest);
                oldest = xstrdup(entry->d_name);
                oldest_time = status.st_mtime;
            }
        }
        if (total <= CACHE_BUDGET || !oldest || unlinkat(dirfd(folder), oldest, 0) < 0)
            return;
    }
}

int web_cache_store(const struct tool_call *call, const char *url, const struct document *document)
{
    AUTO_FREE char *path = entry_path(call, url);
    AUTO_FREE char *folder = path_parent(path);
    AUTO_JSON json_t *header =
        json_pack("{si sI sO so}", "version", CACHE_VERSION, "length", (json_int_t)document->text.length,
                  "facts", document->facts, "notes", json_texts(&document->notes));
    AUTO_BUF struct buf entry = {0};
    json_add_compact(&entry, header);
    buf_add_char(&entry, '\n');
    buf_add(&entry, document->text.data, document->text.length);
    int r = folder_make(AT_FDCWD, folder, 0700);
    make_room(folder, entry.length);
    return r < 0 ? r : file_replace(AT_FDCWD, path, entry.data, entry.length, 0600);
}

void web_cache_forget(const struct tool_call *call, const char *url)
{
    AUTO_FREE char *path = entry_path(call, url);
    AUTO_FREE char *folder = path_parent(path);
    unlink(path);
    make_room(folder, 0);
}
