#include "protect/names.h"

#include <limits.h>
#include <string.h>

#include "base/macros.h"
#include "base/text.h"

static unsigned lower(char byte)
{
    return (unsigned char)(byte >= 'A' && byte <= 'Z' ? byte | 0x20 : byte);
}

/* Copies one part of a path in lower case, and returns what follows it. No part grows by being folded. */
static const char *fold_part(const char *path, char folded[NAME_MAX + 1])
{
    /* The other characters that Unicode's case folding turns into ASCII letters. */
    static const char *const letters[][2] = {
        {"\u017f", "s"},   {"\u212a", "k"},  {"\u00df", "ss"}, {"\u1e9e", "ss"},
        {"\ufb00", "ff"},  {"\ufb01", "fi"}, {"\ufb02", "fl"}, {"\ufb03", "ffi"},
        {"\ufb04", "ffl"}, {"\ufb05", "st"}, {"\ufb06", "st"},
    };
    const char *end = strchrnul(path, '/'), *stop = end - path > NAME_MAX ? path + NAME_MAX : end;
    while (path < stop) {
        const char *after = NULL;
        for (size_t i = 0; (unsigned char)*path >= 0xc0 && !after && i < COUNT(letters); i++)
            if (strlen(letters[i][0]) <= (size_t)(stop - path) && (after = text_after(path, letters[i][0])))
                folded = stpcpy(folded, letters[i][1]);
        if (!after)
            *folded++ = (char)lower(*path);
        path = after ? after : path + 1;
    }
    *folded = '\0';
    return end + (*end == '/');
}

/* Whether the first part of `pattern` matches all of `name`. No row has more than one "*" in a choice, so the
 * time is linear in the name's length. */
static bool part_matches(const char *pattern, const char *name)
{
    for (;; pattern++) {
        switch (*pattern) {
        case '\0':
        case '/':
            return !*name;
        case '*':
            for (; *name; name++)
                if ((*name == pattern[1] || pattern[1] != '.') && part_matches(pattern + 1, name))
                    return true;
            break;
        case '{':
            for (; *pattern != '}'; pattern += 1 + strcspn(pattern + 1, ",}"))
                if (part_matches(pattern + 1, name))
                    return true;
            return false;
        case ',':
        case '}':
            pattern = strchr(pattern, '}');
            break;
        default:
            if (*pattern != *name++)
                return false;
        }
    }
}

static void compare(const struct protected_name *row, const char *path, struct name_match *match)
{
    char part[NAME_MAX + 1] = "";
    const char *rest = fold_part(path, part);
    if (!part_matches(row->pattern, part))
        return;
    for (const char *slash = row->pattern; (slash = strchr(slash + 1, '/'));) {
        if (!*rest) {
            match->beneath = row;
            return;
        }
        rest = fold_part(rest, part);
        if (!part_matches(slash + 1, part))
            return;
    }
    if (!row->only_as_file)
        match->name = row;
    else if (!*rest)
        match->as_file = row;
}

static unsigned first_two(const char *text)
{
    return (unsigned)(unsigned char)text[0] << CHAR_BIT | (unsigned char)text[1];
}

static unsigned folded_first_two(const char *path)
{
    char part[NAME_MAX + 1];
    if (!((path[0] | path[1]) & 0x80))
        return lower(path[0]) << CHAR_BIT | lower(path[1]);
    part[1] = '\0';
    fold_part(path, part);
    return first_two(part);
}

/* A scan asks about every part of every path, so most are turned away by their first two bytes and their
 * last. */
struct name_match protected_name_match(const char *path)
{
    struct name_match match = {0};
    const char *after = strchrnul(path, '/');
    if (after == path)
        return match;
    const struct protected_name *row = protected_names, *end = row + protected_name_count;
    for (unsigned last = lower(after[-1]); row->pattern[0] == '*'; row++)
        if (last >= 0x80 || last == (unsigned char)row->pattern[strlen(row->pattern) - 1])
            compare(row, path, &match);
    unsigned key = folded_first_two(path);
    for (size_t count = (size_t)(end - row); count > 1; count -= count / 2)
        row += first_two(row[count / 2 - 1].pattern) < key ? count / 2 : 0;
    for (; row < end && first_two(row->pattern) == key; row++)
        compare(row, path, &match);
    return match;
}
