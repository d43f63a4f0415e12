/* A mount stays on a file that the host renames, and an entry does not. An editor may save ".env" by renaming
 * it to ".env~". So what is hidden in the operator's folders is kept open, and hidden again wherever it has
 * gone.
 */
#include "sandbox/landlock/tree.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <string.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/path.h"
#include "base/resolve.h"
#include "base/text.h"

void tree_track_hidden(struct map *map, const char *real, enum map_kind kind)
{
    int pin = map->hidden_count < HIDDEN_TRACKED_MAX
                  ? fd_open(AT_FDCWD, real, O_PATH | O_NOFOLLOW, 0, RESOLVE_NO_SYMLINKS)
                  : -1;
    if (pin >= 0)
        map->hidden[map->hidden_count++] = (struct tracked_file){pin, xstrdup(real), kind};
}

bool map_follow_hidden(struct map *map)
{
    bool has_moved = false;
    for (struct tracked_file *file = map->hidden; file < map->hidden + map->hidden_count; file++) {
        AUTO_FREE char *now = resolve_read_link(AT_FDCWD, path_of_fd(file->pin).text);
        pthread_mutex_lock(&map->lock);
        if (now && !text_equal(now, file->real)) {
            struct map_spot spot;
            has_moved = true;
            /* Elsewhere the view shows nothing of the host's. */
            if (!text_ends_with(now, " (deleted)") && tree_find(map, now, &spot) == 0 &&
                spot.entry->kind == MAP_HOST && text_equal(spot.entry->real, spot.entry->path))
                tree_put_generated(map, file->kind, now, "");
            free(file->real);
            file->real = TAKE(now);
        }
        pthread_mutex_unlock(&map->lock);
    }
    return has_moved;
}
