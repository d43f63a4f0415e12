/* Has compilers load helpers/preload, by showing them, and no other program, an /etc/ld.so.preload. */
#include "sandbox/emulation/state.h"

#include <fcntl.h>
#include <string.h>

#include "base/alloc.h"
#include "base/path.h"
#include "base/process.h"
#include "base/resolve.h"
#include "base/text.h"
#include "model/pass_mark.h"

#define LIST_PATH "/etc/stile/preload"
#define LIBRARY_PATH LIST_PATH ".so"

static bool changes_system(const struct view *view)
{
    static const char *const folders[] = {PRELOAD_FOLDERS};
    for (const struct view_entry *entry = view->entries; entry < view->entries + view->count; entry++)
        for (size_t i = 0; i < COUNT(folders); i++)
            if (path_beneath(entry->path, folders[i]) &&
                (entry->source || entry->kind == VIEW_WRITE || entry->kind == VIEW_HIDE))
                return true;
    return false;
}

void emulation_add_preload(struct view *view)
{
    AUTO_FREE char *library = NULL;
    if (changes_system(view) || program_find_helper("stile-preload.so", &library, &(struct error){0}) < 0)
        return;
    view_add(view, VIEW_SYSTEM_FILE, LIBRARY_PATH, library);
    view_add(view, VIEW_FILE, LIST_PATH, LIBRARY_PATH "\n");
}

void preload_redirect(struct request *request)
{
    static const char *const compilers[] = {"cc1", "cc1plus", "cc1obj", "cc1objplus", NULL};
    if (!text_equal(request->first.written, "/etc/ld.so.preload"))
        return;
    AUTO_FREE char *program = resolve_read_link(thread_folder(request), "exe");
    struct map_spot spot;
    if (program && text_matches_any(path_name(program), compilers) &&
        map_find(request->emulation->map, request->first.written, &spot) == 0 && spot.is_void)
        stpcpy(request->first.written, LIST_PATH);
}
