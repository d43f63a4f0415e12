/* The paths that a script names. They are judged as text: symlinks are left to the sandbox's mounts. */
#include <limits.h>
#include <string.h>

#include "base/alloc.h"
#include "base/path.h"
#include "shell/judge.h"
#include "shell/names.h"

/* Writing to one of these changes no file. /dev/fd/63 is how a process substitution reads. */
static const char sinks[] =
    "/dev/null /dev/stdout /dev/stderr /dev/tty /dev/zero /dev/full /dev/fd/1 /dev/fd/2 /dev/fd/63";
static const char sockets[] = "/dev/tcp/* /dev/udp/*";
static const char raw_devices[] =
    "/dev/sd* /dev/hd* /dev/vd* /dev/xvd* /dev/nvme* /dev/mmcblk* /dev/md* /dev/dm-* /dev/loop* /dev/nbd* "
    "/dev/mtd* /dev/mapper/* /dev/disk* /dev/block/* /dev/root /dev/mem /dev/kmem /dev/port "
    "/proc/sysrq-trigger";
static const char system_roots[] = "/ /bin /boot /dev /etc /home /lib /lib64 /opt /root /sbin /usr /var";

static size_t fixed_length(const struct shell_word *word)
{
    return word->flags & (WORD_GLOB | WORD_BRACES) ? strcspn(word->text, "*?[{") : strlen(word->text);
}

/* The absolute path of a word, or of the folder in which its pattern starts; NULL if it is not known. To be
 * freed. */
static char *word_path(struct judge *judge, const struct shell_word *word)
{
    if (word->expansions || !word->text[0] || strlen(word->text) >= PATH_MAX ||
        !judge_spend(judge, 2 * strlen(judge->place.directory)))
        return NULL;
    size_t length = fixed_length(word);
    if (word->text[length])
        while (length && word->text[length - 1] != '/')
            length--;
    AUTO_FREE char *fixed = xstrndup(word->text, length);
    AUTO_FREE char *path = path_clean(judge->place.directory, fixed);
    const char *alias = judge->surroundings->alias;
    return alias && path_beneath(path, alias)
               ? xformat("%s%s", judge->surroundings->workspace, path + strlen(alias))
               : TAKE(path);
}

static bool is_certain(const struct judge *judge, const struct shell_word *word)
{
    return word->text[0] == '/' || judge->place.certain;
}

bool is_raw_device(struct judge *judge, const struct shell_word *word)
{
    AUTO_FREE char *path = is_certain(judge, word) ? word_path(judge, word) : NULL;
    return path && (names_match(raw_devices, path) || names_match(raw_devices, word->text));
}

static void remember(struct strv *paths, const char *path)
{
    if (paths->count < SHELL_PATHS_MAX)
        strv_add_once(paths, path);
}

static bool is_socket(struct judge *judge, const struct shell_word *word)
{
    if (word->text[0] != '/' || !names_match(sockets, word->text))
        return false;
    found_complex(judge, "it opens a network connection");
    return true;
}

void found_read(struct judge *judge, const struct shell_word *word)
{
    if (is_socket(judge, word) || strcmp(word->text, "-") == 0 ||
        judge->result->paths.count >= SHELL_PATHS_MAX)
        return;
    AUTO_FREE char *path = word_path(judge, word);
    if (path)
        remember(&judge->result->paths, path);
}

static bool is_scratch(const struct judge *judge, const struct shell_word *word, const char *path)
{
    const struct surroundings *surroundings = judge->surroundings;
    if (strstr(word->text, ".."))
        return false;
    return (word->flags & WORD_SCRATCH) || (path && is_certain(judge, word) && surroundings->is_scratch &&
                                            surroundings->is_scratch(surroundings->context, path));
}

void found_write(struct judge *judge, const struct shell_word *word, const char *writer)
{
    if (names_have(sinks, word->text) || is_socket(judge, word))
        return;
    AUTO_FREE char *path = word_path(judge, word);
    if (path) {
        remember(&judge->result->paths, path);
        remember(&judge->result->written, path);
    }
    if (is_raw_device(judge, word))
        found_dangerous(judge, "%.40s writes to the raw device %.80s", writer, word->text);
    else if (is_scratch(judge, word, path))
        found(judge, CLASS_MUTATING, 0, "it writes only to the private temporary folders");
    else
        found(judge, CLASS_MUTATING, NEED_WRITE, "%.40s writes %.120s", writer, word->text);
}

void check_wipe(struct judge *judge, const struct shell_word *word, const char *writer)
{
    AUTO_FREE char *path = word_path(judge, word);
    if (!path || !is_certain(judge, word))
        return;
    if (strcmp(writer, "rm") == 0 && word_is_literal(word))
        remember(&judge->result->removed_folders, path);
    const char *pattern = word->text + fixed_length(word), *home = judge->surroundings->home;
    bool everything = !*pattern || (pattern[strspn(pattern, "*/")] == '\0' &&
                                    (pattern == word->text || pattern[-1] == '/'));
    if (everything && (names_have(system_roots, path) || (home && path_beneath(home, path))))
        found_dangerous(judge, "%.40s would reach everything in %.120s", writer, path);
}

void change_directory(struct judge *judge, const struct shell_word *word)
{
    AUTO_FREE char *path = word && word_is_literal(word) ? word_path(judge, word) : NULL;
    if (!path || strlen(path) >= PATH_MAX) {
        judge->place.certain = false;
        return;
    }
    remember(&judge->result->paths, path);
    judge->place = (struct shell_context){arena_text(&judge->result->arena, path, strlen(path)),
                                          is_certain(judge, word)};
}
