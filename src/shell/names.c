#include "shell/names.h"

#include <string.h>

static bool find(const char *names, const char *name, bool whole)
{
    if (!names || !name[0])
        return false;
    /* All options start alike, so look for the first byte that tells them apart. */
    size_t key = name[0] == '-' && name[1];
    for (const char *at = names + key; *names && (at = strchr(at, name[key])); at++) {
        const char *start = at - key;
        if (start > names && start[-1] != ' ')
            continue;
        size_t same = 0;
        while (name[same] && name[same] == start[same] && name[same] != ' ')
            same++;
        if (!name[same] && (!whole || start[same] == ' ' || !start[same]))
            return true;
    }
    return false;
}

bool names_have(const char *names, const char *name)
{
    return find(names, name, true);
}

bool names_complete(const char *names, const char *start)
{
    return find(names, start, false);
}

bool names_match(const char *names, const char *name)
{
    size_t length = strlen(name);
    for (const char *at = names, *end; at && *at; at = *end ? end + 1 : end) {
        end = strchrnul(at, ' ');
        bool any_start = *at == '*', any_end = !any_start && end[-1] == '*';
        size_t fixed = (size_t)(end - at) - any_start - any_end;
        if ((any_start || any_end ? length >= fixed : length == fixed) &&
            memcmp(any_start ? name + length - fixed : name, at + any_start, fixed) == 0)
            return true;
    }
    return false;
}
