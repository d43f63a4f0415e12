#include "history/ignore.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <string.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/nofollow.h"
#include "base/path.h"
#include "base/text.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define PATTERN_MAX 1024

/* Spaces at the end count only after a backslash. */
static size_t trimmed_length(const char *line, size_t length)
{
    size_t kept = 0;
    for (size_t i = 0; i < length; i++) {
        bool escape = line[i] == '\\' && i + 1 < length;
        i += escape;
        if (escape || line[i] != ' ')
            kept = i + 1;
    }
    return kept;
}

static void add_rule(struct ignore_rules *rules, const char *folder, const char *line, size_t length)
{
    length = trimmed_length(line, length - (length && line[length - 1] == '\r'));
    if (!length || line[0] == '#' || length > PATTERN_MAX || rules->count == IGNORE_RULES_MAX)
        return;
    struct ignore_rule rule = {.base = folder[1] ? strlen(folder) : 0,
                               .negated = line[0] == '!',
                               .folders_only = line[length - 1] == '/'};
    line += rule.negated;
    length -= (size_t)rule.negated + rule.folders_only;
    rule.anchored = memchr(line, '/', length) != NULL;
    bool rooted = length && line[0] == '/';
    rule.pattern = xstrndup(line + rooted, length - rooted);
    rules->items = xresize(rules->items, rules->count + 1, sizeof *rules->items);
    rules->items[rules->count++] = rule;
}

void ignore_parse(struct ignore_rules *rules, const char *folder, const char *text, size_t length)
{
    const char *end = text + length;
    if (length >= strlen(BYTE_ORDER_MARK) && memcmp(text, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0)
        text += strlen(BYTE_ORDER_MARK);
    while (text < end) {
        const char *newline = memchr(text, '\n', (size_t)(end - text));
        add_rule(rules, folder, text, (size_t)((newline ? newline : end) - text));
        text = newline ? newline + 1 : end;
    }
}

static void add_file(struct ignore_rules *rules, const char *folder, const char *holder, const char *name)
{
    AUTO_FREE char *path = path_join(holder, name);
    AUTO_BUF struct buf text = {0};
    if (nofollow_read(AT_FDCWD, path, IGNORE_FILE_MAX, &text) == 0)
        ignore_parse(rules, folder, buf_text(&text), text.length);
}

static bool is_repository(const char *folder)
{
    AUTO_FREE char *path = path_join(folder, ".git");
    struct stat status;
    return lstat(path, &status) == 0;
}

/* A worktree's or submodule's ".git" is a file that names its folder, which may name a common one. */
static char *find_git_folder(const char *folder)
{
    AUTO_FREE char *dot_git = path_join(folder, ".git"), *line = nofollow_read_line(AT_FDCWD, dot_git);
    const char *named = line ? text_after(line, "gitdir: ") : NULL;
    if (!named)
        return TAKE(dot_git);
    AUTO_FREE char *own = path_clean(folder, named), *pointer = path_join(own, "commondir");
    AUTO_FREE char *common = nofollow_read_line(AT_FDCWD, pointer);
    return common ? path_clean(own, common) : TAKE(own);
}

void ignore_enter(struct ignore_rules *rules, const char *folder, const char *home)
{
    if (is_repository(folder)) {
        AUTO_FREE char *git = find_git_folder(folder), *own = path_join(home, ".config/git/ignore");
        AUTO_BUF struct buf text = {0};
        rules->first = rules->count;
        if (file_read(AT_FDCWD, own, IGNORE_FILE_MAX, &text) == 0)
            ignore_parse(rules, folder, buf_text(&text), text.length);
        add_file(rules, folder, git, "info/exclude");
    }
    add_file(rules, folder, folder, ".gitignore");
}

/* Returns whether the folder is in a repository. */
static bool enter_from_top(struct ignore_rules *rules, const char *folder, const char *home)
{
    AUTO_FREE char *parent = path_parent(folder);
    bool inside = is_repository(folder) || (folder[1] && enter_from_top(rules, parent, home));
    if (inside)
        ignore_enter(rules, folder, home);
    return inside;
}

void ignore_enter_parents(struct ignore_rules *rules, const char *folder, const char *home)
{
    AUTO_FREE char *parent = path_parent(folder);
    if (folder[1])
        enter_from_top(rules, parent, home);
}

void ignore_leave(struct ignore_rules *rules, const struct ignore_rules *earlier)
{
    while (rules->count > earlier->count)
        free(rules->items[--rules->count].pattern);
    rules->first = earlier->first;
}

void ignore_free(struct ignore_rules *rules)
{
    ignore_leave(rules, &(struct ignore_rules){0});
    free(TAKE(rules->items));
}

/* The text after the first part of a path, or NULL after the last. */
static const char *next_part(const char *path)
{
    const char *slash = strchr(path, '/');
    return slash ? slash + 1 : NULL;
}

static bool part_matches(const char *pattern, const char *path)
{
    AUTO_FREE char *glob = xstrndup(pattern, strcspn(pattern, "/")),
                   *name = xstrndup(path, strcspn(path, "/"));
    return fnmatch(glob, name, 0) == 0;
}

/* "**" stands for any number of parts, and at the end for at least one. Only the latest is ever tried again,
 * which keeps the time quadratic. */
static bool path_matches(const char *pattern, const char *path)
{
    const char *retry_pattern = NULL, *retry_path = NULL;
    while (path) {
        if (pattern && text_equal(pattern, "**"))
            return true;
        if (pattern && text_after(pattern, "**/")) {
            retry_pattern = pattern = next_part(pattern);
            retry_path = path;
        } else if (pattern && part_matches(pattern, path)) {
            pattern = next_part(pattern);
            path = next_part(path);
        } else if (retry_path) {
            pattern = retry_pattern;
            path = retry_path = next_part(retry_path);
            if (!path)
                return false;
        } else {
            return false;
        }
    }
    return !pattern;
}

bool ignore_matches(const struct ignore_rules *rules, const char *path, bool folder)
{
    for (size_t i = rules->count; i-- > rules->first;) {
        const struct ignore_rule *rule = &rules->items[i];
        if ((folder || !rule->folders_only) &&
            (rule->anchored ? path_matches(rule->pattern, path + rule->base + 1)
                            : fnmatch(rule->pattern, path_name(path), 0) == 0))
            return !rule->negated;
    }
    return false;
}
