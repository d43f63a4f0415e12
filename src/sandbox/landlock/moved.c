/* A mount stays on a file that the host renames, and an entry does not. An editor may save ".env" by renaming
 * it to ".env~". So what is hidden in the operator's folders is kept open, and hidden again wherever it has
 * gone. */
#include "sandbox/landlock/tree.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <string.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/path.h"
#include "base/resolve.h"
#include "base/text.h"

bool tree_track_hidden(struct map *map, const char *real, enum map_kind kind)
{
    int pin = map->hidden_count < HIDDEN_TRACKED_MAX
                  ? fd_open(AT_FDCWD, real, O_PATH | O_NOFOLLOW, 0, RESOLVE_NO_SYMLINKS)
                  : -1;
    if (pin >= 0)
        map->hidden[map->hidden_count++] = (struct tracked_file){pin, xstrdup(real), xstrdup(real), kind};
    return pin >= 0;
}

void tracked_file_free(struct tracked_file *file)
{
    fd_close(&file->pin);
    free(file->real);
    free(file->origin);
}

static void hide_again(struct map *map, struct tracked_file *file)
{
    struct map_spot spot;
    AUTO_FREE char *now = resolve_read_link(AT_FDCWD, path_of_fd(file->pin).text);
    if (!now || text_equal(now, file->real))
        return;
    map->hidden_moves++;
    if (text_ends_with(now, UNNAMED_SUFFIX)) {
        AUTO_FREE char *last = xstrndup(now, strlen(now) - strlen(UNNAMED_SUFFIX));
        strv_add_once(&map->hidden_removed, last);
    } else if (tree_find(map, now, &spot) == 0 && spot.entry->kind == MAP_HOST &&
               text_equal(spot.entry->real, spot.entry->path)) {
        /* Elsewhere the view shows nothing of the host's. */
        tree_put_generated(map, file->kind, now, "");
    }
    free(file->real);
    file->real = TAKE(now);
}

unsigned map_follow_hidden(struct map *map)
{
    pthread_mutex_lock(&map->lock);
    for (size_t i = map->hidden_count; i--;) {
        struct tracked_file *file = &map->hidden[i];
        hide_again(map, file);
        /* What takes its place may be renamed in turn. */
        if (file->origin && !text_equal(file->real, file->origin) &&
            tree_track_hidden(map, file->origin, file->kind))
            free(TAKE(file->origin));
        if (!file->origin && text_ends_with(file->real, UNNAMED_SUFFIX)) {
            tracked_file_free(file);
            *file = map->hidden[--map->hidden_count];
        }
    }
    unsigned moves = map->hidden_moves;
    pthread_mutex_unlock(&map->lock);
    return moves;
}

bool map_was_hidden(struct map *map, const char *real)
{
    map_follow_hidden(map);
    pthread_mutex_lock(&map->lock);
    bool was_hidden = path_within(real, &map->hidden_removed);
    pthread_mutex_unlock(&map->lock);
    return was_hidden;
}
