/* The lists of refs and packs that `git update-server-info` writes, for clients that fetch plain files. */
#include <errno.h>
#include <fnmatch.h>
#include <string.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/text.h"
#include "git/sync_state.h"

/* A mirror of the repository would obey a replacement ref in the list. */
static bool is_harmless(struct git_sync *sync, const char *line)
{
    size_t length = git_object_name_length(line);
    const char *rest = length ? text_after(line + length, "\t") : NULL;
    if (!rest)
        return false;
    AUTO_FREE char *name = xstrndup(rest, strlen(rest) - (text_ends_with(rest, "^{}") ? strlen("^{}") : 0));
    AUTO_FREE char *value = xformat("%.*s\n", (int)length, line);
    return git_ref_name_valid(name) && (!git_ref_replaces(name) || sync_ref_was(sync, name, value));
}

static bool are_all_harmless(struct git_sync *sync, const struct buf *list)
{
    AUTO_STRV struct strv lines = {0};
    strv_split(&lines, buf_text(list), '\n');
    STRV_FOREACH (line, &lines)
        if (!is_harmless(sync, line))
            return false;
    return strlen(buf_text(list)) == list->length;
}

/* The call's own list names its packs, and the real folder has others. */
static int list_packs(struct git_sync *sync)
{
    AUTO_CLOSE int packs = nofollow_open_folder(sync->real, "objects/pack");
    AUTO_DIR DIR *folder = packs < 0 ? NULL : folder_open(packs, ".");
    if (!folder && packs != -ENOENT)
        return error_from(&sync->error, packs < 0 ? packs : -errno, "", "cannot list the packs");
    struct git_file *list = &sync_add(sync, GIT_PACK_LIST, GIT_NOTEPAD)->private;
    list->present = true;
    for (const struct dirent *entry; folder && (entry = folder_next(folder));)
        if (fnmatch("[!.]*.pack", entry->d_name, 0) == 0)
            buf_format(&list->bytes, "P %s\n", entry->d_name);
    buf_add_char(&list->bytes, '\n');
    return 0;
}

int sync_collect_lists(struct git_sync *sync)
{
    struct git_change *refs = sync_find(sync, GIT_REF_LIST);
    if (!refs || !refs->private.present)
        return 0;
    if (are_all_harmless(sync, &refs->private.bytes))
        return list_packs(sync);
    refs->skipped = true;
    sync_drop(sync, table_get(&sync->seen, GIT_REF_LIST), GIT_REF_LIST);
    return 0;
}
